"""Tell which of several commands or saved results uses less energy. The first is the baseline.

Commands run in shuffled rounds until the answer is clear or the time is spent. Saved results are
recordings (one, a folder or a quoted pattern for each candidate), trial logs, and files from -o.

examples:
  wattline compare 'gzip -1 -c big.tar' 'gzip -9 -c big.tar'
  wattline compare --same-output --fail-above 5% --markdown energy.md old/solver new/solver
  wattline compare 'before/*.wattline' 'after/*.wattline'
  wattline compare --budget 2.5kJ -o baseline.json ./solver
"""

import argparse
import re

from wattline.cli.output import add_json_option, print_result, seconds
from wattline.cli.trials import (
    add_cluster_options,
    add_objective_option,
    add_trial_options,
    trial_options,
)
from wattline.core.errors import WattlineError
from wattline.core.files import check_outputs, write_text
from wattline.core.units import JOULES_PER_KWH, JOULES_PER_WH
from wattline.experiment.compare import compare
from wattline.experiment.parameters import parse_share
from wattline.experiment.samples import is_recording, is_saved
from wattline.experiment.stopping import DEFAULT_MAX_RUNS, DEFAULT_MAX_TIME_S
from wattline.views.comparison import markdown, render

_GATE_FAILED = 1
_QUANTITY = re.compile(r"\s*\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(\S*)\s*")
_JOULES = {"": 1, "mJ": 1e-3, "J": 1, "kJ": 1e3, "MJ": 1e6}
_JOULES |= {"Wh": JOULES_PER_WH, "kWh": JOULES_PER_KWH}


def _energy(text: str) -> float:
    match = _QUANTITY.fullmatch(text)
    if not match or match[2] not in _JOULES:
        raise argparse.ArgumentTypeError(f"{text!r} is not an energy such as 40J, 2.5kJ or 0.1Wh")
    return float(match[1]) * _JOULES[match[2]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="CMD", help="a command in quotes, or saved results")
    add("-n", "--name", action="append", default=[], help="name the candidates, in order")
    add_objective_option(parser, "energy")
    add("--profile", action="store_true", help="add profiled runs, to name changed functions")
    add("--setup", metavar="CMD", help="run this once for each command, before its first run")
    add("--allow-failures", action="store_true", help="leave failed runs out, and carry on")
    add = parser.add_argument_group("how long").add_argument
    add("-r", "--runs", type=int, metavar="N", help="exactly this many runs of each")
    add("--max-runs", type=int, metavar="N", help=f"at most this many ({DEFAULT_MAX_RUNS})")
    usual = f"{DEFAULT_MAX_TIME_S:g}, or what 10 rounds take"
    add("--max-time", type=seconds, metavar="S", help=f"at most this many seconds ({usual})")
    add = parser.add_argument_group("gate: exit with 1 if a candidate is above").add_argument
    add("--fail-above", type=parse_share, metavar="P%", help="this much more than the baseline")
    add("--budget", type=_energy, metavar="ENERGY", help="this energy a run, such as 2.5kJ")
    add_trial_options(parser, warmup=1)
    add_cluster_options(parser)
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", help="save the result, to use as a baseline later")
    add("--markdown", metavar="FILE", help="write it for a pull request; - for stdout")
    add("--report", metavar="PAGE", help="write it as one offline HTML page")
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    _check(arguments)
    with trial_options(arguments) as options:
        comparison = compare(
            *arguments.sources,
            names=arguments.name,
            objective=arguments.objective,
            runs=arguments.runs,
            max_runs=arguments.max_runs,
            max_time_s=arguments.max_time,
            fail_above=arguments.fail_above,
            budget_j=arguments.budget,
            allow_failures=arguments.allow_failures,
            profile=arguments.profile,
            setup=arguments.setup,
            prepare=arguments.prepare,
            cleanup=arguments.cleanup,
            **options._asdict(),
        )
    try:
        if arguments.output and not comparison.candidates[0].failure:  # keep a good baseline
            comparison.save(arguments.output)
        if arguments.markdown and arguments.markdown != "-":
            write_text(arguments.markdown, markdown(comparison))
        if arguments.report:
            from wattline.views.comparison_page import write_comparison

            write_comparison(comparison, arguments.report)
    finally:  # a file that cannot be written must not cost the user the result
        if arguments.markdown == "-":
            print(markdown(comparison), end="")
        else:
            print_result(arguments, comparison, render)
    return 0 if comparison.passed else _GATE_FAILED


def _check(arguments: argparse.Namespace) -> None:
    """Before anything is run."""
    sources = arguments.sources
    is_kept = arguments.output or arguments.log or arguments.budget is not None
    if len(sources) == 1 and not is_kept and (not is_saved(sources[0]) or is_recording(sources[0])):
        raise WattlineError("give two or more to compare, or one with --budget or -o")
    if arguments.json and arguments.markdown == "-":
        raise WattlineError("--json and --markdown cannot both go to stdout")
    markdown_file = None if arguments.markdown == "-" else arguments.markdown
    outputs = [path for path in (arguments.output, markdown_file, arguments.report) if path]
    check_outputs(outputs, [*sources, arguments.log])
    if recordings := list(filter(is_recording, outputs)):
        raise WattlineError(f"cannot write {recordings[0]}: it holds a recording")
