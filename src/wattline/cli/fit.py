"""Fit power to performance counters, from one table or from measured recordings.

It chooses a few counters, and reports the error on workloads that the fit had not seen.

examples:
  wattline fit runs.csv --power 'Power (W)' --group workload -o machine.json
  wattline fit runs.tsv --power watts --group workload --per MHz --counters cycles,instructions
  wattline fit *.wattline -o machine.json --report fit.html
"""

import argparse
from contextlib import suppress

from wattline.cli.output import add_json_option, print_result
from wattline.core.files import check_outputs
from wattline.learn.fitting import fit
from wattline.learn.method import DEFAULT_MOST_COUNTERS
from wattline.learn.observations import DEFAULT_FOLDS
from wattline.views.fit import render

_OWN = ("verb", "execute", "data", "json", "report")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="FILE", nargs="+", help="a table, or recordings made with --counters")
    add("--power", metavar="COL", help="the column of power or energy; for recordings, a domain")
    add("--group", metavar="COL", help="the column of workloads (default: one so named, or blocks)")
    add("--per", metavar="COL", help="make a formula for each value of this column")
    add("--counters", default=(), metavar="A,B", help="choose only among these; * is a wildcard")
    add("-o", "--output", metavar="MODEL", help="keep the model in this file")
    add("--report", metavar="PAGE", help="write a page that plots measured against modelled")
    add("--frequency", metavar="COL", help="the CPU's frequency, or none (default: by its name)")
    add("--voltage", metavar="COL", help="the CPU's voltage, or none (default: by its name)")
    add(
        "--interval",
        type=_seconds_or_column,
        metavar="S|COL",
        help="the counters are counts over this many seconds, and not rates",
    )
    add("--preset", metavar="NAME", help="epro-mp: that paper's five terms, with no choosing")
    add("--linear", action="store_true", help="only straight lines: joules for each event")
    add("--max-counters", type=int, default=DEFAULT_MOST_COUNTERS, metavar="N", help="%(default)s")
    add(
        "--folds", type=int, default=DEFAULT_FOLDS, metavar="N", help="folds or blocks; %(default)s"
    )
    add("--cpu", metavar="NAME", help="the table's CPU as `doctor` names it, to warn on any other")
    add_json_option(parser)


def _seconds_or_column(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def execute(arguments: argparse.Namespace) -> int:
    check_outputs([arguments.output, arguments.report], arguments.data)
    result = fit(arguments.data, **{k: v for k, v in vars(arguments).items() if k not in _OWN})
    if arguments.report:
        from wattline.views.fit_report import fit_report

        fit_report(result, arguments.report)
    print_result(arguments, result, render)
    return 0
