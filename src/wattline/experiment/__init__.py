"""Repeated trials, and what is decided from them: comparisons, gates and searches."""
