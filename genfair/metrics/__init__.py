"""Text to per-example numbers: ROUGE, the CheXpert labelers and BERTScore."""
