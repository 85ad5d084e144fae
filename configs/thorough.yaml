# Always trains, for longer and on more images and views. It is the default on a GPU.

train:
  steps: 300
  learning_rate: 0.003  # these two also replace a run's own, when it is trained again
  adapter_rank: 16
  max_images: 2500
  view_share: 2
  max_views: 1500
