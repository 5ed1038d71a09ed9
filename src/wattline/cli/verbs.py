"""The verbs, and the parser of their arguments."""

import argparse
from collections.abc import Collection
from importlib import import_module
from keyword import iskeyword
from typing import NoReturn

from wattline import __version__
from wattline.core.errors import WattlineError

# Each verb's module has `add_arguments(parser)` and `execute(arguments)`.
_GROUPS = {
    "measure": {
        "run": "measure a command: totals, processes, threads and regions",
        "profile": "measure a command or a process, down to functions and lines",
        "mark": "begin or end a region from a shell script",
        "include": "print the folder of the C, Fortran and Java region clients",
        "top": "watch live watts per process and container",
        "serve": "offer live energy counters to Prometheus",
    },
    "read a recording": {
        "show": "print a recording's tables",
        "report": "write one offline HTML page to explore a recording",
        "export": "convert a recording for another viewer, or into a table",
        "classify": "place a recorded program among the workloads",
    },
    "use less": {
        "compare": "tell which of several commands or saved results uses less",
        "tune": "search a command's parameters for the least energy",
        "flags": "search a compiler's flags for the least energy",
        "scale": "find the best number of nodes or threads",
        "oracle": "tell which of several firmware images uses less",
    },
    "predict": {
        "predict": "predict time and energy from C source or Cortex-M firmware",
        "validate": "check predictions from C against runs, and learn a correction",
        "campaign": "measure a board's instructions, and fit its power model",
    },
    "meters and clusters": {
        "import": "read a meter's log, alone or aligned with a recording",
        "meter": "read bench meters on another computer, and control its captures",
        "merge": "join the parts of a job that had no shared folder",
        "remap": "profile a whole job with a meter on one node",
    },
    "this machine": {
        "doctor": "tell what can be measured here, and how to measure more",
        "calibrate": "learn this machine's idle power, power model and C costs",
        "fit": "fit a power model to performance counters",
        "workload": "run one of the built-in workloads",
        "completion": "print a script that completes these commands in a shell",
    },
}
VERBS = {name: summary for group in _GROUPS.values() for name, summary in group.items()}
LIVE_VERBS = ("top", "serve")  # even their modules load only where recording works


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WattlineError(f"{message} (see `{self.prog} --help`)")


def verb_named(word: str) -> str:
    if word in VERBS:
        return word
    from difflib import get_close_matches

    near = get_close_matches(word, VERBS, 1, 0.7)
    advice = f"did you mean `{near[0]}`?" if near else "a program goes after `wattline profile --`"
    raise WattlineError(f"there is no verb {word!r}: {advice} (see `wattline --help`)")


def _overview() -> str:
    lines = ["Where your software's energy goes. Start with: wattline profile -- COMMAND"]
    for title, group in _GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:11} {summary}" for name, summary in group.items())]
    return "\n".join(lines)


def parser_for(chosen: Collection[str]) -> argparse.ArgumentParser:
    """Importing every verb would slow each of them. With none chosen, all are only listed."""
    as_written = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="wattline",
        usage="wattline VERB ...",
        description=_overview(),
        epilog="`wattline VERB --help` has a verb's options and examples.",
        formatter_class=as_written,
    )
    parser.add_argument("--version", action="version", version=f"wattline {__version__}")
    verbs = parser.add_subparsers(
        dest="verb", metavar="VERB", prog="wattline", help=None if chosen else argparse.SUPPRESS
    )
    for name in chosen or VERBS:
        verb = verbs.add_parser(name, help=VERBS[name], formatter_class=as_written)
        if chosen:
            module = import_module(f"wattline.cli.{name}{'_' * iskeyword(name)}")
            verb.description = module.__doc__
            module.add_arguments(verb)
            verb.set_defaults(execute=module.execute)
    return parser
