"""A file with no name, which vanishes with its last descriptor."""

import os


def anonymous_fd() -> int:
    if hasattr(os, "memfd_create"):  # conda's and other portable Pythons lack it
        return os.memfd_create("wattline")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
