"""The run folder, its corrections and its exports."""
