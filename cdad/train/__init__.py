"""Training the backbone's last blocks on cached tokens."""
