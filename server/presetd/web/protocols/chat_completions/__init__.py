"""The OpenAI face: every preset as a model of the Chat Completions protocol."""
