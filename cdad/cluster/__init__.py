"""From embeddings to categories."""
