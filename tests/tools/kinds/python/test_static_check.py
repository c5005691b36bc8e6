"""Faults of a Python tool that show without running it."""

import pytest

from presetd.tools.entry import Site
from presetd.tools.kinds.python import PythonTool
from tests.support.client import ok
from tests.support.repository import API

F = "\ndef f(): ...\n"


def findings(folder, files, function="t.py:f"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [each.message for each in PythonTool(function=function).file_findings(Site(folder))[0]]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"t.py": "\ndef f(:"}, "t.py has a syntax error on line 2"),
        ({"t.py": "<<<<<<< HEAD" + F}, "syntax error on line 1"),
        ({"t.py": b"x = 'caf\xe9'" + F.encode()}, "syntax error"),
        ({"t.py": F.encode("utf-16")}, "syntax error"),
        ({"t.py": "def g(): ..."}, "no function `f`"),
        ({"t.py": "import gone" + F}, "t.py imports `gone`"),
        ({"t.py": "from . import gone" + F}, "t.py imports `gone`"),
        ({"t.py": "from lib import gone" + F, "lib/a.py": ""}, "t.py imports `lib`"),
        ({"t.py": "from lib import a" + F, "lib/a.py": "from .b import c", "lib/b.py": "("}, "lib/b.py has"),
        ({"t.py": "import lib.a" + F, "lib/a.py": "", "lib/__init__.py": "("}, "lib/__init__.py has"),
    ],
)
def test_a_fault_is_named(tmp_path, files, words):
    [message] = findings(tmp_path, files)
    assert words in message


@pytest.mark.parametrize(
    "files",
    [
        {"t.py": "\ufeffimport os.path, yaml, presetd.api\r\nasync def f(): ...\r\n"},
        {"t.py": b"# coding: latin-1\nx = 'caf\xe9'" + F.encode()},
        {"t.py": "from a import *", "a.py": "import t" + F},
        {"t.py": "from json import dumps as f", "json.py": "("},
        {"t.py": "globals()['f'] = print"},
        {"t.py": "try:\n import gone\nexcept ImportError: ..." + F},
        {"t.py": "import sys\nsys.path.append('lib')\nimport elsewhere" + F},
    ],
)
def test_working_code_passes(tmp_path, files):
    assert findings(tmp_path, files) == []


def test_a_module_is_checked_like_a_file(tmp_path):
    assert findings(tmp_path, {"lib/a.py": F}, "lib.a:f") == findings(tmp_path, {}, "json:dumps") == []
    assert findings(tmp_path, {}, "lib.a:g") == ["lib.a has no function `g`."]
    assert "no module `lib.b`" in findings(tmp_path, {}, "lib.b:f")[0]


@pytest.mark.parametrize("shared", [False, True])
def test_the_list_and_the_command_follow_the_file(site, shared):
    def listed():
        [agent] = ok(server.get(f"{API}/presets"))["data"]
        assert agent["revision"]
        return [problem["code"] for problem in agent["problems"]]

    entry = "{type: python, function: 't.py:f'}"
    site.write("_tools.yaml", f"own: {entry}" if shared else "")
    site.write("agent.yaml", f"tools: [{'own' if shared else entry}]")
    server = site.start()
    assert listed() == ["missing-file"]
    site.write("t.py", "def f(:")
    assert listed() == ["broken-python"]
    checked = site.cli("check")
    assert checked.returncode == 1 and "error broken-python" in checked.stdout
    site.write("t.py", F)
    assert listed() == []
