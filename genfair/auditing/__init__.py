"""Audits and comparisons: scores by group, verdicts, gates, disclosure control, and their views."""
