import pytest

from presetd.providers.local import engine
from tests.support import models
from tests.support.client import ok

MAIL = 'def send_mail(to: str, text: str) -> str:\n    """Send an email."""\n    return f"Sent to {to}."\n'


@pytest.fixture
def server(site):
    models.need_real_model()
    site.write("_models.yaml", {"default": {"provider": "local", "model": models.DEFAULT}})
    site.write("mail.py", MAIL)
    yield site.serve(handlers=["mask"], tools=[{"type": "python", "function": "mail.py:send_mail"}])
    engine.stop_all()


@models.on_real_model
def test_the_tool_gets_an_address_that_the_model_never_saw(server):
    body = {"message": "Email anna@example.com that the printer works again."}
    run = ok(server.post("/v1/presets/agent/chat", json=body, timeout=600))

    assert run["tool_calls"][0]["result"] == "Sent to anna@example.com."
    sent = server.get(f"/admin/api/runs/{run['id']}/requests/2").text
    assert ("[EMAIL_1]" in sent, "anna@" in sent) == (True, False)
