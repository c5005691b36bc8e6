import aiohttp
import pytest

from presetd.domain.messages import Request, UserMessage
from presetd.errors import GenerationError
from presetd.providers import connect
from presetd.providers.entry import ModelEntry
from tests.support.provider import ScriptedProvider


class Chat:
    """The real provider, connected to a scripted server."""

    def __init__(self, server, http, folder):
        self.server, self.http, self.folder = server, http, folder
        self.shown = []

    def provider(self, **entry):
        return connect(
            ModelEntry(**{"model": "m", "base_url": self.server.url, **entry}), self.http, self.folder
        )

    async def show(self, channel, text):
        assert text
        self.shown.append((channel, text))

    def seen(self, channel="text"):
        return "".join(text for on, text in self.shown if on == channel)

    async def generate(self, step=None, entry=None, **request):
        if step:
            self.server.script(step)
        request = Request(**{"system": "", "messages": [UserMessage("Hi")], **request})
        return await self.provider(**entry or {}).generate(request, self.show)

    async def failure(self, *arguments, **options):
        with pytest.raises(GenerationError) as caught:
            await self.generate(*arguments, **options)
        return caught.value


@pytest.fixture
async def chat(tmp_path):
    with ScriptedProvider() as server:
        async with aiohttp.ClientSession() as http:
            yield Chat(server, http, tmp_path)
        server.verify()
