"""One loaded model, in its worker process.

A reply is free text until the model opens a tool call. From there a grammar holds it to a real tool
and that tool's parameters, so no tag reaches the caller and a small model can't garble the JSON.
"""

import json
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import msgspec
import psutil
from mistralrs import ChatCompletionRequest, ModelDType, Runner, ToolChoice, Which
from msgspec.structs import replace

from presetd.domain.messages import ToolSchema, UserMessage
from presetd.errors import GenerationError
from presetd.providers.local.grammar import CALL_START, END, answer_grammar, call_grammar
from presetd.providers.local.granite import runnable
from presetd.providers.local.prompt import OPEN, Prompter
from presetd.providers.local.protocol import Done, Generate, Text
from presetd.providers.local.tags import TextBeforeCall

DEFAULT_MAX_TOKENS = 1024
# In 32-bit floats a CPU reads a prompt several times as fast as in 8 bits, in four times the memory.
MAX_UNQUANTIZED_BYTES = 800_000_000
MAX_CACHE_BYTES = 600_000_000
# No tokenizer packs text this tightly, so a longer prompt is refused without being tokenized.
MAX_CHARACTERS_PER_TOKEN = 32
# Where the tag is one token, as in Qwen, the engine drops it from the text unless the request has a tool.
# This one never reaches the prompt, and NoTools keeps the engine from reading calls itself.
_KEEP_TAGS = {
    "tool_schemas": [json.dumps({"type": "function", "function": {"name": "unused"}})],
    "tool_choice": ToolChoice.NoTools,
}
_UNICODE_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\u")


class Model:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise GenerationError("unavailable", "There is no such folder.")
        for needed in ("config.json", "tokenizer.json", "tokenizer_config.json", "*.safetensors"):
            if not any(folder.glob(needed)):
                raise GenerationError("unavailable", f"It has no {needed}.")
        self.prompter = Prompter(folder)
        self._folder = runnable(folder)
        self._load()
        self.window = self.runner.max_sequence_length() or 4096

    def _load(self) -> None:
        size = sum(file.stat().st_size for file in self._folder.glob("*.safetensors"))
        small = size <= MAX_UNQUANTIZED_BYTES
        self.runner = Runner(
            # Its stub omits the base class.
            Which.Plain(str(self._folder), dtype=ModelDType.F32 if small else ModelDType.Auto),  # type: ignore[arg-type]
            in_situ_quant=None if small else "Q8_0",
            jinja_explicit=str(Path(__file__).with_name("verbatim.jinja")),
            max_seqs=1,
            token_source="none",
        )
        self._loaded_size = _process_size()
        self._cached = ""

    def count(self, text: str) -> int:
        return len(self.runner.tokenize_text(text, False, None))

    def read(self, prompt: str) -> None:
        """Puts the prompt into the engine's prefix cache, which keeps nothing of a reply that is left early.

        The ending differs from the prompt's, since the engine finds no use for an entry that holds all of it.
        """
        # On a CPU the engine never drops an entry, whatever its limit, and only a new engine starts empty.
        if _process_size() - self._loaded_size > MAX_CACHE_BYTES:
            del self.runner
            self._load()
        # Each entry holds a whole prompt, so a short addition isn't worth one.
        if not self._cached.startswith(prompt[: int(len(prompt) * 0.95)]):
            message = {"role": "user", "content": prompt[:-1] + "\0"}
            request = ChatCompletionRequest(model="default", messages=[message], max_tokens=1, temperature=0)
            self.runner.send_chat_completion_request(request)
            self._cached = prompt

    def generate(self, order: Generate, cancelled: Callable[[], bool]) -> Iterator[Text | Done]:
        return iter(()) if cancelled() else _Generation(self, order, cancelled).reports()


def _process_size() -> int:
    return psutil.Process().memory_info().rss


class _Generation:
    def __init__(self, model: Model, order: Generate, cancelled: Callable[[], bool]) -> None:
        self._model, self._job, self._request, self._cancelled = model, order.job, order.request, cancelled
        self._prompt = model.prompter.render(order.request)
        too_long = len(self._prompt) > model.window * MAX_CHARACTERS_PER_TOKEN
        self._input = model.window if too_long else model.count(self._prompt)
        if self._input >= model.window:
            message = f"The conversation is longer than the {model.window} tokens that the model holds."
            raise GenerationError("context_overflow", message)
        self._max_tokens = min(
            order.request.settings.max_tokens or DEFAULT_MAX_TOKENS, model.window - self._input
        )
        self._output = 0
        self._finished = True

    def reports(self) -> Iterator[Text | Done]:
        request = self._request
        tools = [] if request.tool_choice == "none" else request.tools
        schema = request.output_schema
        lead: str | None = None  # what the model wrote before it opened a call
        self._model.read(self._prompt)
        # Forced after a result too, a small model invents work rather than end it.
        if tools and request.tool_choice == "required" and isinstance(request.messages[-1], UserMessage):
            lead = ""
        elif tools or schema is None:
            # With a schema, this part only learns whether the model wants a tool first.
            lead = yield from self._text(shown=schema is None)
        call = self._call(lead, tools) if tools and lead is not None else None
        if call and request.tool_choice == "auto" and self._model.prompter.is_stuck(request, call):
            self._request = replace(request, tool_choice="none")
            self._prompt = self._model.prompter.render(self._request)
            yield from self.reports()
            return
        if schema is not None and lead is None:
            yield from (Text(self._job, piece) for piece in self._json("", answer_grammar(schema)))
        yield Done(self._job, call, self._input, self._output, "stop" if self._finished else "max_tokens")

    def _text(self, *, shown: bool) -> Generator[Text, None, str | None]:
        reader = TextBeforeCall()
        for piece in self._sample(""):
            if piece != OPEN and piece in self._model.prompter.control_tokens:
                continue
            text = reader.feed(piece)
            if text and shown:
                yield Text(self._job, text)
            if reader.opened:
                self._finished = True  # where no tool is on offer, the reply ends here
                return reader.lead
            if text and not shown:
                return None
        if shown and (text := reader.rest()):
            yield Text(self._job, text)
        return None

    def _call(self, lead: str, tools: list[ToolSchema]) -> dict[str, Any] | None:
        """Only one: in a reply of several, a small model makes up what an earlier one would have returned."""
        written = "".join(self._json(f"{lead}{OPEN}\n{CALL_START}", call_grammar(tools)))
        try:
            return msgspec.json.decode(CALL_START + written, type=dict[str, Any]) if self._finished else None
        except msgspec.DecodeError as error:
            raise GenerationError("bad_call", "The embedded model wrote a call that is not JSON.") from error

    def _json(self, begun: str, grammar: str) -> Iterator[str]:
        """The grammar ends at a Unicode escape, which the engine would force into a control character."""
        written = ""
        for piece in self._sample(begun, grammar, one_line=True):
            if escape := _UNICODE_ESCAPE.search(written + piece):
                yield (written + piece)[len(written) : escape.end()]
                break
            written += piece
            yield piece
        else:
            return
        yield from self._sample(begun + escape.string[: escape.end()], one_line=True)

    def _sample(self, begun: str, grammar: str | None = None, *, one_line: bool = False) -> Iterator[str]:
        """Continues the prompt and `begun`. Dropping the iterator stops the engine."""
        self._finished = False
        if self._output >= self._max_tokens or self._cancelled():
            return
        settings = self._request.settings
        options: dict[str, Any] = {
            "temperature": settings.temperature or 0,
            "top_p": settings.top_p,
            **settings.extra,
            "model": "default",
            "messages": [{"role": "user", "content": self._prompt + begun}],
            "max_tokens": self._max_tokens - self._output,
            "stream": True,
            "enable_thinking": False,
        }
        options |= {"grammar": grammar, "grammar_type": "lark"} if grammar else _KEEP_TAGS
        before = self._output
        chunks: Any = self._model.runner.send_chat_completion_request(ChatCompletionRequest(**options))
        for chunk in chunks:
            if self._cancelled():
                return
            choice = chunk.choices[0]
            # Only the last chunk has the count, and a reply that opens a call is left before that.
            self._output = before + chunk.usage.completion_tokens if chunk.usage else self._output + 1
            piece, ended = choice.delta.content or "", ""
            if one_line:
                piece, ended, _ = piece.partition(END)
            if piece:
                yield piece
            if ended or choice.finish_reason:
                self._finished = bool(ended) or choice.finish_reason == "stop"
                return
        raise GenerationError("cut", "The embedded model stopped before the end of its answer.")
