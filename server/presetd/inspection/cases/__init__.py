"""Runs the cases of `ID.test.yaml`."""
