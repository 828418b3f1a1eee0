"""Simulations whose truth is known, on which the statistics are calibrated."""
