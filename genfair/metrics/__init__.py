"""Texts to numbers by row: the built-in metrics, the CheXpert labelers, and a user's own functions."""
