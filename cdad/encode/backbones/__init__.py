"""The pretrained networks, each cut into frozen and trainable blocks."""
