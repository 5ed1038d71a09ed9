"""Ways to present a profile."""
