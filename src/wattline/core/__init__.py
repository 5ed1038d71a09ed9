"""Types, units, errors and the file format."""
