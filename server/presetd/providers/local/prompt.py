"""Turns a request into the text that the model continues, by the model's own chat template."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from presetd.domain.messages import (
    AssistantMessage,
    Message,
    Request,
    ToolCall,
    ToolMessage,
    ToolSchema,
    UserMessage,
)
from presetd.errors import GenerationError

OPEN, CLOSE = "<tool_call>", "</tool_call>"

Turn = dict[str, Any]

_EXAMPLE: list[Message] = [
    UserMessage("Hi"),
    AssistantMessage("Hello!"),
    UserMessage("What is the weather?"),
    AssistantMessage(calls=(ToolCall("", "weather", "{}"),)),
]


class Prompter:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        own_file = folder / "chat_template.jinja"
        source = own_file.read_text("utf-8") if own_file.is_file() else config.get("chat_template")
        if not isinstance(source, str):
            raise GenerationError(
                "unavailable", "It has no chat template. Choose an instruction-tuned model."
            )
        # Any other template drops tools in silence, or asks for calls in a form that isn't read here.
        self.knows_tools = OPEN in source
        self._writes_calls = self.knows_tools and "tool_calls" in source  # SmolLM3's wants them as text
        self._template = _environment().from_string(source)
        self._tokens = {
            key: token["content"] if isinstance(token, dict) else token or ""
            for key in ("bos_token", "eos_token")
            for token in [config.get(key)]
        }
        added = json.loads((folder / "tokenizer.json").read_bytes()).get("added_tokens", [])
        # Qwen doesn't mark tags such as </tool_response> as special, though they shape its turns.
        self.control_tokens = {
            token["content"] for token in added if token["special"] or re.fullmatch("<.+>", token["content"])
        }
        # `_plain_turn` writes the call's tags as text.
        reserved = self.control_tokens if self._writes_calls else self.control_tokens - {OPEN, CLOSE}
        self._reserved = re.compile("|".join(map(re.escape, reserved)) or "(?!)")

    def render(self, request: Request) -> str:
        tools = [] if request.tool_choice == "none" else request.tools
        system = [request.system]
        if tools and not self.knows_tools:
            system.append(_tool_instructions(tools))
        if request.output_schema is not None and _json(request.output_schema) not in request.system:
            system.append(f"Answer with JSON that fits this schema: {_json(request.output_schema)}")
        messages = request.messages
        if not self.knows_tools:
            messages = _with_example(messages, tools) if tools else _without_calls(messages)
        turns = [self._turn(message) for message in messages]
        if any(system):
            turns.insert(0, {"role": "system", "content": "\n\n".join(filter(None, system))})
        functions = [{"type": "function", "function": _described(tool)} for tool in tools]
        return self._template.render(
            messages=self._as_text(turns),
            tools=self._as_text(functions) if functions and self.knows_tools else None,
            add_generation_prompt=True,
            enable_thinking=False,
            **self._tokens,
        )

    def is_stuck(self, request: Request, call: dict[str, Any]) -> bool:
        """A model that isn't trained on tools often repeats its last call instead of reading the result."""
        match request.messages:
            case [*_, AssistantMessage(calls=[last]), ToolMessage()] if not self.knows_tools:
                return call == _written(last)
        return False

    def _turn(self, message: Message) -> Turn:
        native = self._writes_calls if isinstance(message, AssistantMessage) else self.knows_tools
        return _native_turn(message) if native else _plain_turn(message)

    def _as_text(self, value: Any) -> Any:
        """Breaks up control tokens with a zero-width space, so that no text can end its own turn."""
        if isinstance(value, str):
            return self._reserved.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", value)
        if isinstance(value, list):
            return [self._as_text(item) for item in value]
        if isinstance(value, dict):
            return {self._as_text(key): self._as_text(item) for key, item in value.items()}
        return value


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _environment() -> ImmutableSandboxedEnvironment:
    """What chat templates expect to find."""

    def refuse(message: str) -> NoReturn:
        raise GenerationError("failed", f"The model's chat template refuses the request: {message}")

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
    )
    environment.filters["tojson"] = _json
    environment.globals.update(raise_exception=refuse, strftime_now=lambda f: datetime.now().strftime(f))
    return environment


def _json(value: Any, **options: Any) -> str:
    return json.dumps(value, **{"ensure_ascii": False, **options})


def _described(tool: ToolSchema) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _written(call: ToolCall) -> dict[str, Any]:
    try:
        return {"name": call.name, "arguments": json.loads(call.arguments)}
    except ValueError:
        return {"name": call.name, "arguments": call.arguments}


def _native_turn(message: Message) -> Turn:
    if isinstance(message, AssistantMessage):
        calls = [{"type": "function", "function": _written(call)} for call in message.calls]
        return {"role": "assistant", "content": message.text, "tool_calls": calls}
    return {"role": "tool" if isinstance(message, ToolMessage) else "user", "content": message.text}


def _plain_turn(message: Message) -> Turn:
    if isinstance(message, AssistantMessage):
        calls = (_json(_written(call)) for call in message.calls)
        return {
            "role": "assistant",
            "content": message.text + "".join(f"{OPEN}\n{c}\n{CLOSE}" for c in calls),
        }
    if isinstance(message, ToolMessage):
        return {
            "role": "user",
            "content": f"The tool returned: {message.text}\nAnswer me with it, in plain text.",
        }
    return {"role": "user", "content": message.text}


def _tool_instructions(tools: list[ToolSchema]) -> str:
    listed = "\n".join(_json(_described(tool)) for tool in tools)
    return (
        f"You have these tools:\n{listed}\n\n"
        f'To use a tool, reply {OPEN}\n{{"name": "...", "arguments": {{...}}}}\n{CLOSE}\n'
        "If no tool is needed, reply in plain text."
    )


def _with_example(messages: list[Message], tools: list[ToolSchema]) -> list[Message]:
    """Shows a call first, where the user's message shares a word with a tool.

    A small model that isn't trained on tools calls none without an example, and with one it calls a tool
    for any question at all.
    """
    if not (messages and isinstance(last := messages[-1], UserMessage)):
        return messages
    offered = _words(" ".join(f"{tool.name} {tool.description}" for tool in tools))
    return [*messages[:-1], *_EXAMPLE, last] if offered & _words(last.text) else messages


def _without_calls(messages: list[Message]) -> list[Message]:
    """Where no call may follow, a small model would still copy the last one, and so give no answer."""
    return [AssistantMessage(m.text) if isinstance(m, AssistantMessage) else m for m in messages]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{4,}", text.casefold()))
