"""The values that all layers share: a model's messages, and what callers see."""
