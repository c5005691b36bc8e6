import threading

from tests.support.client import ok, refused
from tests.support.provider import error, say


def listed(client, **query):
    return [run["id"] for run in ok(client.get("/v1/runs", params=query))["data"]]


def test_runs_are_listed_newest_first_by_filter_and_by_page(site, provider):
    site.preset("other")
    server = site.serve()
    provider.script(error(400))
    a = server.chat("Hi", session="s", user="ann", status=502)["id"]
    b = server.chat("/new", "other", session="s")["id"]
    c = server.chat("/new", user="ann")["id"]

    assert listed(server) == [c, b, a]
    assert listed(server, status="failed") == listed(server, session="s", user="ann") == [a]
    assert listed(server, preset="other") == [b]
    cursor = ok(server.get("/v1/runs?limit=2"))["next"]
    last = ok(server.get("/v1/runs", params={"limit": 1, "cursor": cursor}))
    assert ([run["id"] for run in last["data"]], last["next"]) == ([a], None)


def test_a_bad_filter_is_refused_by_name(site):
    server = site.serve()

    for name, value in [("status", "done"), ("limit", "0"), ("limit", "201"), ("limit", "x"), ("user", "\0")]:
        assert refused(server.get("/v1/runs", params={name: value}), 400)["param"] == name


def test_a_cancel_answers_with_the_run_and_may_be_repeated(site, provider):
    server = site.serve()
    provider.script(say("One two").hold(threading.Event(), after_events=2))

    with server.chatting("Count") as events:
        path = f"/v1/runs/{next(events).data['run']['id']}/cancel"
        next(events)
        run = ok(server.post(path))
        assert list(events)[-1].data["run"] == run

    assert (run["status"], run["text"]) == ("cancelled", "One")
    assert ok(server.post(path)) == run


def test_owners_are_kept_apart_except_from_an_admin(site):
    server = site.serve()
    shop, rotated, desk = server.as_key("shop"), server.as_key("shop"), server.as_key("desk")
    run_id, session = shop.chat("/new", session="s")["id"], "/v1/presets/agent/sessions/s"

    for path in (f"/v1/runs/{run_id}", f"/v1/runs/{run_id}/events", session, f"{session}?owner=shop"):
        refused(desk.get(path), 404)
    for action in ("cancel", "retry"):
        refused(desk.post(f"/v1/runs/{run_id}/{action}"), 404)
    refused(desk.post(f"/v1/runs/{run_id}/decisions", json={"call": "c", "decision": "approve"}), 404)
    refused(desk.delete(f"{session}?owner=shop"), 404)
    assert listed(desk) == []
    desk.chat("/reset", session="s")

    assert listed(rotated) == [run_id] == listed(server)[1:]
    assert ok(server.get(f"{session}?owner=shop")) == rotated.session("s") != desk.session("s")


def test_a_key_sees_nothing_of_the_presets_that_it_does_not_list(site):
    site.preset("other")
    server = site.serve()
    run_id = server.as_key("shop").chat("/new", "other", session="s")["id"]
    narrow = server.as_key("shop", presets=["agent"])

    for path in ("presets/other", "models/other", "presets/other/sessions/s", f"runs/{run_id}"):
        refused(narrow.get(f"/v1/{path}"), 404)
    refused(narrow.send_chat("Hi", "other"), 404)
    refused(narrow.post("/v1/chat/completions", json={"model": "other", "messages": []}), 404)
    assert listed(narrow) == listed(narrow, preset="other") == []
    for path in ("/v1/presets", "/v1/models"):
        assert [one["id"] for one in ok(narrow.get(path))["data"]] == ["agent"]
