"""A form's edits, which keep the rest of the file's text."""
