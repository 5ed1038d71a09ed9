"""Run a built-in workload: a small C program that checks its own result. With no name, list them.

It is compiled on first use. Its init, run and save phases are regions in a recording.

examples:
  wattline workload
  wattline workload fft --size 1048576 --threads 2 --iterations 10
  wattline run --counters --by region -- wattline workload sparse
"""

import argparse
import shlex
from typing import Any

from wattline.cli.output import add_json_option, print_result, seconds
from wattline.core.units import duration
from wattline.views.text import Columns, row_table
from wattline.workloads.building import DEFAULT_CFLAGS
from wattline.workloads.catalog import find
from wattline.workloads.running import command, list_workloads, workload

_PHASES = ("init", "run", "save")
_COLUMNS: Columns = {
    "workload": lambda row: row["name"],
    "kind": lambda row: row["kind"],
    "size": lambda row: f"{row['size']:,} {row['unit']}",
    "iterations": lambda row: f"{row['iterations']:,}",
    "does": lambda row: row["summary"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", help="which workload")
    add("--list", action="store_true", help="list the workloads")
    add("--size", type=int, metavar="N", help="of the problem, in the unit that the list gives")
    add("--threads", type=int, metavar="N", help="each works on data of its own")
    add("--iterations", type=int, metavar="N", help="how often each thread does the work")
    add("--duration", type=seconds, metavar="S", help="instead, repeat for this many seconds")
    add("--cflags", default=DEFAULT_CFLAGS, help="for the compiler, $CC (default: %(default)s)")
    add("-o", "--output", metavar="FILE", help="save the first thread's result here, as raw bytes")
    add("--command", action="store_true", help="print the compiled program's command; run nothing")
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.list or arguments.name in (None, "list"):
        print_result(arguments, {"workloads": list_workloads()}, _listing)
        return 0
    options = {key: getattr(arguments, key) for key in ("size", "threads", "iterations", "cflags")}
    options["seconds"] = arguments.duration
    if arguments.command:
        argv = command(arguments.name, **options)
        print_result(arguments, {"command": argv}, lambda _, width: shlex.join(argv))
        return 0
    found = workload(arguments.name, **options, output=arguments.output)
    print_result(arguments, found, _outcome)
    return 0 if found["verified"] else 1


def _listing(found: dict[str, Any], width: int) -> str:
    return "\n".join(row_table(found["workloads"], {}, _COLUMNS, width))


def _outcome(found: dict[str, Any], width: int) -> str:
    verdict = "result verified" if found["verified"] else "WRONG RESULT"
    times = ", ".join(f"{phase} {duration(found[f'{phase}_s'])}" for phase in _PHASES)
    return (
        f"{found['name']}: {verdict}\n"
        f"  size {found['size']:,} {find(found['name']).unit}, threads {found['threads']}, "
        f"iterations {found['iterations']:,}\n"
        f"  {times}"
    )
