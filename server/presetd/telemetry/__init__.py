"""Logs, metrics and spans. All come from the entries that this process commits, and none holds their text."""
