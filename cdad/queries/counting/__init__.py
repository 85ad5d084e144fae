"""How many images each category really has, from a spot check of the sorting."""
