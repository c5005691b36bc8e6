# yaml-language-server: $schema=../schemas/preset.schema.json
#
# Finish Check. An answer is a draft until it passes. One that fails goes back to the model, unseen,
# with the reason. Send:
#
#   Write the minutes: we launch on Friday, and the price stays at 20 euros.

title: Minutes
description: Saves what a meeting decided as a file, and checks that it did before it answers.

systemPrompt: |
  You take minutes. Call write_file with the path "minutes.md" and the decisions as the content.
  Then tell the user that they are in minutes.md.

handlers:
  - type: finish_check
    # Checked first, from the run's own record: saying "I saved it" is not enough.
    requireTools: [write_file]
    # Then a judge reads the request, the tool calls and the draft. Without `criteria`, this preset
    # would ask no judge. `model: NAME` picks one from _models.yaml; the default is the preset's model.
    criteria: The file holds every decision in the request and invents none. The answer names the file.
    # When this many drafts have failed, the run ends `check_failed`, with the last draft and a note.
    maxAttempts: 3

tools:
  - use: files
    root: ../workspace # relative to this folder, and made if it is missing
    aiContextToolPrompt: Write Markdown, with a bullet for each decision.

limits:
  maxRounds: 10
