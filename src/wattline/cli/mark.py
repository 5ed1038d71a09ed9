"""Mark a region from a shell script. Does nothing unless wattline is recording.

The region is charged for the shell that runs this command, with everything that the shell starts.

example:
  wattline mark begin compile; make; wattline mark end compile
"""

import argparse
import os

from wattline.core.errors import WattlineError
from wattline.regions import protocol
from wattline.regions.shell import mark_for_shell
from wattline.regions.sink import set_paused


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
        mark_for_shell(folder, arguments.name, ends=arguments.action == "end")
    return 0
