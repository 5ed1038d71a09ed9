"""Run a command at several counts of nodes, ranks or threads, and tell which is best.

{n} stands for the count in the command, --env, --sbatch and the other steps.
COUNTS is a list of counts and ranges: 1,2,4  1..8  2..64*2

examples:
  wattline scale --counts 1,2,4 --env OMP_NUM_THREADS={n} -- ./solver
  wattline scale --counts 1..16*2 --predict 32,64 -- srun -N {n} wattline run -- ./solver
  wattline scale --replay measurements.csv --report scaling.html
"""

import argparse

from wattline.cli.output import add_json_option, print_result
from wattline.cli.trials import (
    add_cluster_options,
    add_trial_options,
    assignments,
    command_line,
    trial_options,
)
from wattline.core.files import check_outputs
from wattline.experiment.scaling.api import DEFAULT_RUNS, scale
from wattline.views.scaling import render


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--counts", metavar="COUNTS", help="those to run")
    add("-r", "--runs", type=int, default=DEFAULT_RUNS, metavar="N", help="of each (%(default)s)")
    add("--predict", metavar="COUNTS", help="untried counts to predict (twice the largest)")
    add("--env", action="append", metavar="NAME=VALUE", help="for every step")
    add("--report", metavar="PAGE", help="write an HTML page with the curves")
    add_json_option(parser)
    add = parser.add_argument_group("earlier measurements").add_argument
    add("--replay", nargs="+", metavar="FILE", help="a CSV table, a trial log, or recordings")
    add("--energy-column", metavar="NAME", help="the joules, if not in energy_j")
    add("--ignore", action="append", metavar="COLUMN", help="a column that is no setting")
    add_trial_options(parser)
    add_cluster_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD")


def execute(arguments: argparse.Namespace) -> int:
    check_outputs([arguments.report], [*(arguments.replay or ()), arguments.log])
    as_given = ("counts", "runs", "predict", "prepare", "cleanup", "replay", "energy_column")
    with trial_options(arguments) as options:
        scaling = scale(
            command_line(arguments.command),
            env=assignments("--env", arguments.env),
            ignore=arguments.ignore or (),
            **{name: getattr(arguments, name) for name in as_given},
            **options._asdict(),
        )
    try:
        if arguments.report:
            from wattline.views.scaling_report import scaling_report

            scaling_report(scaling, arguments.report)
    finally:  # a full disk must not lose the other copy
        print_result(arguments, scaling, render)
    return 0
