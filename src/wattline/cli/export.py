"""Convert a recording for another viewer, or into a table.

formats, and the endings that imply them:
  pprof       .pprof, .pb.gz     joules on stacks, for `go tool pprof`
  speedscope  .speedscope.json   a flame graph of joules
  firefox     .firefox.json      power tracks, threads and regions, for the Firefox Profiler
  perfetto    .perfetto.json     power tracks, flame charts and regions, for Perfetto
  csv         .csv               a table of `wattline show`, or power over time
  parquet     .parquet           the same, with types; for a job, a folder partitioned by node
Add .gz to compress JSON or CSV.

examples:
  wattline export job.wattline --format pprof -o job.pb.gz
  wattline export job.wattline -o job.perfetto.json
  wattline export job.wattline --by power -o power.csv
"""

import argparse
import sys

from wattline.cli.output import (
    add_json_option,
    add_model_option,
    add_network_option,
    adjusted,
    print_json,
    tell,
    tell_notes,
)
from wattline.core.errors import WattlineError
from wattline.core.files import cannot_write
from wattline.views.export import export
from wattline.views.export.formats import FORMATS, TABLES

_STDOUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a recording")
    add("--format", choices=FORMATS, metavar="F", help="by default, from the ending of OUT")
    add("-o", "--output", required=True, metavar="OUT", help="the file to write, or - for stdout")
    add(
        "--by",
        choices=TABLES,
        metavar="KIND",
        help=f"the table for csv and parquet: {', '.join(TABLES)}; or a graph in speedscope for "
        f"each {', '.join(FORMATS['speedscope'].groupings)}",
    )
    add_model_option(parser)
    add_network_option(parser)
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.output == _STDOUT:
        _export_to_stdout(arguments)
        return 0
    given = adjusted(arguments.file, arguments)
    result = export(given, arguments.output, arguments.format, by=arguments.by)
    if arguments.json:
        print_json(result)
        return 0
    tell(f"wrote {result['output']} as {result['format']}; its energy is {result['origin']}")
    tell_notes(result)
    return 0


def _export_to_stdout(arguments: argparse.Namespace) -> None:
    if arguments.json:
        raise WattlineError("--json and `-o -` cannot share stdout")
    if not sys.stdout:
        raise WattlineError("cannot write stdout: it is closed")
    if arguments.format in ("pprof", "parquet") and sys.stdout.isatty():
        raise WattlineError(f"{arguments.format} is not text: write it to a file or a pipe")
    given = adjusted(arguments.file, arguments)
    try:
        export(given, sys.stdout.buffer, arguments.format, by=arguments.by)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write("stdout", error) from None
