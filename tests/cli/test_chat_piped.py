import signal
import subprocess
import sys
import threading

import pytest
from click.testing import CliRunner

from presetd.cli.chat import command
from tests.support.client import SECONDS, ok
from tests.support.provider import call, error, say


def test_only_the_last_answer_is_printed(site, provider):
    site.write("loud.py", 'def loud() -> str:\n    """Print."""\n    print("noise")\n    return "ok"\n')
    site.write("broken.yaml", "tools: [")
    site.preset(
        systemPrompt="For {{ user }} of {{ company }}.",
        variables={"company": {"required": True}},
        tools=[{"type": "python", "function": "loud.py:loud"}],
    )
    provider.script(call("loud", text="Let me see."), say("**Done**\x1b[2J\nfor now."))

    done = site.cli("chat", "agent", "--user", "u1", "--var", "company=A=B", input="\ufeffOne\r\ntwo\r\n")

    assert (done.returncode, done.stdout, done.stderr) == (0, "**Done**\\x1b[2J\nfor now.\n", "noise\n")
    assert [message["content"] for message in provider.requests[0]["messages"]] == [
        "For u1 of A=B.",
        "One\ntwo",
    ]


@pytest.mark.parametrize(
    ("step", "code", "out", "err"),
    [
        (error(400, "No such model."), 1, "", "No such model."),
        (say("Half of it").cut(events=2), 1, "", "incomplete_generation"),
        (say("Half", finish="length"), 1, "Half\n", "token"),
        (call("current_time"), 3, "", "current_time waits for approval\n{}\nOperation id: "),
    ],
)
def test_a_run_that_does_not_complete_is_no_success(site, provider, step, code, out, err):
    site.preset(tools=[{"use": "clock", "approval": True}])
    provider.script(step)

    done = site.cli("chat", "agent", input="Go")

    assert (done.returncode, done.stdout) == (code, out)
    assert err in done.stderr


def test_a_server_takes_the_key_that_is_given(site, provider):
    server = site.serve()
    app = server.as_key("shop")
    provider.script(say("Hello."))
    arguments = ("chat", "agent", "--url", server.url + "/", "--session", "a b?ü")

    done = site.cli(*arguments, input="Hi", env=site.environment() | {"PRESETD_KEY": app.key})
    refused = site.cli(*arguments, "--key", "wrong", input="Hi")

    assert (done.returncode, done.stdout) == (0, "Hello.\n")
    assert [run["session"] for run in ok(app.get("/v1/runs"))["data"]] == ["a b?ü"]
    assert (refused.returncode, refused.stderr) == (1, "Error: This key is unknown or has been revoked.\n")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run(site, provider, how):
    site.preset()
    provider.script(say("Never").hold(threading.Event()))
    arguments = [sys.executable, "-m", "presetd", "chat", "agent"]

    with subprocess.Popen(arguments, cwd=site.root, env=site.environment(), stdin=subprocess.PIPE) as chat:
        chat.stdin.write(b"Go")
        chat.stdin.close()
        provider.wait_for_requests(1)
        chat.send_signal(how)
        assert chat.wait(SECONDS) == 130

    assert [run["status"] for run in ok(site.start().get("/v1/runs"))["data"]] == ["cancelled"]


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        (["--var", "company"], "Hi", "NAME=VALUE"),
        (["--session", "a/b"], "Hi", "1 to 200 characters"),
        (["--url", "127.0.0.1"], "Hi", "server's address"),
        (["--key", "k"], "Hi", "give --url too"),
        (["--presets", "nowhere"], "Hi", "presetd init"),
        ([], " \n", "The input is empty"),
        ([], b"\x89PNG\0", "not text"),
    ],
)
def test_bad_input_is_refused_with_its_cause(site, monkeypatch, arguments, given, message):
    monkeypatch.chdir(site.root)

    result = CliRunner().invoke(command, ["agent", *arguments], input=given)

    assert result.exit_code != 0
    assert message in result.stderr
