# Trains three blocks on real augmented views. It takes minutes on a CPU, and is the default on a GPU.

exact: true

train:
  steps: 90
  epoch_steps: 30
  batch_size: 48
  source_share: 0.25
  learning_rate: 0.001
  tail_blocks: 3
  adapter_rank: 16
  max_images: 1500
  view_share: 3
  token_share: 0.3
