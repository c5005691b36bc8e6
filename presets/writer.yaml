# yaml-language-server: $schema=../schemas/preset.schema.json
#
# Goal. The session keeps one objective, across messages and restarts, until it is achieved. Send:
#
#   /goal start Write a guide to tea in two files, brewing.md and storing.md, with two sentences in each.
#   /goal           shows its status and the tokens used
#   /goal pause     works in the middle of a run too; /goal resume goes on
#
# Only the model can give a goal a budget: "Make it your goal to …, within 20000 tokens."

title: Writer
description: Works on a longer piece of writing, file by file, until it is done.

systemPrompt: |
  You write documents. Call write_file once for each file that the user names, with its whole text.
  Unless the user asks for more, the text is one short paragraph, without headings or lists.

handlers:
  # A handler with settings is a mapping with `type`.
  - type: goal
    # A model that stops in text with the goal still active is sent on, at most this often in a run,
    # and only as long as it calls a tool in between.
    maxContinuations: 5

tools:
  - use: files
    root: ../workspace # relative to this folder, and made if it is missing

limits:
  maxRounds: 20 # counts every round of a run, those after a continuation included
