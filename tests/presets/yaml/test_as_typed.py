"""Text that YAML cuts short, and settings pasted from other programs."""

import json
import re

import pytest

from presetd.editing.form.edits import Edit, edited
from tests.presets.files import http, places, problem, report, served

SERVERS = {
    "github": {
        "command": "npx",
        "args": ["-y", "@modelcontextprotocol/server-github"],
        "env": {"GITHUB_TOKEN": "s3cret"},
    },
    "docs": {"type": "http", "url": "https://example.com/mcp", "headers": {"Authorization": "Bearer s3cret"}},
}
PASTED = json.dumps({"mcpServers": SERVERS}, indent=2)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("systemPrompt: Post to #billing and never promise a refund.", (1, 23)),
        ("title: 😀 ü\r\nsystemPrompt: Be brief. #1 rule\r\n", (2, 25)),
        ("systemPrompt: Ask for the order # first", (1, 33)),
        ("description: Takes the order # and ships it.", (1, 30)),
        ("systemPrompt: Post\n  it to\n  #billing now", (3, 3)),
        ("title: Team #1", (1, 13)),
        ("variables:\n  channel: #billing\n", (2, 12)),
        (f"tools: [{http(more='parameters: {type: object, description: A name, or a number}')}]", (1, 109)),
    ],
)
def test_text_that_is_cut_gets_a_warning(text, place):
    assert places([problem(text)]) == [(*place, "cut-text")]
    assert served(text)


def test_a_file_with_the_warning_can_be_edited_in_the_form():
    assert edited("title: Team #1\n", [Edit("set", ("model",), "m")]).endswith("model: m\n")


def test_a_shared_file_gets_the_warning_too():
    found = problem(
        "", tools="send:\n  type: http\n  name: a\n  url: http://localhost\n  description: To #ops"
    )
    assert (found.file, found.line, found.code) == ("_tools.yaml", 5, "cut-text")


@pytest.mark.parametrize(
    "text",
    [
        "systemPrompt: Ask for the order  # A comment.",
        "systemPrompt: Be brief. # A comment.",
        "systemPrompt: 'Post to #billing' #quoted",
        "systemPrompt: |\n  Post to #billing\n#title: x",
        "title: Office clerk # shown in lists\n#description: x",
        "title: C# and issue#12",
        "model: default #fast",
        "tools: #some\n  - clock #time",
        "variables: {a: b, c: }",
    ],
)
def test_a_comment_gets_no_warning(text):
    assert report(text).problems == []


@pytest.mark.parametrize(
    "text",
    [
        PASTED,
        json.dumps({"mcpServers": SERVERS}, indent="\t"),
        json.dumps({"servers": SERVERS}),
        json.dumps({"mcp": {"servers": SERVERS}}),
        f"title: Clerk\n{PASTED}\n",
        f"title: Clerk\n{PASTED[1:-1].strip()},\n",
        f"tools: {PASTED}",
        f"tools:\n  - {PASTED}",
        f"tools: {json.dumps(SERVERS)}",
    ],
)
def test_pasted_mcp_servers_are_shown_as_entries_that_work(text):
    message = problem(text).message
    assert "s3cret" not in message
    entries = "\n".join(re.findall(r"`(- .*?)`", message))
    github, docs = (source.entry for source in served(f"tools:\n{entries}").tools)
    assert (github.command, github.args) == ("npx", ["-y", "@modelcontextprotocol/server-github"])
    assert github.env == {"GITHUB_TOKEN": "${GITHUB_TOKEN}"}
    assert (docs.url, docs.headers) == ("https://example.com/mcp", {"Authorization": "${DOCS_AUTHORIZATION}"})


def test_servers_pasted_into_the_shared_file_keep_their_names():
    entries = re.findall(r"`(.*?)`", problem("", tools=PASTED).message)
    assert len(served("tools: [github, docs]", tools="\n".join(entries)).tools) == 2


@pytest.mark.parametrize(
    "server",
    [
        {"command": "db", "args": ["--api-key", "s3cret", "postgresql://me:s3cret@db/x", "TOKEN=s3cret"]},
        {"type": "stdio", "command": ["db", "--token=s3cret"]},
        {"type": "sse", "url": "https://example.com/sse?key=s3cret"},
        {"serverUrl": "https://example.com/s3cretAbCdEfGh/mcp"},
    ],
)
def test_one_pasted_server_is_shown_without_its_keys(server):
    message = problem(f"tools: [{json.dumps(server)}]").message
    assert "type: mcp" in message and "s3cret" not in message
