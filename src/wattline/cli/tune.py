"""Search a command's parameters for the least energy, time, EDP or ED²P.

{NAME} stands for a parameter's value in the command, --env, --build and the other steps.
VALUES is a list of values and ranges: 1,2,4  1..8  0..90+10  8..256*2

examples:
  wattline tune --param n=1..8 --default n=8 -- xz -kfT{n} data.tar
  wattline tune --param a=1..4 --param b=1..4 --cores 4 --split a,b --with './is {b}' -- ./mm {a}
  wattline tune --config examples/tuning/pipeline.toml --report tuning.html
  wattline tune --replay measurements.csv --trials 50 --objective edp
"""

import argparse

from wattline.cli.trials import add_cluster_options, assignments, command_line
from wattline.cli.tuning import add_search_options, search_and_print
from wattline.experiment.parameters import parse_cpus
from wattline.experiment.tuning import read_config, tune


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("space").add_argument
    add("-p", "--param", action="append", metavar="NAME=VALUES", help="a parameter")
    add("--constraint", action="append", metavar="TEST", help="such as 'a * b <= 64'")
    add("--default", action="append", metavar="NAME=VALUE", help="what you use now, to beat")
    add("--build", metavar="CMD", help="run this, unmeasured, whenever it or --env changes")
    add("-c", "--config", metavar="FILE", help="a TOML file; options override it")
    add = parser.add_argument_group("programs that run together").add_argument
    add("--with", action="append", dest="alongside", metavar="CMD", help="part of each trial")
    add("--cores", type=int, metavar="N", help="confine them all to this many CPUs")
    add("--cpus", type=parse_cpus, metavar="LIST", help="which CPUs, such as 0-3,8")
    add("--split", metavar="A,B", help="the CPUs that each gets to itself: parameters or numbers")
    add = parser.add_argument_group("earlier measurements").add_argument
    add("--replay", metavar="TABLE", help="search a CSV table or a Kernel Tuner cache")
    add("--energy-column", metavar="NAME", help="the joules, if not in energy_j")
    add("--ignore", action="append", metavar="COLUMN", help="a column that is no parameter")
    add_search_options(parser)
    add_cluster_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD")


def execute(arguments: argparse.Namespace) -> int:
    saved = read_config(arguments.config) if arguments.config else {}
    as_given = ("build", "alongside", "cores", "cpus", "replay", "energy_column", "ignore")
    given = {name: getattr(arguments, name) for name in as_given} | {
        "command": command_line(arguments.command),
        "params": assignments("--param", arguments.param),
        "default": assignments("--default", arguments.default),
        "constraints": [*saved.get("constraints", ()), *(arguments.constraint or ())],
        "split": arguments.split and arguments.split.split(","),
    }
    return search_and_print(tune, arguments, given, saved)
