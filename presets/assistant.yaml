# yaml-language-server: $schema=../schemas/preset.schema.json
#
# One file is one agent. This one answers at POST /v1/presets/assistant/chat, and as the model
# "assistant" at POST /v1/chat/completions. Copy it under another name to get another agent.
# Every key is optional, and `presetd check` tells you of any mistake.

title: Assistant
description: Answers short questions and can tell the time.

# A name in _models.yaml.
model: default

systemPrompt: You are a helpful assistant. Answer briefly.

tools:
  # A built-in. It gives the model the tool `current_time`.
  - use: clock
    # Standing instructions, put in front of the system prompt while this tool is loaded.
    aiContextToolPrompt: Call current_time when asked for the date or the time.

limits:
  maxRounds: 5 # a round is one reply of the model, and the tool calls that it asks for
