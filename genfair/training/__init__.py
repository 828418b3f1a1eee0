"""Losses, objectives, candidates, the loop and its checkpoints. It knows no model family and no group."""
