"""The commands that make tables: `prepare` and `label`."""
