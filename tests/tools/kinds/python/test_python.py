import asyncio
import sys

import pytest

from presetd.errors import UnknownOutcome

either = pytest.mark.parametrize("kind", ["def", "async def"])


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@either
async def test_hints_give_the_schema_and_the_values(bench, kind):
    source = f'''
        from __future__ import annotations
        from dataclasses import dataclass
        from datetime import date
        from typing import Annotated
        from msgspec import Meta

        @dataclass
        class Item:
            price: float

        {kind} f(day: date, /, items: list[Item], *, tip: Annotated[int, Meta(description="Euros.")] = 1):
            """Adds up a bill."""
            return {{"year": day.year, "sum": sum(item.price for item in items) + tip}}
    '''
    tool = (await bench.load(bench.python(source))).get("f")
    assert (tool.schema.description, tool.effect) == ("Adds up a bill.", "write")
    assert tool.schema.parameters["required"] == ["day", "items"]
    tip = {"type": "integer", "description": "Euros.", "default": 1}
    assert tool.schema.parameters["properties"]["tip"] == tip
    good = {"day": "2024-10-21", "items": [{"price": 2.5}]}
    assert await bench.call("f", good) == '{"year": 2024, "sum": 3.5}'
    assert "items[0].price" in await bench.error("f", good | {"items": [{"price": "x"}]})
    assert "`day` doesn't fit" in await bench.error("f", good | {"day": "today"})
    assert "'more' was unexpected" in await bench.error("f", good | {"more": 1})


@either
async def test_the_operation_id_comes_from_the_server_alone(bench, kind):
    box = await bench.load(bench.python(f"{kind} f(operation_id: str, **more): return [operation_id, more]"))
    assert "operation_id" not in repr(box.get("f").schema)
    assert await bench.call("f", {"operation_id": "mine", "a": 1}) == '["op_1", {"a": 1}]'


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("'Köln'", "Köln"),
        ("['Köln', None]", '["Köln", null]'),
        ("b'a\\0c'", "[Binary data, not shown: 3 bytes.]"),
        ("'Müller'.encode()", "Müller"),
        ("KeyError('done')", "KeyError('done')"),
        ("{(1, 2): 3}", "{(1, 2): 3}"),
        (r"'\ud800'", "?"),
    ],
)
async def test_any_result_becomes_text(bench, value, text):
    await bench.load(bench.python(f"def f(): return {value}".encode("ascii", "backslashreplace").decode()))
    assert await bench.call("f") == text


@either
@pytest.mark.parametrize(
    "error", ["ValueError", "ConnectionRefusedError", "SystemExit", "StopIteration", "asyncio.CancelledError"]
)
async def test_whatever_it_raises_is_a_failed_call(bench, kind, error):
    await bench.load(bench.python(f"import asyncio\n{kind} f(): raise {error}('No stock')"))
    text = await bench.error("f")
    assert error.removeprefix("asyncio.") in text


async def test_it_can_say_that_it_does_not_know_the_outcome(bench):
    source = "from presetd.errors import UnknownOutcome\ndef f(): raise UnknownOutcome('No receipt')"
    await bench.load(bench.python(source))
    with pytest.raises(UnknownOutcome, match="No receipt"):
        await bench.call("f")


async def test_sync_calls_run_side_by_side_off_the_event_loop(bench):
    await bench.load(
        bench.python("import threading\nall = threading.Barrier(3)\ndef f(): return all.wait(20)")
    )
    assert sorted(await asyncio.gather(*(bench.call("f") for _ in range(3)))) == ["0", "1", "2"]


async def test_a_call_that_hangs_times_out_and_holds_up_no_other_tool(bench):
    source = "import threading\ngate = threading.Event()\ndef f(): gate.wait(20)\ndef free(): gate.set()"
    await bench.load(bench.python(source, timeoutSeconds=0.05), bench.python(source, "free"))
    with pytest.raises(UnknownOutcome, match="timed out"):
        await bench.call("f")
    assert await bench.call("free") == "null"


async def test_a_result_past_the_limit_is_refused(bench):
    await bench.load(bench.python("def f(): return 'x' * (2**24 + 1)", effect="read"))
    assert "The tool ran, but its result is over the limit of 16 MB" in await bench.error("f")


async def test_an_async_call_is_stopped_by_its_timeout_or_a_cancel(bench):
    source = "import asyncio\nasync def f(): await asyncio.Event().wait()"
    await bench.load(bench.python(source, timeoutSeconds=0.05))
    with pytest.raises(UnknownOutcome, match="timed out"):
        await bench.call("f")
    task = asyncio.create_task(bench.call("f"))
    asyncio.get_running_loop().call_soon(task.cancel)
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_entries_share_a_file_until_its_text_changes(bench):
    source = "seen = []\ndef f(): seen.append(1)\ndef count(): return len(seen)"
    await bench.load(bench.python(source), bench.python(source, "count"))
    await bench.call("f")
    assert await bench.call("count") == "1"
    await bench.load(bench.python(source + " + 10", "count"))
    assert await bench.call("count") == "10"


async def test_a_function_can_come_from_a_module(bench):
    await bench.load({"type": "python", "function": "string:capwords"})
    assert await bench.call("capwords", {"s": "a b"}) == "A B"


async def test_a_file_with_a_bom_and_crlf_can_import_its_neighbour(bench):
    entry = bench.python("")
    (bench.folder / "code.py").write_bytes(
        b"\xef\xbb\xbffrom tax_rates import VAT\r\ndef f(): return VAT\r\n"
    )
    (bench.folder / "tax_rates.py").write_text("VAT = 19")
    await bench.load(entry)
    assert await bench.call("f") == "19"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(:", "SyntaxError"),
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit(1)", "SystemExit"),
        ("def g(): pass", "code.py has no function `f`"),
        ("f = 1", "code.py has no function `f`"),
        ("class A: pass\ndef f(a: A): pass", "The type of `a`"),
    ],
)
async def test_one_that_cannot_load_gives_a_note_and_the_rest_go_on(bench, source, words):
    box = await bench.load(bench.python(source), "clock")
    [note] = box.notes
    assert note.startswith("Going on without f:")
    assert words in note
    assert bench.offered() == ["current_time"]


async def test_an_import_that_hangs_gives_a_note(bench, monkeypatch):
    monkeypatch.setattr("presetd.tools.loading.LOAD_SECONDS", 0.05)
    (bench.folder / "slow.py").write_text("import threading\nthreading.Event().wait(2)")
    box = await bench.load({"type": "python", "function": "slow.py:f"})
    assert "did not load within 0.05 s" in box.notes[0]


async def test_checking_runs_no_code(bench):
    assert not bench.check(bench.python("open(__file__ + '.ran', 'w')\ndef f(): ...")).problems
    assert not (bench.folder / "code.py.ran").exists()
    assert "no file none.py" in bench.problem({"type": "python", "function": "none.py:f"})
    assert "file.py:name" in bench.problem({"type": "python", "function": "code.py"})
