# The one setting for the paper's twelve PACS pairs. It was tuned on photo to cartoon, photo to
# sketch, cartoon to sketch and sketch to art.

backbone: dino-base
exact: true  # so that every method gets the same features

train:
  steps: 100
  epoch_steps: 100
  max_images: 1500
  view_share: 0.8
  changes: [crop, warp, flip, light, colour, lines]

losses:
  temperature: 0.5
  target_contrast: 3
  self_training: 0  # DINO's first sorting of sketches is too often wrong to learn from
  inpainting: 0
  alignment: 0
