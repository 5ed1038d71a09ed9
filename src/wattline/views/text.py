"""What all text for a terminal is made of: labelled lines, tables, notes and sparklines."""

import math
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.units import quantity

Columns = dict[str, Callable[[Mapping[str, Any]], str]]  # each title, and its cell for a row

IDLE_ORIGINS = {
    "calibration": "calibrated",
    "idle_intervals": "from idle intervals",
    "model": "modelled",
    "prior": "a guess",
}
OBJECTIVE_NAMES = {"energy": "energy", "delay": "time", "edp": "EDP", "ed2p": "ED²P"}
_OVERVIEW_ROWS, _TABLE_ROWS = 8, 30
_BARS = "▁▂▃▄▅▆▇█"
# Names come from the profiled program, and must not drive the terminal.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NARROWEST = 16
_NAMED_BY_FOLDER = ("__init__.py", "__main__.py", "index.js", "mod.rs")
# The no-sensor model's assumptions, which its own note allows for. JSON and reports list them.
_IN_THE_RANGE = ("guest_share", "outside_training")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def joules(value: float | None) -> str:
    return quantity(value, "J")


def row_limit(by: str | None, top: int | None) -> int:
    """Rows in each table, unless `top` says; 0 is all."""
    return top if top is not None else _TABLE_ROWS if by else _OVERVIEW_ROWS


def place(row: Mapping[str, Any]) -> str:
    """A row's file and line, in brief; or else its module."""
    if not row.get("file"):
        return row.get("module") or ""
    file: str = row["file"].removeprefix(_working_folder() + os.sep)
    if os.path.isabs(file):
        file = "/".join(file.split("/")[-1 - (os.path.basename(file) in _NAMED_BY_FOLDER) :])
    return f"{file}:{row['line']}" if row.get("line") else file


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been removed
        return os.sep


LINE_COLUMNS: Columns = {
    "line": place,
    "function": lambda row: row["name"],
    "source": lambda row: (row["source"] or "").expandtabs(4).strip(),
}


def labelled(facts: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each label and its text. An empty label continues the one before."""
    return [printable(f"  {label:8} {text}") for label, text in facts]


def with_notes(lines: Sequence[str], caveats: Iterable[Caveat], width: int) -> str:
    """The whole text: these lines, and the caveats after a blank one."""
    found = notes(caveats, width)
    return "\n".join([*lines, *[""] * bool(found), *found])


def notes(caveats: Iterable[Caveat], width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(
        min(max(width, 20), 100), "note: ", "      ", break_long_words=False, break_on_hyphens=False
    )
    found = list(dict.fromkeys(caveats))
    if any(caveat.code == "modelled" for caveat in found):
        found = [caveat for caveat in found if caveat.code not in _IN_THE_RANGE]
    return [line for caveat in found for line in wrapper.wrap(printable(caveat.message))]


def row_table(
    rows: Sequence[Mapping[str, Any]], numbers: Columns, texts: Columns, width: int, limit: int = 0
) -> list[str]:
    """The first `limit` rows, or all for 0, and how many more there are."""
    columns, shown = numbers | texts, rows[: limit or None]
    cells = [[cell(row) for cell in columns.values()] for row in shown]
    more = [f"  and {len(rows) - len(shown):,} more"] * (len(rows) > len(shown))
    return [*table(list(columns), cells, len(numbers), width), *more]


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numbers: int, width: int
) -> list[str]:
    """The first `numbers` columns are right-aligned; the others are shortened to fit `width`."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    widths[numbers:] = (min(size, max(width, _NARROWEST)) for size in widths[numbers:])
    while sum(widths) + 2 * len(widths) > width and max(widths[numbers:]) > _NARROWEST:
        widths[widths.index(max(widths[numbers:]), numbers)] -= 1
    return [
        "  "
        + "  ".join(
            cell.rjust(size) if column < numbers else _shortened(cell, size).ljust(size)
            for column, (cell, size) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def _shortened(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    # A path or qualified name tells most at its end; source text at its start.
    return "…" + text[1 - size :] if " " not in text else text[: size - 1] + "…"


def sparkline(values: Sequence[float]) -> str:
    """Bars from zero up, and a blank for a gap."""
    top = max((value for value in values if not math.isnan(value)), default=0.0) or 1.0
    return "".join(
        " " if math.isnan(value) else _BARS[round(max(value, 0) / top * (len(_BARS) - 1))]
        for value in values
    )
