"""A run's stages, from its recipe to its audit."""
