"""What may be wrong with a project. Each check is a file with a `check` that returns `Found`."""
