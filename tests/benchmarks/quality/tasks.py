"""The comparisons: their tools, their tasks, and the preset of each setting."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml

HALVES = ("tuning", "held_out")
SYSTEM_PROMPT = "You are an office assistant. Use the tools to do what the user asks."
MAX_ROUNDS = 12
MAX_TOKENS = 300


class Call(NamedTuple):
    tool: str
    arguments: dict


class Task(NamedTuple):
    name: str
    ask: str
    expect: list  # of calls, with their key arguments only


@dataclass(frozen=True)
class Tool:
    description: str
    arguments: dict  # the JSON type of each
    rows: dict | None = None  # what a read finds, by its first argument

    @property
    def writes(self):
        return self.rows is None

    @property
    def schema(self):
        properties = {name: {"type": type} for name, type in self.arguments.items()}
        return {"type": "object", "properties": properties, "required": list(properties)}


@dataclass(frozen=True)
class Setting:
    comparison: str
    handlers: list = field(default_factory=list)
    registry: str | dict | None = None
    messages: tuple = ("{}",)  # what the user sends, with the task's text in place of the braces


SETTINGS = {
    "none": Setting("handlers"),
    "agent_mode": Setting("handlers", ["agent_mode"], messages=("/agent on", "{}")),
    "goal": Setting("handlers", ["goal"], messages=("/goal start {}",)),
    "finish_check": Setting("handlers", ["finish_check"]),
    "eager": Setting("loading"),
    "lazy": Setting("loading", registry="tool_registry"),
    "preload": Setting("loading", registry={"use": "tool_registry", "preload": 3}),
}


def tools_of(comparison):
    return {name: Tool(**tool) for name, tool in _read(comparison, "tools").items()}


def tasks_of(comparison, half):
    return [
        Task(f"{half} {number}", task["ask"], [Call(*call.popitem()) for call in task["expect"]])
        for number, task in enumerate(_read(comparison, half), 1)
    ]


def preset_of(setting, tools_url, model_settings):
    tools = [
        {
            "type": "http",
            "name": name,
            "description": tool.description,
            "parameters": tool.schema,
            "url": f"{tools_url}/{setting.comparison}/{name}",
            "effect": "write" if tool.writes else "read",
        }
        for name, tool in tools_of(setting.comparison).items()
    ]
    return {
        "systemPrompt": SYSTEM_PROMPT,
        "handlers": setting.handlers,
        "tools": [setting.registry, *tools] if setting.registry else tools,
        "modelSettings": model_settings,
        "limits": {"maxRounds": MAX_ROUNDS},
    }


def _read(comparison, name):
    return yaml.safe_load((Path(__file__).parent / comparison / f"{name}.yaml").read_bytes())
