"""OpenAI's Chat Completions protocol, in which every preset is a model."""
