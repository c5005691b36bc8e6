"""presetd's own API: `/v1/presets` and `/v1/runs`."""
