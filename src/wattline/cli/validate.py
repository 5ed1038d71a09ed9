"""Predict C functions, run them, and show the error. This compiles and runs the code.

The pairs are kept in the machine file. From three kernels on, they give a correction,
measured = k x predicted + c, which `predict` applies if it helps on kernels held out.

examples:
  wattline validate multiply.c --function plain --function tiled --set n=500 --cflags=-O2
  wattline validate sort.c --function heap_sort --sweep n=1e5,1e6 --run '{n}'
  wattline validate --replay pairs.csv
"""

import argparse
import math
from typing import Any

from wattline.cli.output import add_json_option, add_meter_option, print_result
from wattline.cli.source import add_set_option, add_source_options, asker, settings, source_keywords
from wattline.core.errors import WattlineError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="the C files of a program")
    add("--function", action="append", metavar="F", help="what to predict and time (main)")
    add_set_option(parser)
    add("--sweep", action="append", metavar="NAME=VALUES", help="sizes, such as n=64..4096*2")
    add(
        "--run",
        nargs="?",
        const="",
        metavar="ARGS",
        help="time it in the program's own main, given ARGS such as '{n}', and not on random data",
    )
    add("--machine", metavar="FILE", help="a machine file of this computer")
    add("--method", dest="model", metavar="M", help="bottleneck, or additive (PSim's)")
    add("--probe", action="store_true", help="let the prediction time small runs")
    add("--no-keep", action="store_true", help="leave the machine file as it is")
    add("--forget", action="store_true", help="remove its pairs and corrections")
    add("--replay", metavar="TABLE", help="fit a table of kernel, predicted and measured")
    add("--correction", type=_k_and_c, metavar="K,C", help="apply this to the replayed table")
    add_meter_option(parser)
    add_json_option(parser)
    add_source_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from wattline.predictors.cost.validate import forget_validation, replay_validation
    from wattline.views.validation import render_forgotten, render_replay, render_validation

    if sum(map(bool, (arguments.files, arguments.replay, arguments.forget))) != 1:
        raise WattlineError("give either C files, or --replay TABLE, or --forget")
    if arguments.correction and not arguments.replay:
        raise WattlineError("--correction goes with --replay")
    if arguments.forget:
        forgotten = {"path": forget_validation(arguments.machine)}
        print_result(arguments, forgotten, render_forgotten)
    elif arguments.replay:
        replayed = replay_validation(arguments.replay, arguments.correction)
        print_result(arguments, replayed, render_replay)
    else:
        print_result(arguments, _validated(arguments), render_validation)
    return 0


def _validated(arguments: argparse.Namespace) -> dict[str, Any]:
    from wattline.cli.trials import assignments
    from wattline.predictors.cost.validate import validate

    return validate(
        arguments.files,
        arguments.function,
        settings(arguments),
        machine=arguments.machine,
        model=arguments.model,
        probe=arguments.probe,
        sweep=assignments("--sweep", arguments.sweep) if arguments.sweep else False,
        run=arguments.run,
        meters=arguments.meter,
        keep=not arguments.no_keep,
        **asker(),
        **source_keywords(arguments),
    )


def _k_and_c(text: str) -> tuple[float, float]:
    try:
        k, c = map(float, text.split(","))
    except ValueError:
        k = c = math.nan
    if not (0 < k < 1e100 and abs(c) < 1e100):
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers, as in 1.5,-30")
    return k, c
