"""The steps that `audit` and `compare` share."""
