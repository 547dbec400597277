# A candidate for the next starter, for a GPU. It has run only on a few images, and has no scores.
#   rsic train GROUND RSICD UCM -o tutored --recipe benchmarks/recipes/tutored.yaml
extends: starter
untagged: pictures
encoder:
  model: {backbone: efficientnet_lite0.ra_in1k}  # With no SiLU, a CPU runs it 1.4x as fast as B0.
  teacher: google/siglip-base-patch16-224
  tutor: {epochs: 8, batch_size: 64, learning_rate: 0.001, weight_decay: 0.05}
  frozen_share: 0
  drop_path: 0.1
  outliers: 0.05
  outlier_kinds: [cloud, cloud, noise, false_colour, false_colour, radar, elevation]
  schedule: {epochs: 60, batch_size: 96, learning_rate: 0.002}
captioner:
  model: {prompt: tags}
text: {images: 7000}
