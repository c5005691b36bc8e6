"""An editor's limits, by every way in."""

import pytest
import yaml

from presetd.web.admin import cases, files, forms, playground, preview
from presetd.web.admin import history as versions
from tests.support.client import ok, refused
from tests.support.provider import say
from tests.support.repository import API, check, commit_all, git, history, read, save

SAVED = """\
x-own: &own {type: http, name: own, description: Ours., url: "URL/own", approval: true}
title: One
modelSettings: {extra: {seed: 1}}
tools:
  - *own
  - {use: erp, approval: true}
"""


@pytest.fixture
def server(site):
    entry = {"type": "http", "description": "Shared.", "url": site.provider.url, "editors": True}
    site.write("_tools.yaml", {"erp": {**entry, "name": "book"}, "crm": {**entry, "name": "find"}})
    site.write("agent.yaml", SAVED.replace("URL", site.provider.url))
    site.preset("other")
    site.models(strong={})
    commit_all(site.folder)
    return site.start()


@pytest.fixture
def editor(site, server):
    return site.enter_context(server.as_key("eve", "editor", presets=["agent", "copy"]))


def run_draft(client, source, preset="agent", **fields):
    return client.post(f"{API}/playground/{preset}/chat", json={"message": "hi", "draft": source, **fields})


def test_an_editor_changes_what_is_open_and_is_the_author(site, editor):
    data = yaml.safe_load(read(editor)["source"])
    data |= {"title": "Two", "model": "strong", "handlers": ["goal"], "limits": {"maxRounds": 3}}
    data["modelSettings"]["temperature"] = 0.5
    data["tools"][0]["aiContextToolPrompt"] = "Ask first."
    data["tools"] += ["clock", "tool_registry", {"use": "crm", "aiContextToolPrompt": "Look up."}]
    ok(save(editor, yaml.safe_dump(data)))
    assert git(site.folder, "log", "-1", "--format=%an") == "eve"
    assert [p["code"] for p in ok(save(editor, yaml.safe_dump({**data, "titel": 1})), 422)["problems"]] == [
        "unknown-key"
    ]


def test_an_editor_gets_no_further_by_save_draft_or_check(site, editor):
    saved, url = read(editor)["source"], site.provider.url
    erp = "{use: erp, approval: true}"
    drafts = [
        saved + f"model: {{model: m, baseUrl: '{url}', apiKey: '${{PRESETD_ADMIN_KEY}}'}}\n",
        saved + f"<<: {{model: {{model: m, baseUrl: '{url}'}}}}\n",
        saved + "  - {use: files, root: ../notes}\n",
        saved + "  - files\n",
        saved + "  - {type: python, function: 'missing.py:f'}\n",
        saved + "  - {use: clock, type: python, function: 'missing.py:f'}\n",
        saved + "  - {type: mcp, command: missing-server}\n",
        saved + f"  - {{type: mcp, url: '{url}'}}\n",
        saved + f"  - {{type: openapi, spec: '{url}'}}\n",
        saved + f"  - {{use: crm, url: '{url}', headers: {{A: '${{K}}'}}}}\n",
        saved + "  - {use: crm, fixed: {owner: boss}}\n",
        saved + "  - {<<: *own, name: second}\n",
        saved + "  - {use: crm, overrides: {'*': {effect: read}}}\n",
        saved + "  - erp\n",
        saved.replace("/own", "/elsewhere"),
        saved.replace("- *own", "- {<<: *own, approval: false}"),
        saved.replace("- *own", "- {<<: *own, approval: }"),
        saved.replace("  - *own\n", ""),
        saved.replace(erp, "erp"),
        saved.replace(erp, "{use: erp, approval: true, overrides: {book: {approval: false}}}"),
        saved.replace("seed: 1", "seed: true"),
        saved.replace("{extra: {seed: 1}}", ""),
    ]
    for draft in drafts:
        refused(save(editor, draft), 403, "editor_limit")
        refused(run_draft(editor, draft), 403, "editor_limit")
        refused(editor.post(f"{API}/presets/agent/preview", json={"source": draft}), 403, "editor_limit")
        assert {problem["code"] for problem in check(editor, draft)["problems"]} == {"editor-limit"}, draft
    assert git(site.folder, "status", "--short") == ""


def test_an_editor_neither_copies_nor_deletes_nor_restores_an_admins_settings(server, editor):
    saved = read(editor)["source"]
    refused(save(editor, saved, "copy"), 403, "editor_limit")
    refused(editor.delete(f"{API}/presets/agent"), 403, "editor_limit")
    ok(save(server, "tools: [erp]\n"))
    body = {"commit": history(editor)[-1]["commit"], "base": read(editor)["base"]}
    refused(editor.post(f"{API}/presets/agent/restore", json=body), 403, "editor_limit")
    ok(save(editor, "tools: [erp]\n", "copy"))
    ok(editor.delete(f"{API}/presets/copy"))


def test_a_broken_file_keeps_its_limits(site, editor):
    saved = read(editor)["source"]
    site.write("agent.yaml", saved + "[")
    site.write("copy.yaml", saved + "[")
    refused(save(editor, "tools: [erp]\n"), 403, "editor_limit")
    refused(save(editor, "tools: [erp]\n", "copy"), 403, "editor_limit")
    ok(save(editor, saved))


def test_an_editor_steers_no_address_or_header_through_a_variable(site, editor):
    url = site.provider.url
    shared = {"type": "http", "name": "book", "url": url + "/{{ firm }}", "headers": {"A": "{{ desk }}"}}
    site.write("_tools.yaml", {"erp": {**shared, "aiContextToolPrompt": "Be {{ tone }}."}})
    own = f"{{type: http, name: own, url: '{url}/{{{{ area }}}}'}}"
    saved = f"variables: {{firm: ours, desk: one, tone: dry}}\ntools: [erp, {own}]\n"
    site.write("agent.yaml", saved)
    for old, new in (("ours", "theirs"), ("one,", "two,"), ("dry", "dry, area: {required: true}")):
        refused(save(editor, saved.replace(old, new)), 403, "editor_limit")
        refused(run_draft(editor, saved.replace(old, new)), 403, "editor_limit")
    ok(save(editor, saved.replace("dry", "warm")))


def test_no_route_opens_another_preset_a_shared_file_or_test_cases_to_an_editor(editor):
    bodies = {"preview": {"source": ""}, "chat": {"message": "hi", "draft": ""}, "readiness": {"draft": ""}}
    routes = [
        (method, path)
        for part in (files, forms, versions, preview, cases, playground)
        for route in part.ROUTES
        for path in route.paths
        for method in route.http_methods
        if "{id:str}" in path
    ]
    assert len(routes) > 15
    for method, path in routes:
        last = path.rpartition("/")[2]
        for preset in ("other", "_models", "_tools", "_policy", *["agent"] * ("/cases" in path)):
            address = path.replace("{id:str}", preset).replace("{commit:str}", "HEAD")
            answer = editor.request(method, f"{address}?session=s", json=bodies.get(last, {}))
            if last == "readiness":
                assert ok(answer)["preset"] is None
            else:
                assert answer.status_code in (403, 404), (method, address)


def test_a_prompt_or_a_variable_names_no_secret(editor, provider, monkeypatch):
    monkeypatch.setenv("K", "the-secret")
    provider.script(say("Hello."))
    ok(run_draft(editor, "systemPrompt: ${K} {{ v }}\nvariables: {v: '${K}'}\n", "copy"))
    assert "${K} ${K}" in str(provider.requests) and "the-secret" not in str(provider.requests)


def test_an_editor_sees_only_their_presets(site, server, editor):
    listing = ok(editor.get(f"{API}/presets"))
    assert [each["id"] for each in listing["data"]] == ["agent"] and listing["shared"] == []
    commit = history(editor)[0]["commit"]
    for preset, status in (("other", 404), ("_models", 403), ("_tools", 403), ("_policy", 403)):
        for path in ("", "/history", f"/history/{commit}"):
            refused(editor.get(f"{API}/presets/{preset}{path}"), status)
        refused(save(editor, "", preset), status)
        refused(run_draft(editor, "", preset), status)
        refused(editor.delete(f"{API}/presets/{preset}"), status)
    for action in ("init", "fetch", "push", "pull"):
        refused(editor.post(f"{API}/git/{action}"), 403)
    (site.folder / "copy.yaml").symlink_to("other.yaml")
    refused(save(editor, "title: Mine\n", "copy"), 403, "editor_limit")
    ok(server.delete(f"{API}/presets/other"))
    assert ok(editor.get(f"{API}/deleted"))["data"] == []
