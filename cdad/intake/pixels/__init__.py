"""From the bytes of a file to the picture that a viewer shows."""
