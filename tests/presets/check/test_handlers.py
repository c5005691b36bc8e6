from itertools import permutations
from typing import ClassVar

import pytest

from presetd.handlers import HANDLERS
from presetd.handlers.base import BaseHandler
from tests.presets.files import places, problem, report, served

DECIDING = ["agent_mode", "goal", "finish_check"]


class Repeater(BaseHandler, tag="repeater"):
    title: ClassVar[str] = "Repeater"
    decides_repetition: ClassVar[bool] = True


class Watcher(BaseHandler, tag="watcher"):
    title: ClassVar[str] = "Watcher"


def listing(*names):
    return "tools: [clock]\nhandlers:\n" + "".join(f"  - {name}\n" for name in names)


@pytest.mark.parametrize(("first", "second"), list(permutations(DECIDING, 2)))
def test_two_that_decide_repetition_conflict_at_the_second(first, second):
    found = problem(listing(first, second))
    assert places([found]) == [(4, 5, "handler-conflict")]
    assert f"`{first}`" in found.message
    assert f"`{second}`" in found.message


def test_three_give_a_conflict_for_each_pair():
    assert [each.line for each in report(listing(*DECIDING)).problems] == [4, 5, 5]


@pytest.mark.parametrize("name", DECIDING)
def test_the_flag_alone_decides_what_conflicts(name, monkeypatch):
    monkeypatch.setitem(HANDLERS, "repeater", Repeater)
    monkeypatch.setitem(HANDLERS, "watcher", Watcher)
    assert problem(listing(name, "repeater")).code == "handler-conflict"
    assert [type(each) for each in served(listing("watcher", name)).handlers] == [Watcher, HANDLERS[name]]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Agent Mode", "agent_mode"),
        ("agent-mode", "agent_mode"),
        ("{type: AGENT_MODE}", "agent_mode"),
        ("agorum.ai.agents.agent.mode", "agent_mode"),
        ("agorum_ai_agents_agent_mode", "agent_mode"),
        ("Goal", "goal"),
        ("{type: Finish Check}", "finish_check"),
    ],
)
def test_a_name_ignores_case_and_takes_spaces_or_hyphens(written, name):
    assert served(listing(written)).handlers == (HANDLERS[name](),)


def test_settings_stand_beside_the_type():
    assert served(listing("{type: goal, maxContinuations: 0}")).handlers[0].max_continuations == 0
