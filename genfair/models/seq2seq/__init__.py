"""The encoder-decoder family: BART, T5 and their kin."""
