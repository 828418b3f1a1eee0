"""Tables of examples and predictions, their groups and splits, and the public data sets."""
