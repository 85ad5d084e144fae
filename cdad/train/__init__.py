"""Training the tail on cached tokens."""
