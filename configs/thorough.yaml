# Trains on more images and views. It is the default on a GPU.

train:
  steps: auto  # these three also replace a run's own, when it is trained again
  learning_rate: 0.005
  adapter_rank: 16
  max_images: 2500
  view_share: 2
  max_views: 1500
