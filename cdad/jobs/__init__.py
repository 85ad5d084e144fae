"""Runs started from the page: kept on disk, queued, and done by a worker process."""
