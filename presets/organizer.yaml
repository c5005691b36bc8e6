# yaml-language-server: $schema=../schemas/preset.schema.json
#
# Agent Mode. While it is on, every reply must call a tool, so the model can't stop at "I will now…".
# Put a few notes in ../workspace, then send:
#
#   /agent on
#   List the files, read each one, then write index.md with a line about each.

title: Organizer
description: Reads through a folder of notes and sorts them out, step by step.

# The model can turn the mode on and off by itself. Say when it should.
systemPrompt: |
  You keep the notes in the folder "." in order. You know what a note says only after read_file.
  For a job of several steps, call start_agent_mode first.
  When the job is done, call stop_agent_mode and say what you changed.

handlers:
  # It has no settings. A reply of text alone gets a hidden reminder. After two of those in a row,
  # a third such reply turns the mode off.
  - agent_mode

tools:
  - use: files
    root: ../workspace # relative to this folder, and made if it is missing
    # The model doesn't see fixed arguments. Left to a small one, these make it read a note line by line.
    fixed: {start_line: 1, start_column: 1}

limits:
  maxRounds: 15 # what stops a model that never calls stop_agent_mode
