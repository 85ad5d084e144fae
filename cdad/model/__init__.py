"""From embeddings and labels to probabilities. It knows nothing of images, runs or torch."""
