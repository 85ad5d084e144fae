"""From pictures to embeddings: the backbones, their passes and the cache of tokens."""
