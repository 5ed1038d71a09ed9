"""Turns a recording's raw observations into a profile."""
