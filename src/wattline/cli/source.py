"""What the verbs that read C source share."""

import argparse
import sys
from typing import Any

from wattline.core.errors import WattlineError


def add_source_options(parser: argparse.ArgumentParser) -> None:
    """The caller adds --function and --set."""
    add = parser.add_argument_group("C source").add_argument
    add("--cflags", action="append", metavar="FLAGS", help="the compiler's, as in --cflags='-O2'")
    add("-I", action="append", dest="includes", metavar="FOLDER", help="where headers are")
    add("-D", action="append", dest="macros", metavar="NAME=VALUE", help="a macro")
    add("--compiler", "--cc", dest="cc", metavar="CC", help="the compiler (cc)")
    add("--compile-commands", metavar="FILE", help="each file's flags, if not found above it")
    add(
        "--loop-counts",
        dest="counts",
        metavar="FILE",
        help="counts and probabilities, as LINE:Loop:EXPRESSION",
    )
    add(
        "--learn",
        nargs="?",
        const=True,
        metavar="ARGS",
        help="run the code at small sizes to learn counts; ARGS, such as '{n}', go to its main",
    )


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", metavar="NAME=VALUE", help="a parameter, or several: n=9,m=4"
    )


def settings(arguments: argparse.Namespace) -> dict[str, str]:
    from wattline.cli.trials import assignments

    pairs = [pair for text in arguments.set or () for pair in _pairs(text)]
    return assignments("--set", pairs)


def source_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Only those that were given."""
    flags = []
    for text in arguments.cflags or ():
        from wattline.predictors.c.flags import split_flags

        flags += split_flags(text)
    flags += [f"-I{folder}" for folder in arguments.includes or ()]
    flags += [f"-D{macro}" for macro in arguments.macros or ()]
    keywords = {
        "cflags": flags or None,
        "compiler": arguments.cc,
        "compile_commands": arguments.compile_commands,
        "counts_file": arguments.counts,
        "learn": arguments.learn,
    }
    return {name: value for name, value in keywords.items() if value is not None}


def asker() -> dict[str, Any]:
    """The keyword with which an unknown count is asked for, on a terminal."""
    return {"ask": _ask} if all(one and one.isatty() for one in (sys.stdin, sys.stderr)) else {}


def _pairs(text: str) -> list[str]:
    parts = text.split(",")
    return parts if all("=" in part for part in parts) else [text]


def _ask(question: str) -> str:
    from wattline.views.text import printable

    print(printable(question), end=" ", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise WattlineError("no answer was given")
    return answer.strip()
