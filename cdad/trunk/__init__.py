"""Running the frozen trunk once per image, and keeping its tokens."""
