# A first look: a backbone a third the cost, and no training. It suggests no names.

backbone: dinov2-small

train:
  steps: 0
  max_images: 500
