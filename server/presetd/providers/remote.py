"""What is done around every protocol that speaks HTTP: a legal request goes in, a plain reply comes out."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from presetd.contracts.provider import News, Provider, Show
from presetd.domain.messages import AssistantMessage, Reply, Request
from presetd.providers.history import with_user_turns
from presetd.providers.table import Row
from presetd.providers.think_tags import ThinkTags, without_thinking
from presetd.providers.tool_schemas import LegalSchema, legal_schema


class RemoteProvider:
    def __init__(self, protocol: Provider, row: Row) -> None:
        self._protocol = protocol
        self._row = row

    def loading(self) -> None:
        return None

    def body(self, request: Request) -> dict[str, Any]:
        return self._protocol.body(self._legal(request)[0])

    async def generate(self, request: Request, show: Show) -> Reply:
        request, schemas = self._legal(request)
        tags = ThinkTags()

        async def show_split(channel: News, text: str) -> None:
            for part in tags.split(text) if channel == "text" else [(channel, text)]:
                await show(*part)

        reply = await self._protocol.generate(request, show_split)
        for part in tags.split("", last=True):
            await show(*part)
        message = _renamed(reply.message, schemas, LegalSchema.for_tool)
        return replace(reply, message=replace(message, text=without_thinking(message.text)))

    def _legal(self, request: Request) -> tuple[Request, dict[str, LegalSchema]]:
        schemas = {tool.name: legal_schema(tool.parameters, self._row) for tool in request.tools}
        tools = [replace(tool, parameters=schemas[tool.name].sent) for tool in request.tools]
        messages = [
            _renamed(each, schemas, LegalSchema.for_model) if isinstance(each, AssistantMessage) else each
            for each in with_user_turns(request.messages)
        ]
        return replace(request, tools=tools, messages=messages), schemas


def _renamed(
    message: AssistantMessage, schemas: dict[str, LegalSchema], rename: Callable[[LegalSchema, str], str]
) -> AssistantMessage:
    if not message.calls:
        return message
    calls = (
        replace(call, arguments=rename(schemas[call.name], call.arguments)) if call.name in schemas else call
        for call in message.calls
    )
    return replace(message, calls=tuple(calls))
