"""Search gcc's or clang's flags for the cheapest program, and print those to keep.

{flags} stands for them in the build command or in --env. A flag needs the equals sign, as in
--flag=-fwrapv and --default=-O3.

examples:
  wattline flags --build 'cc {flags} solver.c -o solver' -- ./solver input.txt
  wattline flags --build 'make -B CFLAGS={flags}' --flag=-march=native --same-output -- ./solver
"""

import argparse

from wattline.cli.tuning import add_search_options, command_line, search_and_print
from wattline.core.errors import WattlineError
from wattline.experiment.tuning import tune_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("builds").add_argument
    add("--build", required=True, metavar="CMD", help="builds the program with {flags}")
    add("--binary", metavar="FILE", help="what it makes, if no -o or the command tells")
    add("--compiler", metavar="CC", help="if the build command does not name it")
    add("--default", metavar="FLAGS", help="what you use now, to beat (-O2)")
    add("--flag", action="append", default=[], help="one more to try; 'A|B' tries either")
    add("--only", action="store_true", help="try only those of --flag, added to the default")
    add_search_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD")


def execute(arguments: argparse.Namespace) -> int:
    if not (run := command_line(arguments.command)):
        raise WattlineError("give the command that runs the program, after --")
    given = {name: getattr(arguments, name) for name in ("build", "binary", "compiler", "default")}
    groups = [flag.split("|") for flag in arguments.flag]
    given |= {"run": run, "flags": groups, "usual": not arguments.only}
    return search_and_print(tune_flags, arguments, given, {})
