"""Watches a running program and writes what it sees."""
