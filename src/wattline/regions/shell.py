"""Marks made by a command of their own, on behalf of the shell that runs it."""

import os
import time
import zlib

from wattline.regions.protocol import (
    BEGIN,
    END,
    FAMILY,
    MARKS_SUFFIX,
    NAMES_SUFFIX,
    NUMBER_SHIFT,
    RECORD,
)
from wattline.regions.sink import append, name_entry


def mark_for_shell(folder: str, name: str, *, ends: bool) -> None:
    # A shell may turn into its last command, instead of starting it.
    was_shell = os.path.exists(f"{folder}/0-{os.getpid()}{NAMES_SUFFIX}")
    shell = os.getpid() if was_shell else os.getppid()
    # Every call from one shell joins one writer, so numbers come from the name itself.
    number = zlib.crc32(os.fsencode(name)) >> NUMBER_SHIFT
    append(f"{folder}/0-{shell}{NAMES_SUFFIX}", name_entry(number, name))
    # Our own start-up is no part of the region.
    when = time.monotonic_ns() - (time.thread_time_ns() if ends and not was_shell else 0)
    code = number << NUMBER_SHIFT | BEGIN | FAMILY | END * ends
    append(f"{folder}/0-{shell}.0{MARKS_SUFFIX}", RECORD.pack(when, shell, code))
