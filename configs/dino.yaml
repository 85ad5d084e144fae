# cdad's own method on the paper's backbone, as in the table of PACS in docs/experiments.md. It was
# tuned on photo to cartoon, photo to sketch, cartoon to sketch and sketch to art.

backbone: dino-base
exact: true  # so that every method gets the same features

train:
  steps: 100
  epoch_steps: 25
  max_images: 1500
  changes: [background, crop, warp, flip, light, hue, lines]

losses:  # DINO's first sorting is often wrong, so it learns less from that, and more from neighbours
  temperature: 0.5
  target_contrast: 3
  self_training: 1

cluster:
  all_present: true  # as the paper assumes
