"""Looking into presets and runs: timelines, `explain` and test cases."""
