"""The ranks of a launch, and the backends that train a model on them."""
