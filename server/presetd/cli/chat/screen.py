"""What the chat shows: lines that scroll away for good, and under them those that still change."""

import json
from collections import deque
from itertools import dropwhile

from prompt_toolkit.output import Output
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.segment import Segment, Segments
from rich.text import Text

from presetd.cli._text import inert
from presetd.cli.chat.markdown import rendered, split_finished
from presetd.cli.chat.questions import Question
from presetd.domain import views as v
from presetd.presets.problems import printable

EARLIER_MESSAGES = 20
LONGEST_LIVE_MARKDOWN = 6000  # characters; a longer block streams as plain text until it is finished
LONGEST_SUMMARY = 300
MAX_UNPRINTED = 10_000

_MARKS = {
    "pending": ("·", "dim"),
    "running": ("…", "yellow"),
    "succeeded": ("✓", "green"),
    "skipped": ("-", "dim"),
    "unknown": ("?", "yellow"),
}


class Screen:
    """Takes text only as `Text` or Markdown, never as a string that rich would read markup in."""

    def __init__(self, console: Console, output: Output) -> None:
        self._console, self._output = console, output
        self._unprinted: deque[RenderableType] = deque(maxlen=MAX_UNPRINTED)
        self._last_kind = ""
        self._text = ""
        self._running: dict[str, v.Call] = {}
        self._thinking = False

    def line(self, text: str, style: str = "dim") -> None:
        self._add("line", Text(inert(text), style))

    def note(self, text: str) -> None:
        self.line(f"! {text}", "yellow")

    def error(self, text: str) -> None:
        self.line(text, "red")

    def said(self, text: str) -> None:
        self._add("block", Text.assemble(("> ", "bold cyan"), (inert(text), "bold")))

    def ask(self, question: Question) -> None:
        body = Text("\n".join(question.details()), overflow="fold")
        panel = Panel(body, title=Text(question.title), title_align="left", border_style="yellow")
        self._add("block", Group(panel, Text(question.hint, "dim")))

    def earlier(self, messages: list[v.TranscriptMessage]) -> None:
        if len(messages) > EARLIER_MESSAGES:
            self.line(f"Earlier messages, not shown: {len(messages) - EARLIER_MESSAGES}")
        for message in messages[-EARLIER_MESSAGES:]:
            if message.call:
                self._add("line", _call_line(message.call))
            else:
                {"user": self.said, "note": self.note}.get(message.role, self._markdown)(message.text)

    def show(self, events: list[v.StreamEvent]) -> None:
        for event in events:
            self._thinking = isinstance(event, v.ReasoningDelta)
            match event:
                case v.TextDelta():
                    if event.new_answer:
                        self._end_text()
                    self._text += event.text
                case v.ToolStartedEvent(call):
                    self._end_text()
                    self._running[call.id] = call
                case v.ToolFinishedEvent(call):
                    self._end_text()
                    self._running.pop(call.id, None)
                    self._add("line", _call_line(call))
                case v.NoteEvent(text):
                    self._end_text()
                    self.note(text)
                case v.RetryEvent(retry) if retry.restart_boundary == "still_open":
                    self.line(f"Trying again. {retry.reason}")
        if any(isinstance(event, v.TextDelta) and "\n" in event.text for event in events):
            finished, self._text = split_finished(self._text)
            self._markdown(finished)

    def end_run(self) -> None:
        self._end_text()
        self._running.clear()
        self._thinking = False

    @property
    def has_unprinted(self) -> bool:
        return bool(self._unprinted)

    def print(self) -> None:
        # uvloop makes the terminal non-blocking, where a plain write loses the end of a long text.
        while self._unprinted:
            self._output.write_raw(self._ansi(self._lines(self._unprinted.popleft())))
        self._output.flush()

    def live(self, activity: str | None, height: int) -> str:
        """The lines that still change, with their colours as escape sequences."""
        parts: list[RenderableType] = [Text()]
        if len(self._text) > LONGEST_LIVE_MARKDOWN:
            parts.append(Text(inert(self._text[-LONGEST_LIVE_MARKDOWN:])))
        elif self._text.strip():
            parts.append(self._block(self._text))
        parts += map(_call_line, self._running.values())
        if activity:
            parts.append(Text(f"{'Thinking' if self._thinking else activity}… Ctrl-C cancels", "dim"))
        return self._ansi(self._lines(Group(*parts))[-height:])

    def _end_text(self) -> None:
        text, self._text = self._text, ""
        self._markdown(text)

    def _markdown(self, text: str) -> None:
        if text.strip():
            self._add("block", self._block(text))

    def _block(self, text: str) -> Segments:
        """Without the empty line that rich puts before a list, a table or a quotation."""
        lines = dropwhile(lambda line: not any(s.text.strip() for s in line), self._lines(rendered(text)))
        return Segments(segment for line in lines for segment in (*line, Segment.line()))

    def _add(self, kind: str, content: RenderableType) -> None:
        if self._last_kind and "block" in (kind, self._last_kind):
            self._unprinted.append(Text())
        self._last_kind = kind
        self._unprinted.append(content)

    def _lines(self, content: RenderableType) -> list[list[Segment]]:
        return self._console.render_lines(content, pad=False)

    def _ansi(self, lines: list[list[Segment]]) -> str:
        # Markdown's entities, such as &#x202e;, become characters only in rendering.
        segments = (Segment(inert(s.text), s.style) for line in lines for s in (*line, Segment.line()))
        with self._console.capture() as captured:
            self._console.print(Segments(segments), end="", crop=False)
        return captured.get()


def _call_line(call: v.Call) -> Text:
    mark, colour = _MARKS.get(call.status, ("✗", "red"))
    arguments = json.dumps(call.arguments, ensure_ascii=False) if call.arguments else ""
    line = Text.assemble((f"{mark} ", colour), printable(call.name), no_wrap=True, overflow="ellipsis")
    if call.status not in ("running", "succeeded"):
        line.append(f" {call.status}", colour)
    if arguments:
        line.append(f" {_summary(arguments, 60 if call.result else LONGEST_SUMMARY)}", "cyan")
    if call.result:
        line.append(f" → {_summary(call.result, LONGEST_SUMMARY)}", "dim")
    return line


def _summary(text: str, length: int) -> str:
    return printable(" ".join(text[:length].split())) + ("…" if len(text) > length else "")
