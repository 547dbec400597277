# The model in the package: `rsic train GROUND --recipe starter`.
max_gsd_m: 30
unfamiliar_share: 0  # Real scenes lie further from the gallery than any held-out tile.
encoder:
  model: {backbone: tf_efficientnet_b0.ns_jft_in1k}
  teacher: google/siglip-base-patch16-224
  losses: {supcon: 0.1, classes: 0.1, words: 0}
  augment: ground
  seasons: 0.2
  drop_path: 0.1
  outliers: 0.04
  outlier_kinds: [cloud, noise, false_colour, radar, elevation]
  schedule: {epochs: 14, batch_size: 32, learning_rate: 0.0007, weight_decay: 0.05}
captioner:
  model: {neck: grid, region_size: 128, dropout: 0.3}
  focus: 0
  augment: ground
  schedule: {epochs: 6, batch_size: 32, learning_rate: 0.002}
selection: {lag: 2.0, margin: 1.5}
