# Prudviraj, Sravani and Mohan's recurrent pooling network, with the schedule of section 5.2.
encoder:
  model: {backbone: resnet101.a1_in1k, tile_size: 256, embedding_size: null}
  schedule: {epochs: 0}
captioner:
  model:
    neck: recurrent_pooling
    members: [grid, butd, wmsc, amsc]
    region_size: null
    attention: soft
    attention_size: 512
    hidden_size: 512
    word_size: 512
    fusion: none
    dropout: 0.5
  captions_together: 1
  focus: 0
  augment: none
  views: 1
  encoder_learning_rate: 0.0001
  schedule: {epochs: 200, batch_size: 32, learning_rate: 0.0004, weight_decay: 0, decay: plateau, decay_after: 8, stop_after: 20}
