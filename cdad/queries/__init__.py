"""What is asked of a project, without changing it."""
