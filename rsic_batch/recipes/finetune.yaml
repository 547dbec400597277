# The default with --from: the encoder stays frozen, so the model keeps its gallery and adds yours.
encoder:
  schedule: {epochs: 0}
captioner:
  views: 4
  schedule: {epochs: 6, learning_rate: 0.0003}
