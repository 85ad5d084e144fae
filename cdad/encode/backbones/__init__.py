"""The pretrained networks, each cut into a frozen trunk and a tail."""
