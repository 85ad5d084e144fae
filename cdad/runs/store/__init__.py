"""A run's folder, and the sorting and tables that it holds."""
