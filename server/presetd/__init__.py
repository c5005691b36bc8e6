"""A server for LLM agents that are declared in YAML files."""

import os

# These libraries report to their makers unless told not to before they load. A Python tool may load them too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
