"""Settings: the recipe and the audit's flags, validated."""
