"""Helpers that know nothing of presets or runs."""
