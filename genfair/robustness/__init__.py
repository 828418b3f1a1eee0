"""Stress tests: whether outputs change when only the stated sex, the wording or the scanner does."""
