"""Learn this machine, and keep it for later runs. Leave the machine idle for about two minutes.

steps:
  idle    each sensor's power at rest
  model   a counter power model, from the workloads; it needs a sensor or meter
  costs   what each operation of C costs, for `predict`

examples:
  wattline calibrate
  wattline calibrate --only idle
  wattline calibrate --only model -o machine.json
"""

import argparse
import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from wattline.api import CALIBRATION_STEPS, DEFAULT_CALIBRATION_S, calibrate
from wattline.cli.output import (
    add_json_option,
    add_meter_option,
    print_result,
    seconds,
)
from wattline.core.caveat import Caveat
from wattline.core.units import quantity
from wattline.views.text import notes, printable

_BAR_STEPS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", choices=CALIBRATION_STEPS, help="learn only this")
    add(
        "--duration",
        type=seconds,
        default=DEFAULT_CALIBRATION_S,
        metavar="S",
        help="seconds to watch the idle machine",
    )
    add(
        "--workload-duration",
        type=seconds,
        metavar="S",
        help="seconds for each workload (default: 1, or six updates of a slow meter)",
    )
    add("--counters", metavar="A,B", help="further events to choose among; see docs/counters.md")
    add("-o", "--output", metavar="FILE", help="a copy of the model; with --only costs, of those")
    add("--report", metavar="PAGE", help="write a page that plots measured against modelled")
    add_meter_option(parser)
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from wattline.cli.trials import Bar
    from wattline.experiment.trials import Progress

    bar = Bar()
    on_terminal = bool(sys.stderr and sys.stderr.isatty()) and os.environ.get("TERM") != "dumb"

    def draw(share: float, step: str) -> None:
        bar.draw(Progress(int(share * _BAR_STEPS), _BAR_STEPS, step, 0, 0))

    try:
        result = calibrate(
            arguments.duration,
            meters=arguments.meter,
            only=arguments.only,
            output=arguments.output,
            report=arguments.report,
            counters=arguments.counters or (),
            workload_s=arguments.workload_duration,
            progress=draw if on_terminal else None,
        )
    finally:
        if on_terminal:
            bar.erase()
    print_result(arguments, result, partial(_render, only=arguments.only))
    return 0


def _render(result: dict[str, Any], width: int, only: str | None) -> str:
    steps = {
        "idle": _idle(result),
        "model": _model(result["model"], width),
        "costs": _costs(result["costs"]),
    }
    shown = [lines for step, lines in steps.items() if only in (None, step)]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in shown)


def _idle(result: dict[str, Any]) -> Iterator[str]:
    if result["skipped"]:
        yield f"Idle power was not calibrated: {result['skipped']}."
        return
    yield "Idle power, measured:"
    for name, watts in result["idle_w"].items():
        yield f"  {quantity(watts, 'W'):>8}  {name}"
    yield f"Saved in {result['path']}"


def _model(result: dict[str, Any], width: int) -> Iterator[str]:
    if result["skipped"]:
        yield f"The power model was skipped: {result['skipped']}."
        return
    yield f"Power model, from {', '.join(result['counters'])}:"
    yield (
        f"  {result['mape_pct']:.1f}% error with whole workloads held out; a constant is "
        f"{result['constant_mape_pct']:.1f}% off"
    )
    yield from notes((Caveat(**one) for one in result["caveats"]), width)
    yield _saved(result)


def _costs(result: dict[str, Any]) -> Iterator[str]:
    if result["skipped"]:
        yield f"Operation costs were skipped: {result['skipped']}."
        return
    yield (
        f"Operation costs: times measured at {quantity(result['clock_hz'], 'Hz')}, power "
        f"{result['power_origin']}"
    )
    yield _saved(result)


def _saved(result: dict[str, Any]) -> str:
    return f"Saved in {' and '.join(filter(None, (result['path'], result['output'])))}"
