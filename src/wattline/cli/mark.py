"""Mark a region from a shell script. Does nothing unless wattline is recording.

The region is charged for the shell that runs this command, with everything that the shell starts.

example:
  wattline mark begin compile; make; wattline mark end compile
"""

import argparse
import os
import time
import zlib

from wattline.core.errors import WattlineError
from wattline.regions import protocol
from wattline.regions.sink import append, name_entry, set_paused


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["begin", "end", "pause", "resume"])
    parser.add_argument("name", nargs="?", help="the region's name, for begin and end")


def execute(arguments: argparse.Namespace) -> int:
    if (arguments.name is None) == (arguments.action in ("begin", "end")):
        raise WattlineError("begin and end take a name; pause and resume take none")
    folder = os.environ.get(protocol.VARIABLE)
    if folder and arguments.name is None:
        set_paused(folder, arguments.action == "pause")
    elif folder:
        # Every call from one shell joins one writer, so numbers come from the name itself.
        shell = os.getppid()
        number = zlib.crc32(os.fsencode(arguments.name)) >> protocol.NUMBER_SHIFT
        flags = protocol.BEGIN | protocol.FAMILY | protocol.END * (arguments.action == "end")
        code = number << protocol.NUMBER_SHIFT | flags
        append(f"{folder}/0-{shell}{protocol.NAMES_SUFFIX}", name_entry(number, arguments.name))
        record = protocol.RECORD.pack(time.monotonic_ns(), shell, code)
        append(f"{folder}/0-{shell}.0{protocol.MARKS_SUFFIX}", record)
    return 0
