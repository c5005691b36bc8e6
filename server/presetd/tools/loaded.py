"""A tool that is ready to be offered and called."""

from presetd.config.redaction import Secrets
from presetd.contracts.tool import Tool
from presetd.domain.messages import ToolSchema
from presetd.tools.arguments import Arguments
from presetd.tools.fixed import Fixed
from presetd.tools.source import Rules


class LoadedTool(Rules, frozen=True, kw_only=True):
    schema: ToolSchema  # as the model sees it
    arguments: Arguments
    own_arguments: Fixed  # those that the server sets
    secrets: Secrets  # those that its results must not show
    keeps_secrets: bool
    tool: Tool  # as its entry gave it, under the name that the files use
    prefix: str = ""  # its entry's

    @property
    def name(self) -> str:
        return self.schema.name

    @property
    def names(self) -> set[str]:
        """As the model calls it, and as the files do, with and without its prefix."""
        return {self.name, self.tool.name, self.tool.name.removeprefix(self.prefix)}
