"""What is shown of a run, and its exports."""
