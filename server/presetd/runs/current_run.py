"""Which run the current task works for."""

from contextvars import ContextVar

# The run whose runner a task works for, so that any log line can name it.
current_run: ContextVar[str | None] = ContextVar("current_run", default=None)
