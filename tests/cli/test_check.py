import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from presetd.cli import main
from tests.presets.files import MODELS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PRESETD_")]:
        monkeypatch.delenv(name)
    folder = Path("presets")
    folder.mkdir()
    (folder / "_models.yaml").write_text(MODELS)
    (folder / "good.yaml").write_text("tools: [clock]")
    return folder


def check(*arguments):
    return CliRunner().invoke(main, ["check", *arguments], catch_exceptions=False)


def check_in_a_process():
    command = [sys.executable, "-m", "presetd", "check"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_a_clean_folder_passes():
    result = check()
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "Checked 1 preset: no problems.\n")


def test_a_problem_is_shown_with_its_source_line(folder):
    (folder / "bad.yaml").write_bytes(b"\xef\xbb\xbftitle: x\r\nhandlers: [gaol]\r\n")
    result = check()
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "presets/bad.yaml:2:12: error unknown-handler: There is no handler `gaol`. Did you mean `goal`?",
        "  handlers: [gaol]",
        "             ^~~~",
    ]


def test_a_warning_alone_passes_and_dot_env_is_read(folder):
    (folder / "good.yaml").write_text("model: {provider: local, model: '${WHICH_MODEL}'}")
    result = check_in_a_process()
    assert result.returncode == 0
    assert "warning unset-variable" in result.stdout
    Path(".env").write_text("WHICH_MODEL=m\n")
    assert check_in_a_process().stdout == ""


@pytest.mark.parametrize("style", ["text", "json", "github"])
def test_strict_fails_on_a_warning(folder, style):
    assert check("--strict", "--format", style).exit_code == 0
    (folder / "good.yaml").write_text("systemPrompt: Hi {{ who }}")
    lenient, strict = check("--format", style), check("--strict", "--format", style)
    assert (lenient.exit_code, strict.exit_code, strict.stdout) == (0, 1, lenient.stdout)


def test_the_underline_follows_wide_characters(folder):
    (folder / "bad.yaml").write_text("{title: 日本, version: '語 x'}", "utf-8")
    assert check().stdout.splitlines()[2] == " " * 25 + "^~~~~~"


def test_the_commit_hook_finds_a_preset_that_a_shared_file_broke(folder):
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    changed = ["presets/_models.yaml"] if hook["pass_filenames"] else []
    (folder / "_models.yaml").write_text(MODELS.replace("default", "renamed"))
    result = CliRunner().invoke(main, [*shlex.split(hook["entry"])[1:], *changed])
    assert (result.exit_code, "good.yaml:1:1: error unknown-model" in result.stdout) == (1, True)


def test_checking_needs_no_posix_module():
    code = "import sys; sys.modules['fcntl'] = None; from presetd.cli import main; main(['check'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stderr == "Checked 1 preset: no problems.\n"


@pytest.mark.parametrize(
    "line", ["  apikey: sk-abc", "\tapiKey: sk-abc", "  apiKey: 'sk-abc", "  KEY=sk-abc"]
)
def test_a_key_is_not_printed_from_a_line_that_is_mistyped(folder, line):
    (folder / "bad.yaml").write_text(f"model:\n  model: m\n{line}\n")
    output = check().stdout
    assert "bad.yaml:3:" in output
    assert "sk-abc" not in output


def test_a_reference_to_a_key_is_printed(folder):
    (folder / "bad.yaml").write_text("model:\n  model: m\n  apikey: '${K}'")
    assert "  apikey: '${K}'" in check().stdout


def test_json_lists_the_problems(folder):
    assert json.loads(check("--format", "json").stdout) == {"problems": []}
    (folder / "bad.yaml").write_text("version: 2")
    result = check("--format", "json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["problems"] == [
        {
            "file": "presets/bad.yaml",
            "line": 1,
            "column": 10,
            "severity": "error",
            "code": "invalid-value",
            "message": "`version` must be `1`, not `2`.",
        }
    ]


def test_github_gets_one_annotation_a_problem(folder):
    (folder / "bad.yaml").write_text('version: "5%\\n::x"')
    assert check("--format", "github").stdout == (
        "::error file=presets/bad.yaml,line=1,col=10,title=invalid-value::"
        "`version` must be `1`, not `5%25\\n::x`.\n"
    )


def test_a_file_is_checked_with_the_shared_entries_that_it_uses(folder):
    (folder / "_models.yaml").write_text(MODELS + "odd: {provider: local}")
    (folder / "bad.yaml").write_text("model: odd")
    assert check("presets/good.yaml").exit_code == 0
    for paths in (["presets/bad.yaml"], ["presets/_models.yaml"], ["presets/bad.yaml", "presets"]):
        assert check(*paths).stdout.count("presets/_models.yaml:2:1: error") == 1


def test_the_folder_and_the_database_come_from_options(folder):
    (folder / "good.yaml").write_text("tools: [{use: files, root: ../data}]")
    folder.rename("agents")
    assert check("--presets", "agents").exit_code == 0
    assert check("--presets", "agents", "--database", "data/p.db").exit_code == 1


@pytest.mark.parametrize("arguments", [["nope.yaml"], ["--presets", "nope"]])
def test_a_missing_path_is_a_usage_error(arguments):
    result = check(*arguments)
    assert result.exit_code == 2
    assert "nope" in result.stderr


def test_a_file_that_is_no_preset_is_said_to_be_skipped():
    Path("notes.txt").write_text("[")
    assert "notes.txt is skipped" in check("notes.txt").stderr


def test_a_key_in_clear_is_not_printed_for_any_problem_of_its_line(folder):
    (folder / "bad.yaml").write_text("model: {a: 1, model: m, baseUrl: 'http://h/v1', apiKey: sk-abc, b: 1}")
    output = check().stdout
    assert (output.count("unknown-key"), output.count("key-in-clear")) == (2, 1)
    assert "sk-abc" not in output


def test_a_source_line_is_cut_and_cannot_drive_the_terminal(folder):
    (folder / "bad.yaml").write_text("title: " + "a" * 5000 + "\x1b]0;x\x07")
    output = check().stdout
    assert "a\\x1b]0;x\\x07" in output
    assert len(output) < 500


def test_a_character_that_the_terminal_lacks_is_spelled_out(folder, monkeypatch):
    (folder / "bad.yaml").write_text("version: 😀", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert "not `\\U0001f600`" in check_in_a_process().stdout


def test_a_python_tool_is_not_imported(folder):
    (folder / "tool.py").write_text("open('imported', 'w')\ndef act(): ...")
    (folder / "good.yaml").write_text("tools: [{type: python, function: 'tool.py:act'}]")
    assert check().exit_code == 0
    assert not Path("imported").exists()


def test_a_folder_without_presets_is_named_and_fails_when_strict():
    assert (check(".").exit_code, check("--strict", ".").exit_code) == (0, 1)
    assert "subfolders are skipped" in check(".").stderr
    assert check("--strict", "presets/_models.yaml").exit_code == 0
