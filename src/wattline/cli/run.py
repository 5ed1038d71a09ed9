"""Run a command, and measure it with all its descendants.

Input, output, signals and the exit status are the command's own. The summary goes to stderr.

example:
  wattline run -o build.wattline -- make -j4
"""

import argparse

from wattline.cli.recording import add_recording_options, record_command
from wattline.record.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    settings = Settings(arguments.output, rate_hz=arguments.rate, meters=arguments.meter)
    return record_command(settings, arguments)
