"""Changing preset files: drafts, permissions, saving and merging."""
