"""Checks a `type: python` handler by reading its files. None of their code runs."""

import ast
from collections.abc import Iterator

from presetd.config.settings import Finding
from presetd.handlers.bound import HOOKS
from presetd.handlers.python import PythonHandler
from presetd.tools.entry import Site
from presetd.tools.kinds.python.static_check import BROKEN, PythonCheck, is_well_formed
from presetd.util.file_versions import FileVersions


def class_findings(handler: PythonHandler, site: Site) -> tuple[list[Finding], FileVersions]:
    """A fault in the code is a warning: an error would keep serving a revision that may lack this guard."""
    place, name = handler.parts()
    if not is_well_formed(place, name):
        message = "Write `class` as `file.py:Name` or `module:Name`, such as `house.py:Limit`."
        return [Finding(("class",), "invalid-value", message)], {}
    check = PythonCheck(site)
    tree = check.definition(place, name, "class", if_no_file=BROKEN)
    faults = check.faults + [(BROKEN, fault) for fault in (_class_faults(tree, place, name) if tree else ())]
    return [
        Finding(("class",), code, f"{text} Until that is fixed, every run fails.", "warning")
        for code, text in faults
    ], check.file_versions


def _class_faults(tree: ast.Module, place: str, name: str) -> Iterator[str]:
    """Only what is certain. A decorator or an assignment may make anything of a definition."""
    if any(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in ast.walk(tree)):
        return
    found = _definitions(tree.body).get(name)
    if found is None or found.decorator_list:
        return
    if not (isinstance(found, ast.ClassDef) and found.bases):
        yield f"`{name}` in {place} is no handler. Write `class {name}(Handler)`, with `presetd.api.Handler`."
        return
    for method in _definitions(found.body).values():
        if method.name in HOOKS and isinstance(method, ast.FunctionDef) and not method.decorator_list:
            yield f"`{method.name}` on line {method.lineno} of {place} must be `async def`."


def _definitions(body: list[ast.stmt]) -> dict[str, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef]:
    return {n.name: n for n in body if isinstance(n, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)}
