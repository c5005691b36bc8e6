import asyncio
import gzip
import socket

import pytest
from aiohttp import web

from presetd.errors import UnknownOutcome, UnsetVariable
from presetd.tools.results import MAX_BYTES

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


@pytest.mark.parametrize("method", [None, "put", "PATCH"])
async def test_other_arguments_are_the_json_body(bench, service, method):
    box = await bench.load(service.tool("/items/{id}", ["id", "total", "note"], method=method))
    assert await bench.call("t", {"id": 7, "total": 1.5, "note": None}) == "Done"
    [sent] = service.requests
    assert (sent.method, sent.target) == ((method or "POST").upper(), "/items/7")
    assert (sent.body, sent.headers["Content-Type"]) == ({"total": 1.5, "note": None}, "application/json")
    assert box.get("t").effect == "write"


@pytest.mark.parametrize(("method", "effect"), [("get", "read"), ("DELETE", "write")])
async def test_other_arguments_are_the_query(bench, service, method, effect):
    box = await bench.load(service.tool("/items?v=2", ["q", "tag", "all", "none", "in"], method=method))
    await bench.call("t", {"q": "a b&c=ü", "tag": ["x", 1], "all": True, "none": None, "in": {"a": 1}})
    [sent] = service.requests
    assert sent.target == "/items?v=2&q=a%20b%26c%3D%C3%BC&tag=x&tag=1&all=true&in=%7B%22a%22%3A1%7D"
    assert (sent.body, box.get("t").effect) == (None, effect)


@pytest.mark.parametrize(
    ("value", "segment"),
    [
        ("../x", "..%2Fx"),
        ("a/b?c", "a%2Fb%3Fc"),
        ("%2e%2e", "%252e%252e"),
        ("a#b;c@d", "a%23b%3Bc%40d"),
        ("ü \r\n\0", "%C3%BC%20%0D%0A%00"),
        ("${HOME}{{ user }}", "%24%7BHOME%7D%7B%7B%20user%20%7D%7D"),
        (False, "false"),
        (0, "0"),
    ],
)
async def test_an_argument_stays_one_path_segment_or_query_value(bench, service, value, segment):
    await bench.load(service.tool("/a/{id}/b?id={id}", ["id"]))
    await bench.call("t", {"id": value}, user="ann")
    assert service.requests[0].target == f"/a/{segment}/b?id={segment}"


@pytest.mark.parametrize("arguments", [{"id": ".."}, {"id": "."}, {"id": ""}, {"id": None}, {}])
async def test_an_argument_that_would_change_the_path_is_refused(bench, service, arguments):
    await bench.load(service.tool("/a/{id}/b", ["id"]))
    assert "Nothing was sent" in await bench.error("t", arguments)
    assert not service.requests


async def test_a_query_pair_whose_argument_is_absent_is_left_out(bench, service):
    await bench.load(service.tool("/a b?x={x}&y={y}", ["x", "y"], method="GET"))
    await bench.call("t", {"y": ""})
    assert service.requests[0].target == "/a%20b?y="


async def test_variables_are_escaped_for_their_place(bench, service, monkeypatch):
    monkeypatch.setenv("TEST_URL", service.url)
    url = "${TEST_URL}/u/{{ user }}?u={{user}}"
    await bench.load(service.tool(url=url, headers={"X-User": "{{ user }}", "X-Price": "$$5"}))
    await bench.call("t", user="a/ü\r\nX: ${TEST_URL}")
    [sent] = service.requests
    escaped = "a%2F%C3%BC%0D%0AX%3A%20%24%7BTEST_URL%7D"
    assert sent.target == f"/u/{escaped}?u={escaped}"
    assert (sent.headers["X-User"], sent.headers["X-Price"]) == ("a/%C3%BC%0D%0AX: ${TEST_URL}", "$5")


async def test_an_argument_cannot_replace_a_written_query_value(bench, service):
    await bench.load(service.tool("/?user={{ user }}", ["user"], method="GET"))
    assert "leave out user" in await bench.error("t", {"user": "bob"}, user="ann")
    assert not service.requests


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"url": "http://{id}.example.com/"}, "only in the URL's path or query"),
        ({"url": "${TEST_URL:-x}{id}"}, "only in the URL's path or query"),
        ({"url": "http://{{ user }}/"}, "only in the URL's path or query"),
        ({"url": "http://example.com/{other}"}, "names no argument"),
        ({"url": "example.com/a"}, "whole URL"),
        ({"url": "file:///a"}, "whole URL"),
        ({"method": "FETCH"}, "one of GET"),
        ({"headers": {"A B": "c"}}, "no header name"),
        ({"headers": {"A": "b\nc"}}, "one line"),
    ],
)
async def test_the_checker_names_a_bad_setting(bench, service, keys, words):
    assert words in bench.problem(service.tool(takes=["id"], **keys))


async def test_the_operation_id_is_the_idempotency_key(bench, service):
    await bench.load(service.tool(headers={"idempotency-key": "mine"}))
    await bench.call("t")
    assert service.requests[0].headers.getall("Idempotency-Key") == ["op_1"]


async def test_a_cookie_does_not_reach_the_next_call(bench, service):
    service.answer = {"headers": {"Set-Cookie": "who=ann"}}
    await bench.load(service.tool(url=service.url.replace("127.0.0.1", "localhost")))
    await bench.call("t")
    await bench.call("t")
    assert "Cookie" not in service.requests[1].headers


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_is_not_followed(bench, service, status):
    service.answer = {"status": status, "headers": {"Location": "/moved"}}
    await bench.load(service.tool(method="GET"))
    assert "Redirects are not followed" in await bench.error("t")
    assert len(service.requests) == 1


@pytest.mark.parametrize("status", [400, 404, 408, 429, 501, 503])
async def test_an_error_status_fails_with_the_services_words(bench, service, status):
    service.answer = {"status": status, "reason": "No", "text": "Total is missing"}
    await bench.load(service.tool())
    assert await bench.error("t") == f"HTTP {status} No: Total is missing"


@pytest.mark.parametrize("status", [500, 502, 504])
async def test_these_statuses_leave_the_outcome_unknown(bench, service, status):
    service.answer = {"status": status}
    await bench.load(service.tool())
    with pytest.raises(UnknownOutcome, match=str(status)):
        await bench.call("t")


async def test_a_refused_connection_simply_fails(bench, service):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        await bench.load(service.tool(url=f"http://me:hush@127.0.0.1:{closed.getsockname()[1]}/?key=hush"))
        error = await bench.error("t")
    assert "Nothing was sent" in error
    assert "hush" not in error


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200 O", b"no HTTP\r\n\r\n"])
async def test_a_connection_lost_after_sending_is_unknown_and_never_resent(bench, service, method, sent):
    async def hang_up(request):
        request.transport.write(sent)
        request.transport.close()
        return web.Response()

    await bench.load(service.tool(method=method))
    await bench.call("t")  # aiohttp resends on a connection that has served before
    service.answer = hang_up
    with pytest.raises(UnknownOutcome):
        await bench.call("t")
    assert len(service.requests) == 2


async def test_a_timeout_is_unknown(bench, service):
    service.answer = lambda request: asyncio.Event().wait()
    await bench.load(service.tool(timeoutSeconds=0.05))
    with pytest.raises(UnknownOutcome, match=r"timed out after 0\.05 s"):
        await bench.call("t")


async def test_an_unset_variable_is_named_and_nothing_is_sent(bench, service):
    await bench.load(service.tool(headers={"X-Key": "${TEST_UNSET}"}))
    with pytest.raises(UnsetVariable, match="TEST_UNSET"):
        await bench.call("t")
    assert not service.requests


@pytest.mark.parametrize("keys", [{"headers": {"X-Key": "${TEST_VALUE}"}}, {"url": "${TEST_VALUE}/a"}])
async def test_an_unusable_value_from_the_environment_fails_unsent(bench, service, monkeypatch, keys):
    monkeypatch.setenv("TEST_VALUE", "hush\nX-More: 1")
    await bench.load(service.tool(**keys))
    error = await bench.error("t")
    assert "Nothing was sent" in error
    assert "hush" not in error
    assert not service.requests


@pytest.mark.parametrize("status", [200, 401, 500])
async def test_a_secret_is_blanked_in_any_outcome(bench, service, monkeypatch, status):
    monkeypatch.setenv("TEST_KEY", 'sk/1"2')
    service.answer = {"status": status, "text": 'sk/1"2 sk/1\\"2 sk%2F1%222'}
    await bench.load(service.tool(headers={"Authorization": "Bearer ${TEST_KEY}"}))
    [outcome] = await asyncio.gather(bench.call("t"), return_exceptions=True)
    assert service.requests[0].headers["Authorization"] == 'Bearer sk/1"2'
    assert str(outcome).endswith("[secret] [secret] [secret]")


async def test_a_large_result_is_cut_with_a_marker_and_never_inside_a_secret(bench, service, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "sk-12345")
    service.answer = {"text": "x" * 49_996 + "sk-12345" + "y" * 5_000_000}
    await bench.load(service.tool(headers={"X-Key": "${TEST_KEY}"}))
    marker = "[Cut: these are the first 50,000 of 5,050,004 characters.]"
    assert await bench.call("t") == "x" * 49_996 + f"[sec\n{marker}"


@pytest.mark.parametrize("packed", [False, True])
async def test_a_response_past_the_limit_is_refused(bench, service, packed):
    body = b"x" * (MAX_BYTES + 1)
    service.answer = {"body": body}
    if packed:
        service.answer = {"body": gzip.compress(body, 1), "headers": {"Content-Encoding": "gzip"}}
    await bench.load(service.tool(method="GET"))
    assert "answered HTTP 200 OK, but its response is over the limit of 16 MB" in await bench.error("t")


@pytest.mark.parametrize(
    ("body", "media_type", "text"),
    [
        (b"\x89PNG\r\n\x1a\n\0", "image/png", "[Binary data, not shown: image/png, 9 bytes.]"),
        (b"%PDF\xe2\xe3", "application/pdf", "[Binary data, not shown: application/pdf, 6 bytes.]"),
        (b"K\xf6ln", "text/plain; charset=latin-1", "Köln"),
        ("Köln".encode(), "text/plain; charset=nonsense", "Köln"),
        (b"\xef\xbb\xbf{}", "application/octet-stream", "{}"),
        ("Müller;12,50 €".encode("cp1252"), "text/csv", "Müller;12,50 €"),
        ("Müller;12,50 €".encode("utf-16"), "application/octet-stream", "Müller;12,50 €"),
        ("12 €".encode("cp1252"), "text/csv; charset=ISO-8859-1", "12 €"),
        ("Привет".encode("cp1251"), "text/csv; charset=windows-1251", "Привет"),
        (b"x" * 50_000, "text/plain", "x" * 50_000),
        (b"", "text/plain", "HTTP 200 OK"),
    ],
    ids=[
        "png",
        "pdf",
        "latin-1",
        "unknown charset",
        "bom",
        "1252",
        "utf-16",
        "euro",
        "1251",
        "longest uncut",
        "empty",
    ],
)
async def test_a_body_is_text_or_is_described(bench, service, body, media_type, text):
    service.answer = {"body": body, "headers": {"Content-Type": media_type}}
    await bench.load(service.tool())
    assert await bench.call("t") == text
