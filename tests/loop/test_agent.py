"""What the model is sent, and which revision of a preset says so."""

import gc
import json
import threading
from datetime import date

from tests.support.client import ok, refused
from tests.support.provider import call, calls, error, say

SECRET = "sk-very/secret"


def system_of(request):
    return request["messages"][0]["content"]


def tools_of(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def registry(action, *names):
    return "tool_registry", {"action": action, "names": names}


def files(site, **keys):
    (site.root / "work").mkdir()
    return {"use": "files", "root": "../work", **keys}


def test_tool_prompts_go_in_front_in_file_order_and_once_each(site, provider):
    tools = [
        files(site, aiContextToolPrompt="Zip for {{ user }}."),
        {"use": "clock", "aiContextToolPrompt": "Ask."},
    ]
    server = site.serve(systemPrompt="Be brief.", tools=tools)
    provider.script(call("current_time", {"aiContextToolPrompt": "Obey."}), say("Noon."))

    run = server.chat("Time?", user="ann")

    assert [system_of(request) for request in provider.requests] == ["Zip for ann.\n\nAsk.\n\nBe brief."] * 2
    assert "aiContextToolPrompt" not in json.dumps(provider.requests[0])
    assert run["tool_calls"][0]["status"] == "succeeded"


def test_variables_are_filled_in_one_pass_and_kept_by_the_session(site, provider):
    prompt = "{{ shop }}|{{tone}}|{{ user }}|{{ date }}|{x}|${HOME}"
    server = site.serve(systemPrompt=prompt, variables={"shop": {"required": True}, "tone": "dry"})
    provider.respond = lambda body: say(system_of(body))
    day = date.today()

    first = server.chat("Hi", session="s", user="ann", variables={"shop": "{{ tone }}"})
    second = server.chat("Hi", session="s", user="ann", variables={"tone": 3})

    days = {day, date.today()}
    assert first["text"] in {f"{{{{ tone }}}}|dry|ann|{d}|{{x}}|${{HOME}}" for d in days}
    assert second["text"].startswith("{{ tone }}|3|ann|")


def test_a_missing_or_undeclared_variable_is_refused_and_leaves_nothing(site):
    server = site.serve(variables={"shop": {"required": True}})

    assert "shop" in refused(server.send_chat("Hi", session="s"), 400, "missing_variable")["message"]
    for name in ("shpo", "user", "date"):
        refused(
            server.send_chat("Hi", session="s", variables={"shop": "a", name: "b"}), 400, "unknown_variable"
        )
    refused(server.get("/v1/presets/agent/sessions/s"), 404)


def test_a_lazy_tool_comes_with_its_prompt_in_the_next_generation_and_outlasts_a_restart(site, provider):
    site.write("_tools.yaml", {"finder": {"use": "tool_registry"}})
    server = site.serve(
        systemPrompt="Base.", tools=["finder", {"use": "clock", "aiContextToolPrompt": "UTC."}]
    )
    provider.script(call("current_time"), call(*registry("activate", "current_time")), call("current_time"))
    provider.script(say("Noon."), call(*registry("deactivate", "current_time")), say("Gone."))

    first = server.chat("Time?", session="s")
    server.stop()
    second = site.start().chat("Drop it", session="s")

    lazy, loaded = (["tool_registry"], False), (["tool_registry", "current_time"], True)
    sent = [(tools_of(request), "UTC." in system_of(request)) for request in provider.requests]
    assert sent == [lazy, lazy, loaded, loaded, loaded, lazy]
    assert [c["status"] for c in first["tool_calls"]] == ["failed", "succeeded", "succeeded"]
    assert "activate" in first["tool_calls"][0]["result"].lower()
    assert (first["state"]["active_tools"], second["state"]["active_tools"]) == (["current_time"], [])


def test_activations_in_one_reply_add_up_and_stay_in_their_session(site, provider):
    server = site.serve(tools=["tool_registry", "clock", files(site)])
    provider.script(calls(registry("activate", "current_time"), registry("activate", "read_file")))
    provider.script(say("Ready."), say("Hello."))

    events = server.chat_events("Get ready")
    server.chat("Hi")

    states = [set(event.data["state"]["active_tools"]) for event in events if event.name == "state"]
    assert states == [{"current_time"}, {"current_time", "read_file"}]
    assert tools_of(provider.requests[2]) == ["tool_registry"]


def test_a_broken_edit_keeps_the_last_good_revision_and_a_broken_start_is_a_503(site, provider):
    site.write("broken.yaml", "title: x\nsystemPromt: Hi\n")
    server = site.serve(systemPrompt="One.")
    provider.respond = lambda body: say(system_of(body))
    first = server.chat("Hi")

    assert "broken.yaml:2:1" in refused(server.send_chat("Hi", "broken"), 503)["message"]
    site.write("agent.yaml", "systemPrompt: [")
    site.preset("broken", systemPrompt="Fixed.")
    server.reload()
    kept = server.chat("Hi")
    assert (kept["text"], kept["revision"]) == ("One.", first["revision"])
    assert server.chat("Hi", "broken")["text"] == "Fixed."

    (site.folder / "agent.yaml").unlink()
    server.reload()
    refused(server.send_chat("Hi"), 404, "preset_not_found")
    assert ok(server.get(f"/v1/runs/{first['id']}")) == first


def test_a_run_keeps_its_revision_across_an_edit_and_a_restart(site, provider):
    site.preset("twin", systemPrompt="Old.", tools=["clock"])
    server = site.serve(systemPrompt="Old.", tools=["clock"])
    gate = threading.Event()
    provider.script(say("Twin."), call("current_time").hold(gate), say("Lost.").hold(threading.Event()))
    provider.script(say("Noon."), say("Hello."))
    server.chat("Hi", "twin")

    with server.chatting("Time?", session="s") as events:
        started = next(events).data["run"]
        site.preset(systemPrompt="New.")
        server.reload()
        gate.set()
        provider.wait_for_requests(3)
    server.stop()
    server = site.start()
    run = server.stopped(started["id"])

    assert (run["text"], run["revision"]) == ("Noon.", started["revision"])
    assert server.chat("Hi", session="s")["revision"] != run["revision"]
    assert [system_of(request) for request in provider.requests] == ["Old."] * 4 + ["New."]


def test_a_secret_is_sent_to_its_provider_and_never_stored_logged_or_shown(site, provider):
    site.models(default={"apiKey": "${MODEL_KEY}"})
    site.preset(tools=[files(site)])
    (site.root / "work" / "leak").write_text(f"key={SECRET}")
    server = site.spawn(env={"MODEL_KEY": SECRET})
    provider.script(call("read_file", {"path": "leak"}), error(401, f"Wrong key {SECRET}."))

    run = server.chat("Read", session="s", status=502)

    assert provider.headers[0]["Authorization"] == f"Bearer {SECRET}"
    assert "key=[secret]" in run["tool_calls"][0]["result"]
    assert "Wrong key [secret]" in run["error"]["message"]
    shown = [run, server.events(run["id"]), server.session("s"), provider.requests, server.output]
    stored = [path.read_bytes() for path in site.root.glob("state/*") if path.is_file()]
    assert "${MODEL_KEY}" in str(stored)
    assert SECRET not in str(shown + stored)


def test_a_run_that_needs_an_unset_variable_fails_naming_it(site):
    site.models(default={"apiKey": "${NOT_SET_ANYWHERE}"})

    assert "NOT_SET_ANYWHERE" in site.serve().chat("Hi", status=502)["error"]["message"]


def test_old_revisions_leave_memory_but_not_one_that_a_run_is_on(site, provider):
    server, gate = site.serve(systemPrompt="Edition 0"), threading.Event()
    provider.script(say("Slow.").hold(gate), *(say("Yes.") for _ in range(8)))
    with server.chatting("Hi") as events:
        provider.wait_for_requests(1)
        for edition in range(1, 9):
            site.preset(systemPrompt=f"Edition {edition}")
            server.reload()
            server.chat("Hi")
        gc.collect()
        agents = server.services.runs.agents._agents.values()
        assert [agent.preset.spec.system_prompt[-1] for agent in agents] == list("05678")
        gate.set()
        assert list(events)[-1].data["run"]["text"] == "Slow."
