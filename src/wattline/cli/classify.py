"""Place a program among the workloads by its counters, and give its power relative to the nearest.

The workloads' signatures come from `wattline calibrate`, or are made on first use.

example:
  wattline run --counters -o job.wattline -- ./solver
  wattline classify job.wattline
"""

import argparse
from functools import partial

from wattline.cli.output import add_json_option, add_top_option, print_result, tell
from wattline.learn.classify import KINDS, classify
from wattline.views.classification import render


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a recording made with --counters")
    add("--by", choices=KINDS, metavar="KIND", help=f"also place each {', '.join(KINDS)}")
    add_top_option(parser)
    add("--against", metavar="FILE", help="another machine's signatures")
    add("--refresh", action="store_true", help="run the workloads again first")
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    found = classify(
        arguments.file,
        by=arguments.by,
        against=arguments.against,
        refresh=arguments.refresh,
        progress=tell,
    )
    print_result(arguments, found, partial(render, by=arguments.by, top=arguments.top))
    return 0
