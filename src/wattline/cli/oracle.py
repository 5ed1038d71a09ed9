"""Tell which of several Cortex-M firmware images uses less energy. The first is the baseline.

With --measured, check the oracle instead: for each pair of programs in a table of measurements,
does the predicted difference have the right sign?

examples:
  wattline oracle O2.elf Os.elf --board stm32f407
  wattline oracle old.elf new.elf --board mine.json --function encode --arg 256 --fail-above 2%
  wattline oracle --measured energies.csv --board mine.json
"""

import argparse
from typing import Any

from wattline.cli.firmware import add_firmware_options, firmware_keywords
from wattline.cli.output import add_json_option, print_result
from wattline.cli.source import add_set_option, settings
from wattline.cli.trials import add_objective_option
from wattline.core.errors import WattlineError
from wattline.experiment.parameters import parse_share

_GATE_FAILED = 1
_OF_VERDICTS = ("objective", "margin", "fail_above", "same_output")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="*", metavar="ELF", help="two or more, that do the same work")
    add_objective_option(parser)
    add("--margin", type=parse_share, metavar="P%", help="closer is indistinguishable (2%%)")
    add("--fail-above", type=parse_share, metavar="P%", help="exit with 1 if one costs more")
    add("--same-output", action="store_const", const=True, help="refuse if their results differ")
    add("--measured", metavar="TABLE", help="of file, energy_j or power_w, and perhaps group")
    add("--threshold", type=parse_share, metavar="P%", help="rate pairs this far apart too (5%%)")
    add_json_option(parser)
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--function", metavar="F", help="run this alone, not the firmware from reset")
    add_set_option(parser)
    add("--read", action="append", metavar="VARIABLE", help="a global that holds a result")
    add_firmware_options(parser, one_image=False)


def run_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {"function": arguments.function, "values": settings(arguments), "read": arguments.read}
    return firmware_keywords(arguments) | {name: value for name, value in given.items() if value}


def execute(arguments: argparse.Namespace) -> int:
    from wattline.predictors.oracle.signs import sign_matrix
    from wattline.predictors.oracle.verdict import oracle
    from wattline.views.oracle import render_judgement, render_signs

    given = vars(arguments)
    of_verdicts = {name: given[name] for name in _OF_VERDICTS if given[name] is not None}
    of_signs = {} if arguments.threshold is None else {"threshold": arguments.threshold}
    options = run_keywords(arguments) | {"board": arguments.board}
    if arguments.measured:
        if of_verdicts:
            flag = next(iter(of_verdicts)).replace("_", "-")
            raise WattlineError(f"--{flag} is for a verdict, and --measured gives none")
        matrix = sign_matrix(arguments.measured, *arguments.images, **of_signs, **options)
        print_result(arguments, matrix, render_signs)
        return 0
    if of_signs:
        raise WattlineError("--threshold needs --measured; for a verdict, use --margin")
    judgement = oracle(*arguments.images, **of_verdicts, **options)
    print_result(arguments, judgement, render_judgement)
    return 0 if judgement.passed else _GATE_FAILED
