"""Why one image is where it is."""
