"""Each edit is a function from one sorting to the next."""
