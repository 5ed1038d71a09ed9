"""Print the folder of the mark clients: wattline.h, wattline.f90 and wattline/Wattline.java.

examples:
  cc -I"$(wattline include)" solver.c
  javac -sourcepath "$(wattline include)" -d . Solver.java
"""

import argparse

from wattline.api import include_path
from wattline.cli.output import add_json_option, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.json:
        print_json({"path": include_path()})
    else:
        print(include_path())
    return 0
