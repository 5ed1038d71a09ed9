"""Call stacks of CPython, read from outside the process."""
