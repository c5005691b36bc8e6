"""A revision of a preset, as the loop's decisions read it. `runs/agents.py` adds its connections."""

from datetime import date

from presetd.config.substitution import fill
from presetd.contracts.handler import Room
from presetd.domain.messages import Request
from presetd.events.run import RunState, answering
from presetd.events.turn import Turn
from presetd.loop.output import Output
from presetd.presets.preset import Preset
from presetd.tools.arguments import Arguments
from presetd.tools.registry import ToolRegistry
from presetd.tools.toolbox import Toolbox


class Agent:
    toolbox: Toolbox  # there once the tools are loaded

    def __init__(self, preset: Preset) -> None:
        self.preset = preset
        self.limits = preset.spec.limits
        self.handlers = preset.handlers
        self.preloads = any(isinstance(s.entry, ToolRegistry) and s.entry.preload for s in preset.tools)
        self.output = Output(preset.spec.output_schema) if preset.spec.output_schema else None
        self.holds_text = bool(self.output) or any(handler.holds_text for handler in self.handlers)
        self.handler_tools = {
            tool.name: (handler, Arguments(tool.parameters))
            for handler in self.handlers
            for tool in handler.tools
        }
        self.commands = {word: handler for handler in self.handlers for word in handler.commands}

    def variables(self, run: RunState) -> dict[str, str]:
        given = run.started.variables
        declared = {name: given.get(name, default or "") for name, default in self.preset.variables.items()}
        return declared | {"user": run.started.user or "", "date": str(date.fromtimestamp(run.created_at))}

    def request(self, turn: Turn) -> Request:
        """What the model is sent in the round that has started."""
        run = turn.run
        tools = self.toolbox.schemas(run.offered_tools)
        variables = self.variables(run)
        prompts = self.toolbox.prompts(run.offered_tools)
        parts = self.toolbox.instructions(run.offered_tools)
        parts += [fill(text, variables).strip() for text in (*prompts, self.preset.spec.system_prompt)]
        parts += [run.started.instructions, self.output.instruction if self.output else ""]
        return Request(
            system="\n\n".join(filter(None, parts)),
            messages=list(turn.session.history),
            tools=tools + [t for handler in self.handlers for t in handler.tools],
            tool_choice=run.tool_choice,
            settings=self.preset.spec.model_settings,
            output_schema=self.preset.spec.output_schema or None,
        )

    def room(self, turn: Turn) -> Room:
        def recap() -> list[str]:
            lines = [handler.recap(turn) for handler in self.handlers]
            return list(filter(None, [self.toolbox.active_schemas(turn.state.active_tools), *lines]))

        model = answering(self.preset.model, turn.run.fallbacks)
        return Room(self.request(turn), self.preset.models[model].context_window, recap)
