"""The networks: backbone, tail, heads and decoder."""
