# RSICD alone.
extends: ucm.yaml
held_out: 0.04  # RSICD's `val` is a reported split.
encoder:
  schedule: {epochs: 4, batch_size: 24}
captioner:
  views: 2
  schedule: {epochs: 3, batch_size: 24, learning_rate: 0.0015}
