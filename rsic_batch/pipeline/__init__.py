"""The plan, the stages as plain callables, and the in-process runner."""
