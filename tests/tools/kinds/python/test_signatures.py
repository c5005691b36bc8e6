"""Functions as people write them for other frameworks work, or are refused at loading."""

import json

import pytest

HEAD = """
import enum, functools, itertools, sqlite3, types
from datetime import date
from typing import *
import click, msgspec
from annotated_types import Gt
from pydantic import *
import dataclasses
class Item(BaseModel, strict=True):
    name: str
    day: date | None = None
    count: int = Field(1, gt=0)
@dataclasses.dataclass
class Box:
    unit: str = Field("kg")
class Mode(enum.Enum):
    default = "plain"
"""


async def load(bench, source, future=""):
    return await bench.load(bench.python(future + HEAD + source))


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
@pytest.mark.parametrize(
    ("source", "arguments", "result"),
    [
        ("def f(unit: str = Field('kg')): return [unit]", {}, ["kg"]),
        ("def f(n: int, unit=Field('kg'), /): return [n, unit]", {"n": "2", "unit": "g"}, [2, "g"]),
        ("def f(tags: list[str] = Field(default_factory=list)): return tags", {}, []),
        ("def f(n: Annotated[int, Field(default=3)]): return n", {}, 3),
        ("def f(start: int = Field(alias='from')): return start", {"from": 1}, 1),
        ("def f(_id: PositiveInt, model_config: int = Field(2)): return _id + model_config", {"_id": 1}, 3),
        ("def f(s: Annotated[str, AfterValidator(str.upper)]): return [s]", {"s": "a"}, ["A"]),
        ("from pathlib import Path\ndef f(p: Path | None = None): return [p.stem]", {"p": "a.b"}, ["a"]),
        ("def f(box: Box): return box", {"box": {}}, {"unit": "kg"}),
        (
            "async def f(items: list[Item]): return {'first': items[0]}",
            {"items": [{"name": "a", "day": "2024-10-21"}]},
            {"first": {"name": "a", "day": "2024-10-21", "count": 1}},
        ),
        ("@validate_call\ndef f(n: int = Field(4)): return n", {}, 4),
        ("def f(mode: Mode = Mode.default): return mode", {}, "plain"),
        ("def f(dry=True, n=1): return [dry, n]", {"dry": "false", "n": "2.5"}, [False, 2.5]),
        ("def f(**days: date): return days['a'].year", {"a": "2024-10-21"}, 2024),
        ("def f(n: int) -> 'OnlyForMypy': return n", {"n": 1}, 1),
        ("def g(n: int, **k): return k\nf = functools.partial(g, own=1)", {"n": 1, "own": 2}, {"own": 1}),
        ("class C:\n  async def __call__(self, d: date): return d.day\nf = C()", {"d": "2024-10-21"}, 21),
        ("@functools.cache\ndef f(d: date): return d.day", {"d": "2024-10-21"}, 21),
        ("import httpx\ndef f(): return httpx.Response(404, text='No')", {}, {"status": 404, "body": "No"}),
        ("def f(): yield 'a'; yield 'b'", {}, ["a", "b"]),
        ("async def f(): yield 'a'; yield Mode.default", {}, ["a", "plain"]),
        ("def f(): yield 'working'; return 5", {}, ["working", 5]),
        ("def f():\n  row = {}\n  for row['n'] in (1, 2): yield row", {}, [{"n": 1}, {"n": 2}]),
        ("async def f(): return (n for n in (1, 2))", {}, [1, 2]),
        ("def f(): return [map(abs, [-1]), {1: 2}.keys(), range(2)]", {}, [[1], [1], [0, 1]]),
        (
            "def f():\n  db = sqlite3.connect('')\n  db.row_factory = sqlite3.Row\n"
            "  return db.execute('select 1 as n')",
            {},
            [{"n": 1}],
        ),
        ("class C:\n  def __init__(self): self.n, self._key = 1, 2\ndef f(): return C()", {}, {"n": 1}),
    ],
)
async def test_it_gives_the_value_that_its_author_meant(bench, future, source, arguments, result):
    assert (await load(bench, source, future)).notes == []
    assert json.loads(await bench.call("f", arguments)) == result


async def test_the_model_sees_descriptions_defaults_and_bounds(bench):
    source = "def f(a: Annotated[str, 'A.'], b: int = Field(description='B.', le=9), c: str = Field('kg')): 1"
    assert (await load(bench, source)).get("f").schema.parameters == {
        "type": "object",
        "properties": {
            "a": {"type": "string", "description": "A."},
            "b": {"type": "integer", "description": "B.", "maximum": 9},
            "c": {"type": "string", "default": "kg"},
        },
        "required": ["a", "b"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        ("def f(n: Annotated[int, Gt(0)]): pass", {"n": 0}, "nothing ran"),
        ("def f(n: list[Annotated[int, Field(gt=0)]]): pass", {"n": [0]}, "nothing ran"),
        ("def f(url: HttpUrl): pass", {"url": "x"}, "nothing ran. url: Input should be a valid URL"),
        ("def f(n: int = ...): pass", {}, "'n' is a required"),
        ("def f(): yield 1; raise ValueError('No stock')", {}, "ValueError: No stock"),
        ("async def f(): yield 1; raise ValueError('No stock')", {}, "ValueError: No stock"),
        ("def f(): return {'a': map(int, 'x')}", {}, "ValueError"),
    ],
)
async def test_a_call_that_goes_wrong_never_succeeds(bench, source, arguments, words):
    await load(bench, source)
    assert words in await bench.error("f", arguments)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(*numbers: int): pass", "`*numbers`"),
        ("def f(*args, **kwargs): pass", "functools.wraps"),
        ("@click.command()\ndef f(): pass", "`*args`"),
        ("f = types.SimpleNamespace(name='f')", "of type SimpleNamespace"),
        ("def f(n: int = dataclasses.field(default=1)): pass", "marker of another framework (Field)"),
        ("def f(n: int = msgspec.field(default=1)): pass", "The default of `n`"),
        ("def f(n: Annotated[int, msgspec.Meta(gt=0)] = Field(1)): pass", "mixes"),
        ("class A: pass\ndef f(a: A = Field()): pass", "no JSON Schema for `a`"),
        ("class Depends: __module__ = 'fastapi.params'\ndef f(db=Depends()): pass", "`db` is filled by"),
        (
            "class InjectedToolArg: __module__ = 'langchain_core.tools.base'\n"
            "def f(user: Annotated[str, InjectedToolArg]): pass",
            "`user` is filled by",
        ),
    ],
)
async def test_one_that_would_run_wrongly_is_refused_at_loading(bench, source, words):
    [note] = (await load(bench, source)).notes
    assert words in note
    assert bench.offered() == []
