"""Print a recording's totals and tables.

examples:
  wattline show job.wattline
  wattline show job.wattline --by line --intensity 380 --price 0.30
"""

import argparse
import sys

from wattline.api import load
from wattline.cli.output import add_view_options, print_profile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a recording")
    add_view_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    print_profile(load(arguments.file), arguments, sys.stdout)
    return 0
