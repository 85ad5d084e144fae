# A first look: a backbone a third the cost, and a short training. It suggests no names.

backbone: dinov2-small

train:
  warmup_steps: 5
  steps: 30
  max_images: 1000
