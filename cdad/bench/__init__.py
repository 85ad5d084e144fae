"""Benchmarks. Nothing here is needed to sort images."""
