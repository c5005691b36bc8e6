# yaml-language-server: $schema=../schemas/preset.schema.json
#
# Lazy mode. With `tool_registry` in the list, the model is not sent the other tools. It gets the few
# that fit the message, and can find and activate others in the same run, so a request stays small. Send:
#
#   How many days are there from 2030-03-01 to 2030-12-24?

title: Toolbox
description: Works with numbers, dates, text and notes, loading its tools as it needs them.

systemPrompt: |
  You help {{ name }} with numbers, dates, text and notes. Today is {{ date }}.
  Work things out with a tool, never in your head.

# `{{ date }}` and `{{ user }}` are always there. Declare any other, here with a default that a
# request's `variables` can replace.
variables:
  name: the user

tools:
  - use: tool_registry
    preload: 3 # the three tools that best fit each message are active from the start

  - use: clock
    alwaysLoaded: true # sent without being activated

  # list_files, read_file, search_files and write_file, confined to `root`.
  # Paths are relative to this folder.
  - use: files
    root: ../workspace
    aiContextToolPrompt: Write notes as Markdown. # sent only once one of these four is active

  # A Python function is a tool: its type hints give the parameters and its docstring the description.
  # `effect: read` says that it changes nothing, so calls may run side by side.
  - &function {type: python, effect: read, function: "toolbox/sums.py:add_up"}
  # `<<` takes over the keys of the entry marked `&function`.
  - {<<: *function, function: "toolbox/sums.py:summarize_numbers"}
  - {<<: *function, function: "toolbox/sums.py:percent_change"}
  - {<<: *function, function: "toolbox/sums.py:loan_payment"}
  - {<<: *function, function: "toolbox/sums.py:convert_length"}
  - {<<: *function, function: "toolbox/dates.py:days_between"}
  - {<<: *function, function: "toolbox/dates.py:add_days"}
  - {<<: *function, function: "toolbox/dates.py:describe_date"}
  - {<<: *function, function: "toolbox/texts.py:count_words"}
  - {<<: *function, function: "toolbox/texts.py:sort_lines"}
  - {<<: *function, function: "toolbox/texts.py:compare_texts"}
  - {<<: *function, function: "toolbox/texts.py:sha256"}
