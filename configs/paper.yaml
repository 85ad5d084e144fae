# CDAD-Net as published. docs/method.md says how the paper is read where it is unclear.

backbone: dino-base
exact: true

train:
  warmup_steps: 30
  steps: 500
  learning_rate: 0.00001  # its 0.01 is read as the new networks' rate: it destroys a pretrained block
  head_learning_rate: 0.01
  epoch_steps: 20
  batch_size: 64
  source_share: 0.5
  adapter_rank: 0
  token_share: 0.5
  max_images: 2500
  view_share: 1
  changes: [crop, flip, light, colour]
  centre_domains: true  # or k-means would find the two domains
  whiten: false
  guard: false

losses:
  alignment: 0.1
  alignment_direction: equation
  source_contrast: 1.0
  source_temperature: 0.1  # at 1 it never stops pulling, and new classes collapse
  target_contrast: 1.0
  mining: batch
  profile_over: known
  self_training: 0.0
  inpainting: 1.0
  hinge_margin: 0
  masked_cells: 1
  dbscan_radius: 1.0

cluster:
  method: seeded  # with all labelled images in it, a cluster stays near the source
  estimate: brent
  use_vocabulary: false
