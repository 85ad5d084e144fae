"""What changes a run. The page and `cdad.Run` both go through these."""
