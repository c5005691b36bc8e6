import base64
import json

import pytest

from presetd.domain.messages import Attachment, Request, UserMessage
from presetd.errors import GenerationError
from presetd.providers.entry import ModelEntry
from presetd.providers.local import LocalProvider
from tests.support.client import ok, refused
from tests.support.provider import error, say


def b64(content):
    return base64.b64encode(content).decode()


PNG, PDF = b64(b"\x89PNG\r\n\x1a\n pixels"), b64(b"%PDF-1.7 pages")
IMAGE = {"media_type": "image/png", "data": PNG, "name": "a.png"}
IMAGE_PART = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
PDF_PART = {"type": "file", "file": {"filename": "b.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}}


def complete(server, *parts, role="user"):
    messages = [{"role": role, "content": list(parts)}, {"role": "user", "content": "And?"}]
    return server.post("/v1/chat/completions", json={"model": "agent", "messages": messages})


def test_files_reach_the_model_and_are_only_described_to_readers(site, provider):
    server = site.serve()
    provider.script(say("Seen."), say("Still."))
    text = {"media_type": "Text/CSV; charset=utf-8", "data": b64("\ufeffkäse,2".encode()) + "\r\n"}
    pdf = {"media_type": "application/pdf", "data": PDF, "name": "b.pdf"}

    run = server.chat("Look", session="s", attachments=[IMAGE, pdf, text])
    server.chat("Again", session="s")

    first, later = (request["messages"][0]["content"] for request in provider.requests)
    assert first == later and IMAGE_PART in first and PDF_PART in first
    assert "käse,2" in str(first) and "ufeff" not in str(first)
    described = [
        {"media_type": "image/png", "name": "a.png", "size": 15},
        {"media_type": "application/pdf", "name": "b.pdf", "size": 14},
        {"media_type": "text/csv", "name": "", "size": 7},
    ]
    assert server.session("s")["messages"][0]["attachments"] == described
    assert ok(server.get(f"/admin/api/runs/{run['id']}"))["steps"][0]["attachments"] == described
    assert ok(server.get(f"/admin/api/runs/{run['id']}/requests/1"))["body"] == provider.requests[0]


def test_files_are_taken_as_other_systems_save_label_and_name_them(site, provider):
    row = "Müller;12,50 €"
    sent = [
        ("application/vnd.ms-excel", row.encode("cp1252"), "C:\\fakepath\\Mu\u0308ller.csv"),
        ("text/csv", row.encode("utf-16"), ""),
        ("", row.encode("utf-16-be"), ""),
        ("video/mp2t", row.encode(), "src/a.ts"),
        ('text/csv; Charset="ISO-8859-15"', row.encode("iso-8859-15"), ""),
        ("application/octet-stream", b"%PDF-1.7", ""),
        ("image/x-png", base64.b64decode(PNG), ""),
        ("image/png", b"\xff\xd8\xff\xe0", ""),
    ]
    files = [{"media_type": kind, "data": b64(data).rstrip("="), "name": name} for kind, data, name in sent]
    provider.script(say("Seen."))
    server = site.serve()
    server.chat("Look", session="s", attachments=files)

    assert str(provider.requests[0]).count(row) == 5
    stored = server.session("s")["messages"][0]["attachments"]
    assert [file["media_type"] for file in stored[5:]] == ["application/pdf", "image/png", "image/jpeg"]
    assert [file["name"] for file in stored if file["name"]] == ["Müller.csv", "src/a.ts"]


def test_an_openai_clients_parts_reach_the_model(site, provider):
    provider.script(say("Seen."))
    bare = {"type": "file", "file": {"filename": "b.pdf", "file_data": PDF}}
    ok(complete(site.serve(), IMAGE_PART, PDF_PART, bare))
    text = {"type": "text", "text": "And?"}
    assert provider.requests[0]["messages"][0]["content"] == [IMAGE_PART, PDF_PART, PDF_PART, text]


def test_what_cannot_be_sent_is_refused_by_name(site, provider):
    server = site.serve()
    for change, words in [
        ({"media_type": "audio/wav"}, "audio/wav"),
        ({"media_type": "application/vnd.ms-excel", "data": b64(b"\xd0\xcf\x11\xe0\0\0")}, "ms-excel"),
        ({"media_type": "text/csv; charset=utf-8", "data": b64(b"M\xfcller")}, "not text in UTF-8"),
        ({"data": "not base64!"}, "not valid base64"),
        ({"data": "é"}, "not valid base64"),
        ({"data": ""}, "is empty"),
        ({"media_type": "text/plain"}, "UTF-8"),
    ]:
        found = refused(server.send_chat("Look", attachments=[IMAGE, IMAGE | change]), 400)
        assert words in found["message"] and found["param"] == "attachments[1]"
    assert "limit is 100" in refused(server.send_chat("Look", attachments=[IMAGE] * 101), 400)["message"]
    assert "/new" in refused(server.send_chat("/new", attachments=[IMAGE]), 400)["message"]
    for part, words in [
        ({"type": "image_url", "image_url": {"url": f"{provider.url}/a.png"}}, "fetches nothing"),
        ({"type": "image_url", "image_url": {"url": "data:image/png,abc"}}, "not base64"),
        ({"type": "file", "file": {"file_id": "file-1"}}, "file_id"),
        ({"type": "file", "file": {"file_data": PDF}}, "no known type"),
        ({"type": "input_audio"}, "input_audio"),
    ]:
        found = refused(complete(server, part), 400)
        assert words in found["message"] and found["param"] == "messages[0].content[0]"
    assert "system" in refused(complete(server, IMAGE_PART, role="system"), 400)["message"]
    assert provider.connections == []


@pytest.mark.parametrize(
    ("failure", "stays"),
    [
        (error(400, "Unknown variant."), False),
        (error(500, "image input is not supported"), False),
        (error(400, code="context_length_exceeded"), False),
        (error(401, "Bad key."), True),
        (error(503), True),
    ],
)
def test_a_refused_file_is_sent_on_a_retry_and_not_with_a_new_message(site, provider, failure, stays):
    server = site.serve(limits={"maxRetries": 0})
    provider.script(failure, failure, say("Hello."))

    run = server.chat("Look", session="s", attachments=[IMAGE], status=502)
    ok(server.post(f"/v1/runs/{run['id']}/retry"), 502)
    server.chat("Hello?", session="s")

    assert [PNG in json.dumps(request) for request in provider.requests] == [True, True, stays]
    assert ("a.png" in "".join(run["notes"])) != stays
    assert server.session("s")["messages"][0]["attachments"]


def test_files_that_were_answered_are_left_out_only_if_the_refusals_go_on(site, provider):
    server = site.serve()
    provider.script(say("Seen."), error(400), error(400), say("Hello."))
    server.chat("Look", session="s", attachments=[IMAGE])
    server.chat("", session="s", attachments=[{"media_type": "application/pdf", "data": PDF}], status=502)
    server.chat("Hello?", session="s", status=502)
    server.chat("Hello?", session="s")

    sent = [json.dumps(request) for request in provider.requests]
    assert [(PNG in text, PDF in text) for text in sent[1:]] == [(True, True), (True, False), (False, False)]
    left_out = "Look\n[Left out, as the model refused it: a.png (image/png)]"
    assert provider.requests[3]["messages"][0]["content"] == left_out


def test_base64_is_not_counted_as_text(site, provider):
    server = site.serve(handlers=[{"type": "goal", "maxContinuations": 0}])
    provider.script(say("Ok."), say("Seen.", usage=None))
    server.chat("/goal start Look", session="s")
    run = server.chat("Look", session="s", attachments=[IMAGE | {"data": b64(bytes(1_000_000))}])
    assert 1500 < run["state"]["goal"]["tokens_used"] < 2500


def test_the_embedded_model_is_given_text_and_refuses_the_rest(tmp_path):
    local = LocalProvider(ModelEntry(provider="local", model="./none"), tmp_path)

    def body(*file):
        return local.body(Request(system="", messages=[UserMessage("Sum?", False, (Attachment(*file),))]))

    text = "n.txt (text/plain):\n1 2\n\nSum?"
    assert list(body("text/plain", b64(b"1 2"), "n.txt")["messages"]) == [{"role": "user", "text": text}]
    with pytest.raises(GenerationError, match=r"reads only text, and not a\.png"):
        body("image/png", PNG, "a.png")
