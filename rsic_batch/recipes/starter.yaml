# The model in the package. Its card gives the command, which starts from the first release's encoder.
max_gsd_m: 30
unfamiliar_share: 0  # Real scenes lie further from the gallery than any held-out tile.
class_names: {buildings: buildings}  # That release renamed it.
encoder:
  losses: {supcon: 0.1, classes: 0.1, words: 0}
  augment: ground
  seasons: 0.15
  frozen_share: 0.4
  outliers: 0.04
  outlier_kinds: [cloud, noise, false_colour, radar, elevation]
  schedule: {epochs: 4, batch_size: 32, learning_rate: 0.0008, weight_decay: 0.05}
captioner:
  model: {neck: grid, region_size: 128, dropout: 0.3}
  focus: 0
  augment: ground
  views: 1
  schedule: {epochs: 8, batch_size: 32, learning_rate: 0.002}
text: {teacher: google/siglip-base-patch16-224}
selection: {lag: 1.0, margin: 0.7}
card: |
  ## Data and terms

  The captions and tags are model-labelled, and were written for this project. The gallery holds them, with an embedding of each
  image and no pixels. The 52 sources of the images include national mapping agencies, NAIP, OpenAerialMap, Sentinel-2, Planet,
  EuroSAT, RESISC45, UC Merced (Yang and Newsam) and RSICD (Lu et al.). Those from ČÚZK, OpenAerialMap's Banepa survey and Ventura's
  urban tree data are under CC BY 4.0. **Most state no licence, and some are Google or Bing imagery.** Sources known to be
  non-commercial or for research only were used for validation and testing, and not trained on.
  The encoder was first trained on UCM-captions (Qu et al.; Li et al.) and RSICD, whose captions state no licence either.
  Decide for yourself whether these terms suit your use. EfficientNet-B0, T5-small and SigLIP are under Apache 2.0.
