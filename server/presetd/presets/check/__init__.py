"""The checker: from YAML nodes to a preset, or to its problems."""
