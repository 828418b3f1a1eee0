"""Using a saved, released or served model: decoding, predicting, evaluating and merging."""
