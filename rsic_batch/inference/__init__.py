"""A model folder, and the engine that turns tiles into captions with it."""
