# A first look: a backbone a third the cost, and a short training. It suggests no names.

backbone: dinov2-small

train:
  steps: 15
  max_images: 500
