# UCM-captions alone.
encoder:
  early_size: 160
  schedule: {epochs: 16}
captioner:
  views: 4
  schedule: {epochs: 8}
