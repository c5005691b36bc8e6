"""The git repository that holds the presets."""
