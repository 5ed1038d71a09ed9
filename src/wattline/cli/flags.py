"""Search gcc's or clang's flags for the cheapest program, and print those to keep.

{flags} stands for them in the build command or in --env. A flag needs the equals sign, as in
--flag=-fwrapv and --default=-O3. With --board, Cortex-M firmware is priced by prediction, and
each build's results are checked in the emulator.

examples:
  wattline flags --build 'cc {flags} solver.c -o solver' -- ./solver input.txt
  wattline flags --build 'make -B CFLAGS={flags}' --flag=-march=native --same-output -- ./solver
  wattline flags --build 'make -B OPT={flags}' --binary firmware.elf --board stm32f407 \\
      --compiler arm-none-eabi-gcc --read checksum
"""

import argparse

from wattline.cli.oracle import add_run_options, run_keywords
from wattline.cli.trials import command_line
from wattline.cli.tuning import add_search_options, search_and_print
from wattline.core.errors import WattlineError
from wattline.experiment.tuning import tune_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("builds").add_argument
    add("--build", required=True, metavar="CMD", help="builds the program with {flags}")
    add("--binary", metavar="FILE", help="what it makes, if no -o or the command tells")
    add("--compiler", "--cc", metavar="CC", help="if the build command does not name it")
    add("--default", metavar="FLAGS", help="what you use now, to beat (-O2)")
    add("--flag", action="append", default=[], help="one more to try; 'A|B' tries either")
    add("--only", action="store_true", help="try only those of --flag, added to the default")
    add_search_options(parser)
    add_run_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD")


def execute(arguments: argparse.Namespace) -> int:
    given = {name: getattr(arguments, name) for name in ("build", "binary", "compiler", "default")}
    given |= {"flags": [flag.split("|") for flag in arguments.flag], "usual": not arguments.only}
    run, firmware = command_line(arguments.command), run_keywords(arguments)
    if "board" in firmware and not run:
        from wattline.predictors.oracle.search import tune_firmware_flags

        return search_and_print(tune_firmware_flags, arguments, given, firmware)
    if firmware:
        raise WattlineError("the options of firmware need --board, and no command to run")
    if not run:
        raise WattlineError("give the command that runs the program, after --, or a --board")
    return search_and_print(tune_flags, arguments, given | {"run": run}, {})
