"""Reads a file's bytes as YAML 1.2 into nodes, within the limits.

It takes the parser's events one by one, so no input makes it recurse or expand an alias.
"""

from typing import Any

import yaml
from msgspec import Struct
from msgspec.structs import replace

from presetd.config.scalars import plain_value
from presetd.presets.problems import Problem, quoted
from presetd.presets.yaml import cut_text
from presetd.presets.yaml.nodes import Node, Place, Problems
from presetd.presets.yaml.syntax import LINE_BREAK, MAX_DEPTH, TOO_DEEP, Unreadable, describe, text_of

MAX_NODES = 100_000
MAX_EXPANDED_TEXT = 20_000_000

PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CORE = "tag:yaml.org,2002:"
_TAGS = {None, "!", *(_CORE + name for name in ("str", "int", "float", "bool", "null", "map", "seq"))}

# The parser ends a line at these three, while YAML 1.2 and editors don't. Noncharacters stand in for them.
HIDE_BREAKS = str.maketrans("\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2")
_SHOW_BREAKS = str.maketrans("\ufdd0\ufdd1\ufdd2", "\x85\u2028\u2029")


def read(source: bytes | OSError, problems: Problems) -> Node | None:
    """The file's top node, or None when nothing can be made of it."""
    root = read_whole(source, problems)
    if root is not None:
        root.value = {key: node for key, node in root.value.items() if not key.startswith("x-")}
    return root


def read_whole(source: bytes | OSError, problems: Problems) -> Node | None:
    """With the `x-` keys, which only hold anchors."""
    root = read_any(source, problems)
    if root is None or isinstance(root.value, dict):
        return root
    if root.value is None:
        return Node({})
    problems.add(root.at, "invalid-value", "The file must be a mapping: lines of `key: value`.")
    return None


def read_any(source: bytes | OSError, problems: Problems) -> Node | None:
    """Whatever the file holds, a mapping or not."""
    try:
        text = text_of(source)
        builder = _Builder(problems.file, text)
        try:
            root = builder.build()
        except yaml.MarkedYAMLError as error:
            raise describe(error, text, problems.file) from error
    except Unreadable as error:
        problems.add(error.place, error.code, str(error))
        return None
    problems.found += [*root.faults, *builder.warnings.found]
    return root


class _Open(Struct):
    """A list or a mapping whose end has not come yet."""

    node: Node
    anchor: str | None
    nodes_before: int
    text_before: int
    in_brackets: bool = False
    children: list[Node] = []
    height: int = 0


class _Anchored(Struct):
    node: Node
    nodes: int
    text: int
    height: int


class _Builder:
    def __init__(self, file: str, source: str) -> None:
        self.file, self.source = file, source
        self.lines = LINE_BREAK.split(source)
        self.warnings = Problems(file)
        self.stack = [_Open(Node([]), None, 0, 0)]  # the outermost holds the documents
        self.anchors: dict[str, _Anchored] = {}
        self.nodes = self.text = 0

    def build(self) -> Node:
        for event in yaml.parse(self.source.translate(HIDE_BREAKS), PARSER):
            mark: Any = event.start_mark
            at = (mark.line + 1, mark.column + 1)
            if isinstance(event, yaml.ScalarEvent):
                self.scalar(event, at)
            elif isinstance(event, yaml.CollectionStartEvent):
                value: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
                node = Node(value, at, faults=self.tag_faults(event.tag, at))
                self.stack.append(_Open(node, event.anchor, self.nodes, self.text, bool(event.flow_style)))
                self.count(at, 1, 0, 0)
            elif isinstance(event, yaml.CollectionEndEvent):
                self.close(self.stack.pop())
            elif isinstance(event, yaml.AliasEvent):
                self.alias(str(event.anchor), at)
        documents = [node for node in self.stack[0].children if node.value is not None]
        if len(documents) > 1:
            message = "A second document starts here. Remove the `---` above, or move this to its own file."
            raise Unreadable(documents[1].at, "yaml-syntax", message)
        return documents[0] if documents else Node(None)

    def count(self, at: Place, nodes: int, text: int, height: int) -> None:
        self.nodes += nodes
        self.text += text
        if len(self.stack) - 1 + height > MAX_DEPTH:
            raise Unreadable(at, "too-large", TOO_DEEP)
        if self.nodes > MAX_NODES:
            limit = f"{MAX_NODES:,} nodes"
        elif self.text > MAX_EXPANDED_TEXT:
            limit = f"{MAX_EXPANDED_TEXT:,} characters"
        else:
            return
        raise Unreadable(at, "too-large", f"With aliases expanded, the file has over {limit}. Shorten it.")

    def attach(self, made: _Anchored, anchor: str | None) -> None:
        parent = self.stack[-1]
        parent.children.append(made.node)
        parent.height = max(parent.height, made.height)
        if anchor:
            self.anchors[anchor] = made

    def scalar(self, event: yaml.ScalarEvent, at: Place) -> None:
        typed = event.value if event.value.isascii() else event.value.translate(_SHOW_BREAKS)
        is_text = event.tag in ("!", _CORE + "str") if event.tag else bool(event.style)
        node = Node(typed if is_text else plain_value(typed), at, None, typed, self.tag_faults(event.tag, at))
        self.count(at, 1, len(typed), 0)
        if not event.style:
            end: Any = event.end_mark
            self.warn_if_cut(node, (end.line + 1, end.column + 1))
        self.attach(_Anchored(node, 1, len(typed), 0), event.anchor)

    def warn_if_cut(self, node: Node, end: Place) -> None:
        parent = self.stack[-1]
        is_value = isinstance(parent.node.value, dict) and len(parent.children) % 2
        key = parent.children[-1] if is_value else None
        if key and parent.in_brackets and not node.typed:
            follows_text = len(parent.children) > 1 and isinstance(parent.children[-2].value, str)
            if follows_text and cut_text.lacks_colon(self.lines, key):
                self.warnings.add(key.at, "cut-text", cut_text.AT_COMMA, "warning")
        elif place := cut_text.hash_after(self.lines, key, node, end):
            self.warnings.add(place, "cut-text", cut_text.AT_HASH, "warning")

    def alias(self, name: str, at: Place) -> None:
        anchored = self.anchors.get(name)
        if anchored is None:
            message = (
                f"{quoted('*' + name)} names no anchor that ends above it. "
                "Define the anchor first, or put text that starts with `*` in quotes."
            )
            raise Unreadable(at, "yaml-syntax", message)
        self.count(at, anchored.nodes, anchored.text, anchored.height)
        self.attach(replace(anchored, node=replace(anchored.node, at=at, key_at=None)), None)

    def close(self, done: _Open) -> None:
        node = done.node
        faults = [fault for child in done.children for fault in child.faults]
        if isinstance(node.value, list):
            node.value = done.children
        else:
            node.value = self.mapping(done.children, faults)
        node.faults += tuple(dict.fromkeys(faults))
        size = (self.nodes - done.nodes_before, self.text - done.text_before)
        self.attach(_Anchored(node, *size, done.height + 1), done.anchor)

    def mapping(self, children: list[Node], faults: list[Problem]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.typed is None:
                message = "A key must be text. Put a value that starts with `{{` in quotes."
                raise Unreadable(key.at, "yaml-syntax", message)
            first = own.get(key.typed)
            if first is None:
                value.key_at = key.at
                own[key.typed] = value
                continue
            lines = f"on line {(first.key_at or first.at)[0]} and on line {key.at[0]}"
            message = f"The key {quoted(key.typed)} is given twice, {lines}. Keep one, or join them."
            fault = self.fault(key.at, "duplicate-key", message)
            faults += fault
            if not first.faults:
                own[key.typed] = replace(first, faults=fault)
        merge = own.pop("<<", None)
        if merge is not None and merge.value is not None:
            for base in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(base.value, dict):
                    message = "`<<` takes a mapping or a list of them, as in `<<: *name`."
                    raise Unreadable(base.at, "yaml-syntax", message)
                own |= {key: node for key, node in base.value.items() if key not in own}
        return own

    def tag_faults(self, tag: str | None, at: Place) -> tuple[Problem, ...]:
        if tag in _TAGS:
            return ()
        name = quoted(str(tag).replace(_CORE, "!!"))
        message = f"The tag {name} is not supported. Remove it, or put text that starts with `!` in quotes."
        return self.fault(at, "yaml-syntax", message)

    def fault(self, at: Place, code: str, message: str) -> tuple[Problem, ...]:
        problems = Problems(self.file)
        problems.add(at, code, message)
        return tuple(problems.found)
