"""Studies: several methods trained alike over seeds and folds, and then compared."""
