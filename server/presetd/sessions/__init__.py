"""A session's log: committing to it, following it and reading it back."""
