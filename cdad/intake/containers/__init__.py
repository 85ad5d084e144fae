"""Folders, archives and Parquet shards, each as a list of files."""
