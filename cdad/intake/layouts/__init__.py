"""Where the labels of a source come from."""
