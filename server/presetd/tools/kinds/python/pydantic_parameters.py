"""The parameters that are written with Pydantic. Only a function that has one imports this."""

import json
from inspect import Parameter
from typing import Any

from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic_core import PydanticUndefined

from presetd.errors import ToolError

MAX_FAULTS = 5


class PydanticParameters:
    def __init__(self, parameters: list[Parameter]) -> None:
        # A model can't have a field named `_id` or `model_config`, so the real names are aliases.
        self._fields = {f"parameter_{index}_": p.name for index, p in enumerate(parameters)}
        fields: dict[str, Any] = {
            field: (p.annotation, PydanticUndefined if p.default is p.empty else p.default)
            for field, p in zip(self._fields, parameters, strict=True)
        }
        config = ConfigDict(alias_generator=lambda field: self._fields.get(field, field))
        try:
            self._model = create_model("Arguments", __config__=config, **fields)
            self._schema = self._model.model_json_schema()
        except PydanticUserError as error:
            names = ", ".join(f"`{p.name}`" for p in parameters)
            raise ToolError(
                f"Pydantic has no JSON Schema for {names}: {error.message.splitlines()[0]}"
            ) from None
        self.names = list(self._schema["properties"])  # as the model writes them

    def add_to(self, schema: dict[str, Any]) -> None:
        for name, part in self._schema["properties"].items():
            schema["properties"][name] = {key: value for key, value in part.items() if key != "title"}
        schema["required"] += self._schema.get("required", ())
        if "$defs" in self._schema:
            schema["$defs"] = schema.get("$defs", {}) | self._schema["$defs"]

    def values(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A value for each parameter, defaults included."""
        # As JSON, since a strict model takes a date or an enum from text only then.
        text = json.dumps({name: arguments[name] for name in self.names if name in arguments}, default=str)
        try:
            read = self._model.model_validate_json(text)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:MAX_FAULTS])
            raise ToolError(f"The arguments don't fit, so nothing ran. {'; '.join(faults)}") from None
        return {name: getattr(read, field) for field, name in self._fields.items()}
