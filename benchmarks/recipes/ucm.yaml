# UCM-captions alone. ConvNeXt beat EfficientNet-B0 on the val split, at a quarter of its speed.
encoder:
  model: {backbone: convnext_tiny.fb_in22k}
  early_size: 160
  frozen_share: 0.5
  schedule: {epochs: 6, batch_size: 16, learning_rate: 0.0003}
captioner:
  augment: scenes
  views: 3
  schedule: {epochs: 6}
