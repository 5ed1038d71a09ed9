"""Meters on a separate collection computer: its server, and the measured machine's side."""
