"""A run's embeddings as the model's views, and the ways of sorting them that the settings offer."""
