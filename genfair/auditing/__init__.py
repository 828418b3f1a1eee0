"""Audits, comparisons and leaderboards, with their gates, their disclosure control and their views."""
