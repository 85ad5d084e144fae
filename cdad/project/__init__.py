"""A project's folder: its database, its arrays and the log of what people said."""
