"""The handlers that a preset can list."""

from presetd.contracts.handler import HandlerEntry
from presetd.handlers.agent_mode import AgentMode
from presetd.handlers.compaction import Compaction
from presetd.handlers.finish_check import FinishCheck
from presetd.handlers.goal import GoalHandler
from presetd.handlers.mask import Mask
from presetd.handlers.python import PythonHandler
from presetd.handlers.rules import RulesHandler

HANDLERS: dict[str, type[HandlerEntry]] = {
    "agent_mode": AgentMode,
    "goal": GoalHandler,
    "finish_check": FinishCheck,
    "compaction": Compaction,
    "mask": Mask,
    "python": PythonHandler,
    "rules": RulesHandler,
}
