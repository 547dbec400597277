# The model in the package: `rsic train UCM RSICD --recipe starter`.
# The datasets' captions state no licence, so a first decoder writes the gallery's.
writer: {epochs: 14, batch_size: 64, learning_rate: 0.003}
held_out: 0.04  # RSICD's `val` is a reported split.
unfamiliar_share: 0  # Real scenes lie further from the gallery than any held-out chip.
encoder:
  augment: scenes
  schedule: {epochs: 30, batch_size: 128, learning_rate: 0.0012}
captioner:
  model: {dropout: 0.2}
  augment: scenes
  schedule: {epochs: 3, batch_size: 24, learning_rate: 0.001}
selection: {lag: 1.0, margin: 1.5}  # As good on validation as the default, in fewer steps.
class_names:
  # UCM
  agricultural: farmland
  airplane: airport
  baseballdiamond: baseball field
  buildings: large buildings
  chaparral: scrub
  denseresidential: dense residential
  golfcourse: golf course
  mediumresidential: medium residential
  mobilehomepark: mobile home park
  parkinglot: parking lot
  sparseresidential: sparse residential
  storagetanks: storage tanks
  tenniscourt: tennis court
  # RSICD
  Airport: airport
  BareLand: bare land
  BaseballField: baseball field
  Beach: beach
  Bridge: bridge
  Center: large buildings
  Church: church
  Commercial: commercial
  DenseResidential: dense residential
  Desert: desert
  Farmland: farmland
  Forest: forest
  Industrial: industrial
  Meadow: meadow
  MediumResidential: medium residential
  Mountain: mountain
  Park: park
  Parking: parking lot
  Playground: sports field
  playfields: sports field
  Pond: pond
  Port: harbor
  RailwayStation: railway station
  Resort: resort
  River: river
  School: school
  SparseResidential: sparse residential
  Square: square
  Stadium: stadium
  StorageTanks: storage tanks
  Viaduct: overpass
card: |
  ## Data and terms

  - UCM-captions: UC Merced imagery (Yang and Newsam; USGS, public domain), with captions by Qu et al. as corrected by Li et al.
  - RSICD (Lu et al.), with its original captions. Its imagery comes from Google Earth and other map services.

  Neither set of captions states a licence, nor do RSICD's images, and their authors ask to be cited. The model holds no image
  and no caption file. The datasets' captions are formulaic, so many that the model writes match theirs word for word.
  Decide for yourself whether these terms suit your use. EfficientNet-B0 and T5-small are under Apache 2.0.
