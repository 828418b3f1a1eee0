"""The decoder-only family: LLaMA and its kin."""
