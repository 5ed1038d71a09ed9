"""Measure loops of instructions on a Cortex-M board, and fit its power model.

Each loop is built, tried in the emulator, flashed with your command and read with your meter.
Readings go to a log as they come, and the same command resumes from it. Without templates of your
own, about 1,400 loops cover the instructions that compilers emit.

examples:
  wattline campaign --board stm32f407 -o mine.json \\
      --flash 'st-flash --reset write {bin} {address}' \\
      --meter scpi-ammeter,rail_v=3:TCPIP::10.0.0.7::INSTR
  wattline campaign --board stm32f407 -o mine.json \\
      --flash 'openocd -f board/stm32f4discovery.cfg -c "program {elf} reset exit"' \\
      --capture './record-ppk2 {seconds} {log}' --voltage 3.0 \\
      --instruction '$op r0, r0, #$n' --param op=add,sub --param n=0..250+10
  wattline campaign --board stm32f407 --replay readings.csv -o mine.json
"""

import argparse
import sys
from dataclasses import fields

from wattline.cli.firmware import frequency
from wattline.cli.import_ import add_reading_options
from wattline.cli.output import add_json_option, print_result, seconds, tell
from wattline.cli.trials import Bar, assignments
from wattline.logs.options import Options
from wattline.predictors.oracle.campaign import campaign
from wattline.views.oracle import render_campaign

_OWN = ("board", "output", "json", "param", "verb", "execute")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--board", required=True, metavar="NAME", help="a shipped board, or a board file")
    add("-o", "--output", metavar="FILE", help="the board file to write, as JSON")
    add("--note", metavar="TEXT", help="what was measured; every prediction repeats it")
    add_json_option(parser)

    add = parser.add_argument_group("loops").add_argument
    add("--templates", metavar="FILE", help="a TOML file, in place of the default set")
    add("--instruction", action="append", dest="instructions", metavar="TEXT", help="A, or A | B")
    add("-p", "--param", action="append", metavar="NAME=VALUES", help="for $NAME, such as add,sub")
    add("--drawn-pairs", type=int, metavar="N", help="pairs to draw from the single instructions")
    add("--compiler", "--cc", metavar="CC", help="builds them (arm-none-eabi-gcc)")
    add("--startup", dest="setup", metavar="FILE", help="its wattline_setup() sets the clocks")
    add("--clock", type=frequency, dest="clock_hz", metavar="HZ", help="at which the loops run")
    add("--seed", type=int, metavar="S", help="of the drawn pairs, and of the order")

    add = parser.add_argument_group("measuring").add_argument
    add("--flash", metavar="CMD", help="writes {elf}, or {bin} at {address}, and starts it")
    add("--meter", action="append", dest="meters", metavar="SPEC", help="a live meter")
    add("--capture", metavar="CMD", help="or: records {seconds} with a meter, into the file {log}")
    add("--duration", type=seconds, dest="seconds", metavar="S", help="of each reading (1)")
    add("--settle", type=seconds, dest="settle_s", metavar="S", help="to wait after flashing (0.2)")
    add("--timeout", type=seconds, dest="timeout_s", metavar="S", help="for each command (120)")
    add("--log", metavar="FILE", help="keep every reading here, and resume from it (beside -o)")
    add("--images", metavar="FOLDER", help="only build the loops, to measure them some other way")
    add("--replay", metavar="FILE", help="only fit: a campaign's log, or a table of loop, power_w")
    add_reading_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    given = {k: v for k, v in vars(arguments).items() if v is not None and k not in _OWN}
    if of_log := {one.name: given.pop(one.name) for one in fields(Options) if one.name in given}:
        given["log_options"] = of_log
    bar = Bar() if sys.stderr and sys.stderr.isatty() else None
    draw = bar.draw if bar else None
    params = assignments("--param", arguments.param)
    try:
        done = campaign(arguments.board, arguments.output, params=params, progress=draw, **given)
    except KeyboardInterrupt:
        if arguments.flash:
            tell("interrupted; the same command resumes")
        raise
    finally:
        if bar:
            bar.erase()
    print_result(arguments, done, render_campaign)
    return 0
