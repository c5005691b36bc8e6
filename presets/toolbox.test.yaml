# yaml-language-server: $schema=../schemas/test.schema.json
#
# Watch lazy mode with no model: presetd test toolbox -v

- name: lists, activates and calls a tool in one run
  messages: ["How many days are there from 1 March to 24 December 2030?"]
  replies:
    - {call: tool_registry, arguments: {action: list}}
    - {call: tool_registry, arguments: {action: activate, names: [days_between]}}
    - {call: days_between, arguments: {start: "2030-03-01", end: "2030-12-24"}}
    - {text: There are 298 days.}
  expect:
    calls: [tool_registry, days_between]
    neverCalls: [write_file]
    contains: ["298"]

- name: a preloaded tool needs no activating
  messages: [Write in the file notes.md that the milk is out.]
  variables: {name: the kitchen team}
  results: {write_file: Wrote notes.md.} # a `write` tool never really runs in a test
  replies:
    - {call: write_file, arguments: {path: notes.md, content: The milk is out.}}
    - {text: Noted in notes.md.}
  expect:
    calls: [write_file]
