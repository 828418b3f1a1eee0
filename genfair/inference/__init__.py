"""Using a saved or released model: decoding, predicting, evaluating and merging."""
