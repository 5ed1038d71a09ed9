"""Learn this machine's idle power, and keep it for later runs. Leave the machine idle meanwhile.

example:
  wattline calibrate
"""

import argparse

from wattline.api import DEFAULT_CALIBRATION_S, calibrate
from wattline.cli.output import add_json_option, print_json
from wattline.cli.recording import add_meter_option
from wattline.core.units import quantity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", choices=["idle"], help="learn only this")
    add(
        "--duration",
        type=float,
        default=DEFAULT_CALIBRATION_S,
        metavar="S",
        help="seconds to watch",
    )
    add_meter_option(parser)
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    result = calibrate(arguments.duration, meters=arguments.meter)
    if arguments.json:
        print_json(result)
    elif result["skipped"]:
        print(f"Idle power was not calibrated: {result['skipped']}.")
    else:
        print("Idle power, measured:")
        for name, watts in result["idle_w"].items():
            print(f"  {quantity(watts, 'W'):>8}  {name}")
        print(f"Saved in {result['path']}")
    return 0
