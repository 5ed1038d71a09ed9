"""Predict time and energy from C source, a cflow file or a Cortex-M ELF.

Several --function, --against or --machine options are ranked. Source runs only with --learn or
--probe; firmware runs in an emulator.

examples:
  wattline predict examples/predict/multiply.c --function plain --set n=1000 --cflags=-O2
  wattline predict multiply.c --function plain --function tiled --set n=1000 --report both.html
  wattline predict multiply.cflow --machine pentium4.cmodel --by operation
  wattline predict firmware.elf --board stm32f407 --by line
"""

import argparse
import sys
from typing import Any

from wattline.cli.firmware import add_firmware_options, firmware_keywords
from wattline.cli.output import add_view_options, print_json, print_profile, terminal_width
from wattline.cli.source import (
    add_set_option,
    add_source_options,
    asker,
    settings,
    source_keywords,
)
from wattline.core.errors import WattlineError
from wattline.core.files import check_outputs
from wattline.core.kinds import PREDICTED_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="the C files of a program, a .cflow, or an ELF")
    add("--function", action="append", metavar="F", help="what to predict (main)")
    add_set_option(parser)
    add("--against", action="append", metavar="FILE", help="another version of the first file")
    add("-o", "--output", metavar="FILE", help="save it for show, report, export and compare")
    add("--report", metavar="PAGE", help="write an HTML page")
    add_view_options(parser, ("function", "line", *PREDICTED_KINDS))
    add_source_options(parser)
    add = parser.add_argument_group("pricing source").add_argument
    add("--machine", action="append", metavar="FILE", help="a machine file, cmodel, HMCL, or here")
    add("--method", dest="model", metavar="M", help="bottleneck, or additive (PSim's)")
    add("--probe", action="store_true", help="also time small runs of the code")
    add("--sweep", action="append", metavar="NAME=VALUES", help="sizes, such as n=64..4096*2")
    add("--cflow", metavar="FILE", help="write the control flow as PSim's `proc cflow`")
    add_firmware_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from wattline.predictors.api import rank_predictions
    from wattline.predictors.inputs import input_kind

    first, *rest = arguments.files
    versions = [[file, *rest] for file in (first, *(arguments.against or ()))]
    functions, machines = arguments.function or [None], arguments.machine or []
    given = (*arguments.files, *(arguments.against or ()), *machines)
    check_outputs(
        (arguments.output, arguments.report, arguments.cflow),
        (*given, arguments.counts, arguments.compile_commands),
    )
    if arguments.output and (len(versions) > 1 or len(functions) > 1 or _are_several(machines)):
        raise WattlineError("-o saves one prediction: make one at a time")
    options = _options(arguments, input_kind(first) == "firmware")
    ranking = rank_predictions(versions, functions, machines, settings(arguments), **options)
    if arguments.output:
        ranking.best.save(arguments.output)
    if arguments.report:
        from wattline.views.report.predictions import ranking_report

        ranking_report(ranking, arguments.report)
    if len(ranking.profiles) == 1:
        print_profile(ranking.best, arguments, sys.stdout)
    elif arguments.json:
        print_json(
            ranking.to_dict(arguments.by, intensity=arguments.intensity, price=arguments.price)
        )
    else:
        from wattline.views.ranking import render_ranking

        print(render_ranking(ranking, terminal_width(sys.stdout)))
        for profile in ranking.profiles if arguments.by else ():
            print()
            print_profile(profile, arguments, sys.stdout)
    return 0


def _options(arguments: argparse.Namespace, is_firmware: bool) -> dict[str, Any]:
    from wattline.cli.trials import assignments

    for_source = source_keywords(arguments) | {
        name: value for name in ("model", "probe", "cflow") if (value := getattr(arguments, name))
    }
    if arguments.sweep:
        for_source["sweep"] = assignments("--sweep", arguments.sweep)
    for_firmware = firmware_keywords(arguments)
    if is_firmware:
        if for_source:
            raise WattlineError(f"{arguments.files[0]} is firmware, and takes no options of source")
        return for_firmware
    if any(for_firmware.values()):
        raise WattlineError(f"{arguments.files[0]} is no ELF, and takes no options of firmware")
    is_kept = bool(arguments.output or arguments.report or arguments.by == "size")
    return {"sweep": is_kept, **asker(), **for_source}


def _are_several(machines: list[str]) -> bool:
    """A table of opcode chains is no machine."""
    if len(machines) < 2:
        return False
    from wattline.predictors.pricing import load_machines

    return len(load_machines(machines)) > 1
