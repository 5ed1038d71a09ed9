"""Counts that the user gives: `#pragma capp TYPE TEXT`, and lines of `LINE:TYPE:TEXT`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.predictors.c.syntax import Place, Site
from wattline.predictors.c.unit import Unit, source_lines
from wattline.predictors.expression import ExpressionError, Formula

# What each type may stand before, in order of preference.
_TARGETS = {
    "loop": ("loop",),
    "if": ("if", "choice", "switch"),
    "case": ("switch", "if"),
    "switch": ("switch",),
    "calls": ("function",),
}
_TYPES = "the types are Loop, If, Case and Calls"
_NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S)
_PRAGMA = re.compile(r"\s*#\s*pragma\s+capp\b\s*(\w*)(.*)")
_ENTRY = re.compile(r"(?:(.+?)\s*:\s*)??(\d{1,9})\s*:\s*([A-Za-z]+)\s*:(.*)")


class Hint(NamedTuple):
    written: str  # where, for messages
    type: str
    formulas: Sequence[Formula]  # one, or one for each group of a switch's cases
    file: str
    lines: range  # where its statement may begin


def make_hint(written: str, word: str, text: str, file: str, lines: range) -> Hint:
    if word.lower() not in _TARGETS:
        raise WattlineError(f"{written}: {word[:40]!r} is no type of count; {_TYPES}")
    try:
        parts = _between_commas(text) if word.lower() != "loop" else [text]
        return Hint(written, word.lower(), [Formula(one) for one in parts], file, lines)
    except ExpressionError as error:
        raise WattlineError(f"{written}: {error}") from None


def _between_commas(text: str) -> Iterator[str]:
    """Those in brackets, as in `min(a, b)`, part nothing."""
    start = depth = 0
    for mark in re.finditer("[(),]", text):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "," and not depth:
            yield text[start : mark.start()]
            start = mark.end()
    yield text[start:]


def read_pragmas(file: str, within: Sequence[range], unit: Unit) -> Iterator[Hint]:
    """Those whose statement lies in one of the ranges of lines."""
    text = "\n".join(source_lines(Path(file)))
    if "capp" not in text:
        return
    lines = _NOT_CODE.sub(lambda found: " " + "\n" * found[0].count("\n"), text).split("\n")
    skipped = unit.skipped_lines(file, within) if re.search(r"#\s*if", text) else set()
    lines = ["" if number in skipped else line for number, line in enumerate(lines, 1)]
    for index, line in enumerate(lines):
        if not (found := _PRAGMA.match(line)):
            continue
        given, at = found[2], index + 1
        while given.endswith("\\") and at < len(lines):
            given, at = given[:-1] + lines[at], at + 1
        while at < len(lines) and lines[at].strip()[:1] in ("", "#"):
            at += 1
        # A function's name may stand on a later line than its type.
        span = range(at + 1, at + (4 if found[1].lower() == "calls" else 2))
        if any(number in one for one in within for number in span):
            yield make_hint(f"{file}:{index + 1}", found[1], given, file, span)


def read_side_file(path: Path, files: Sequence[str]) -> Iterator[Hint]:
    """A line is in the first of `files`, unless the name of another comes before it."""
    for number, line in enumerate(source_lines(path), 1):
        if not (entry := line.partition("#")[0].strip()):
            continue
        written = f"{path}:{number}"
        if not (found := _ENTRY.fullmatch(entry)):
            raise WattlineError(f"{written}: expected LINE:TYPE:VALUE, such as 42:Loop:n/2")
        name, at = found[1] or files[0], int(found[2])
        matching = [one for one in files if one == name or one.endswith("/" + name)]
        if not matching:
            raise WattlineError(f"{written}: {name[:80]} is not among the files predicted")
        yield make_hint(written, found[3], found[4], matching[0], range(at, at + 1))


def attach(hints: Iterable[Hint], sites: Iterable[Site]) -> dict[Site, Hint]:
    """Several hints for one line go to its statements in order."""
    by_place: dict[Place, list[Site]] = {}
    for site in sites:
        by_place.setdefault(site.place, []).append(site)
    attached: dict[Site, Hint] = {}
    for hint in hints:
        near = [site for line in hint.lines for site in by_place.get(Place(hint.file, line), [])]
        free = (s for kind in _TARGETS[hint.type] for s in near if s.kind == kind)
        if not (target := next((site for site in free if site not in attached), None)):
            raise WattlineError(
                f"{hint.written}: no {_TARGETS[hint.type][0]} that this count could belong to "
                f"begins at {Place(hint.file, hint.lines[0])}"
            )
        attached[target] = hint
    return attached
