# Barata's best model on RSICD, with the schedule of section IV-C.
encoder:
  model: {backbone: tf_efficientnetv2_m.in21k, embedding_size: null}
  losses: {supcon: 1, classes: 0, words: 0}
  augment: paper
  views: 2
  frozen_share: 0
  outliers: 0
  schedule: {epochs: 100, batch_size: 64, learning_rate: 0.0001, weight_decay: 0, decay: plateau, stop_after: 5}
captioner:
  model:
    neck: pyramid
    region_size: null
    attention: dual
    attention_size: 512
    hidden_size: 512
    word_size: 512
    language_model: google/pegasus-xsum
    fusion: cold
    dropout: 0.5
    prompt: nearest
    max_prompt_tokens: 160
  captions_together: 1
  focus: 0
  augment: none
  views: 1
  schedule: {epochs: 100, batch_size: 32, learning_rate: 0.0001, weight_decay: 0, decay: plateau, decay_after: 2, stop_after: 6}
