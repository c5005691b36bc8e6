import codecs
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from urllib.parse import quote

from presetd.web import context
from tests.support.client import ok, refused, text_of
from tests.support.provider import say

CHAT = "/v1/presets/agent/chat"
SESSION = "/v1/presets/agent/sessions/s"


def test_a_preset_is_described_without_its_prompt(site):
    variables = {"shop": {"required": True}, "tone": "dry"}
    spec = {"title": "Clerk", "description": "Files.", "variables": variables}
    server = site.serve(**spec, systemPrompt="Private.", tools=["tool_registry", "clock"], handlers=["Goal"])

    [preset] = ok(server.get("/v1/presets"))["data"]

    assert preset == ok(server.get("/v1/presets/agent"))
    assert preset == preset | {"id": "agent", **spec, "lazy": True, "handlers": ["goal"]}
    assert "Private" not in str(preset)


def test_a_bad_body_is_a_400_that_names_the_field(site):
    server = site.serve()
    bodies = {
        None: [
            b"{",
            b"[]",
            b"null",
            b"\xff",
            b'{"message": "\xff"}',
            b'{"message": "\\ud800"}',
            b"[" * 10**5,
        ],
        "message": [b"", b'{"message": " "}', b'{"message": 1}', b'{"message": null}'],
        "sesion": [b'{"message": "Hi", "sesion": "s"}'],
        "stream": [b'{"message": "Hi", "stream": "yes"}'],
        "variables": [b'{"message": "Hi", "variables": []}', b'{"message": "Hi", "variables": {"a": {}}}'],
    }

    for param, contents in bodies.items():
        for content in contents:
            assert refused(server.post(CHAT, content=content), 400)["param"] == param, content[:50]
    assert ok(server.get("/v1/runs"))["data"] == []


def test_a_body_may_come_from_a_file_with_a_byte_order_mark(site):
    server = site.serve()

    assert (
        ok(server.post(CHAT, content=codecs.BOM_UTF8 + b'{"message": "/new"}\r\n'))["status"] == "completed"
    )


def test_a_body_may_have_20_mb_and_no_more(site):
    server = site.serve()
    body = b'{"message": "/new"}'.ljust(20 << 20)

    ok(server.post(CHAT, content=body))
    for path, content in ((CHAT, body + b" "), ("/v1/chat/completions", iter([body, b" "]))):
        assert "20 MB" in refused(server.post(path, content=content), 413)["message"]


def test_a_body_that_stalls_is_not_waited_for_forever(site, monkeypatch):
    monkeypatch.setattr(context, "BODY_SECONDS", 0.05)
    server = site.serve()
    head = f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key}\r\nContent-Length: 9"

    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=10) as connection:
        connection.sendall(head.encode() + b"\r\n\r\n{")

        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_wrong_route_method_or_preset_has_the_error_shape(site):
    server = site.serve()

    refused(server.get("/v1/nothing"), 404, "not_found")
    refused(server.get(CHAT), 405, "method_not_allowed")
    refused(server.send_chat("Hi", "other"), 404, "preset_not_found")
    for path in ("presets/%00", "presets/%ff", "runs/%00", "presets/agent/sessions/%00"):
        refused(server.get(f"/v1/{path}"), 404)


def test_each_legal_name_is_a_session_of_its_own_that_can_be_read_and_erased(site):
    server = site.serve()
    names = [
        "a b",
        "a%20b",
        "a+b",
        "A B",
        " a",
        "a ",
        "a",
        "a%2Fb",
        "a?b#c",
        "ü😀",
        "a\nb",
        "{name}",
        "x" * 200,
    ]
    runs = {name: server.chat("/new", session=name)["id"] for name in names}

    for name, run_id in runs.items():
        path = f"/v1/presets/agent/sessions/{quote(name, safe='')}"
        assert {message["run"] for message in ok(server.get(path))["messages"]} == {run_id}, name
        assert [run["id"] for run in ok(server.get("/v1/runs", params={"session": name}))["data"]] == [run_id]
        ok(server.delete(path))


def test_a_session_name_past_the_limit_is_refused(site):
    server = site.serve()

    for name in ("x" * 201, "a/b", "", "a\0"):
        error = refused(server.send_chat("Hi", session=name), 400)
        assert (error["param"], "200" in error["message"]) == ("session", True)


def test_no_session_makes_a_new_one_that_can_be_continued(site, provider):
    server = site.serve()
    provider.respond = lambda body: say(str(len(body["messages"])))

    first, second = server.chat("Hi"), server.chat("Hi")

    assert (first["text"], second["text"]) == ("1", "1")
    assert server.chat("More", session=first["session"])["text"] == "3"


def test_of_first_messages_sent_together_one_runs(site, provider):
    server = site.serve()
    gate = threading.Event()
    provider.script(say("Hello.").hold(gate))

    with ThreadPoolExecutor(6) as pool:
        answers = as_completed([pool.submit(server.send_chat, "Hi", session="s") for _ in range(6)])
        for busy in (next(answers).result() for _ in range(5)):
            refused(busy, 409, "session_busy")
            assert busy.headers["x-should-retry"] == "false"
        gate.set()
        ok(next(answers).result())


def test_a_session_belongs_to_the_user_who_began_it(site):
    server = site.serve()
    server.chat("/new", session="s", user="ann")

    refused(server.send_chat("/new", session="s", user="bob"), 404)
    refused(server.get(SESSION, params={"user": "bob"}), 404)
    refused(server.delete(SESSION, params={"user": "bob"}), 404)
    assert len(ok(server.get(SESSION, params={"user": "ann"}))["messages"]) == 2


def test_erasing_ends_the_run_under_way_and_leaves_nothing(site, provider):
    server = site.serve()
    provider.script(say("Never.").hold(threading.Event()), say("Hello."))

    with server.chatting("Forget me", session="s") as events:
        provider.wait_for_requests(1)
        ok(server.delete(SESSION))
        run = list(events)[-1].data["run"]

    assert run["status"] == "cancelled"
    for response in (server.get(SESSION), server.delete(SESSION), server.get(f"/v1/runs/{run['id']}")):
        refused(response, 404)
    server.chat("Hi", session="s")
    assert provider.requests[1]["messages"] == [{"role": "user", "content": "Hi"}]


def test_a_run_goes_on_when_its_client_hangs_up(site, provider):
    server = site.serve()
    gate = threading.Event()
    provider.script(say("One two\n\ndata: three", reasoning="Hm.").hold(gate, after_events=3))

    with server.chatting("Count") as events:
        run_id = next(events).data["run"]["id"]
        assert next(events).data == {"type": "reasoning.delta", "text": "Hm."}
    gate.set()

    events = server.events(run_id)
    assert (text_of(events), events[-1].data["run"]["status"]) == ("One two\n\ndata: three", "completed")
