"""What every package may use: errors, safe writes, places, progress and text."""
