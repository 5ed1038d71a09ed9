"""Marks made inside the measured program. Standard library only."""
