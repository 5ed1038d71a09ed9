"""A table with a header, as people and spreadsheets save it."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from wattline.core.caveat import listed
from wattline.core.errors import WattlineError
from wattline.core.limits import read_at_most

SEPARATORS = ",;\t| "
_MOST_MIB, _MOST_COLUMNS, _LONGEST_NAME = 128, 16_384, 60
MISSING = {"", "-", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
MISSING |= {"<not counted>", "<not supported>"}  # perf's
_NOT_PLAIN = re.compile(r"[^0-9.eE+-]")
_SAMPLE = 50
SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|mean|average):?", re.IGNORECASE)
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_NUMBER = {  # by decimal mark
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}(\{group}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: str | os.PathLike[str], most_mib: int = _MOST_MIB) -> str:
    content = read_at_most(path, most_mib)
    try:
        return content.decode(json.detect_encoding(content))  # honours byte order marks
    except UnicodeError:
        raise WattlineError(f"{os.fspath(path)} is not UTF-8 text: save it as that") from None


@lru_cache(2**14)
def column_key(name: str) -> str:
    """What is left of a name without its case and punctuation: `Energy (J)` is `energy_j`."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


class Table:
    def __init__(self, name: str, header: list[str], rows: list[Row]) -> None:
        self.name, self.header, self.rows = name, header, rows

    def has(self, column: str) -> bool:
        return column_key(column) in self._by_key

    def texts(self, column: str) -> list[str]:
        """The cells as written, except that a column of decimal commas gets points."""
        cells = self._cells(column)
        if "." in decimal_marks(self.rows[0].cells):  # which saves reading every cell
            return cells
        if self._marks == {","} and all(
            parse_number(cell, ",") is not None for cell in cells if cell
        ):
            return [_plain(cell, ",") for cell in cells]
        return cells

    def numbers(self, column: str) -> list[float | None]:
        """None stands for an empty cell, or for one such as `n/a`."""
        cells = self._cells(column)
        if (plain := _plain_numbers(cells)) is not None:
            return plain
        marks = decimal_marks(cells) or self._marks
        mark = "," if marks == {","} else "."
        if not marks and (grouped := _maybe_thousands(cells)):
            raise WattlineError(
                f"{self.name}: {grouped!r} in {column} can be read in two ways, as a fraction or "
                "with a point between thousands: write it without the point, or add a decimal"
            )
        values = [parse_number(cell, mark) for cell in cells]
        for row, cell, value in zip(self.rows, cells, values, strict=True):
            place = f"{self.name}, line {row.line}: {cell[:40]!r} in {column}"
            if value is None and cell.casefold() not in MISSING:
                raise WattlineError(f"{place} is not a plain number like the others, such as 12.5")
            if "," in cell and len(marks) != 1 and parse_number(cell, ",") is not None:
                raise WattlineError(f"{place} can be read in two ways: write it without a comma")
        return values

    def is_numeric(self, column: str) -> bool:
        """Whether most of the cells that are not empty hold a number, going by a sample."""
        cells = self._cells(column)
        sample = cells[:: len(cells) // _SAMPLE + 1]
        if any(cell.casefold() in MISSING for cell in sample):
            cells = [cell for cell in cells if cell.casefold() not in MISSING]
            sample = cells[:: len(cells) // _SAMPLE + 1]
        found = sum(any(parse_number(cell, mark) is not None for mark in ".,") for cell in sample)
        return 2 * found > len(sample)

    def column(self, name: str) -> str:
        """The name as the header spells it."""
        return self.header[self._index(name)]

    @cached_property
    def _marks(self) -> set[str]:
        cells = (cell for row in self.rows for cell in row.cells)
        return decimal_marks({cell for cell in cells if "." in cell or "," in cell})

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip(*(row.cells for row in self.rows), strict=False))

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for index, name in enumerate(self.header):
            columns.setdefault(column_key(name), []).append(index)
        return columns

    def _cells(self, column: str) -> list[str]:
        return list(self._columns[self._index(column)]) if self.rows else []

    def _index(self, column: str) -> int:
        alike = self._by_key.get(column_key(column), [])
        found = [index for index in alike if self.header[index] == column] or alike
        if len(found) != 1:
            count = "more than one" if found else "no"
            names = ", ".join(self.header)[:200]
            raise WattlineError(f"{self.name} has {count} column {column} among: {names}")
        return found[0]


def read_table(path: str | os.PathLike[str], naming: Sequence[str]) -> Table:
    """The header is the first row that has one of the columns in `naming`."""
    return parse_table(read_text(path), os.fspath(path), naming)


def parse_table(text: str, name: str, naming: Sequence[str]) -> Table:
    lines = io.StringIO(text, newline=None).readlines()
    start, separator = _find_header(lines, name, naming)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        (_, header), *rows = (
            Row(start + reader.line_num, [cell.strip() for cell in cells]) for cells in reader
        )
    except csv.Error as error:
        raise WattlineError(f"{name}, line {start + reader.line_num}: {error}") from None
    header[0] = header[0].lstrip("# ")
    while not header[-1]:
        header.pop()
    if len(header) > _MOST_COLUMNS:
        raise WattlineError(f"{name} has over {_MOST_COLUMNS:,} columns")
    rows = [row for row in rows if row.cells[: len(header)] != header and not _is_aside(row.cells)]
    if len(rows) > 1 and _sums_up(rows):
        rows.pop()
    for line, cells in rows:
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise WattlineError(
                f"{name}, line {line} has {len(cells)} cells where the header has {len(header)}: "
                f"is it cut short, or is there an unquoted {separator!r} in a value?"
            )
    if not rows:
        raise WattlineError(f"{name} has no rows under its header")
    return Table(name, header, rows)


def _find_header(lines: list[str], name: str, naming: Sequence[str]) -> tuple[int, str]:
    wanted = set(map(column_key, naming))
    # A title may name a column too: on its own, or between spaces.
    for separators, least in ((SEPARATORS[:-1], 2), (SEPARATORS[-1], 2), (SEPARATORS[0], 1)):
        for index, line in enumerate(lines[:100]):
            names = {one: _keys(line, one) for one in separators}
            fitting = [one for one in names if wanted & {*names[one]} and len(names[one]) >= least]
            if fitting:
                return index, max(fitting, key=lambda one: len(names[one]))
    first = next((line.strip()[:100] for line in lines if line.strip()), None)
    found = f"it starts with {first!r}" if first else "it is empty"
    cells = {column_key(one): one.strip() for one in re.split("[,;\t|]", "\t".join(lines[:5]))}
    keys = [key for one in wanted for key in cells if {*one.split("_")} & {*key.split("_")}]
    if near := [cells[key] for key in keys if len(cells[key]) < _LONGEST_NAME]:
        found += f". Is it one of {listed(near, 8)}?"
    raise WattlineError(f"{name} has no column {' or '.join(naming)}: {found}")


def _keys(line: str, separator: str) -> list[str]:
    """Between spaces, `A15<tab>Power` is the end of one name and the start of the next."""
    parts = line.split(separator)
    whole = (one for one in parts if separator != " " or not re.search("[,;\t|]", one.strip()))
    return [*filter(None, map(column_key, whole))]


def _is_aside(cells: list[str]) -> bool:
    """An empty row, a comment, or a sentence on a row of its own."""
    if not any(cells) or cells[0].startswith("# "):
        return True
    return not any(cells[1:]) and bool(re.match(r"#|```|[^\W\d].* ", cells[0]))


def _sums_up(rows: list[Row]) -> bool:
    label = rows[-1].cells[0]
    among_numbers = all(
        parse_number(row.cells[0], ".") or parse_number(row.cells[0], ",") for row in rows[:-1]
    )
    return bool(SUMMARY.fullmatch(label)) and (among_numbers or "total" in label.lower())


def _plain_numbers(cells: list[str]) -> list[float | None] | None:
    """The usual column, read at once. None if it needs a closer look, as `1.234` alone does."""
    text = "".join(cells)
    if _NOT_PLAIN.search(text):
        return None
    try:
        values = [*map(float, cells)]
    except ValueError:
        return None
    is_clear = "." not in text or any(parse_number(cell, ",") is None for cell in cells)
    return [*values] if is_clear and math.isfinite(sum(values)) else None


def _maybe_thousands(cells: list[str]) -> str | None:
    """The first of cells such as `2.372` and `1.292`, if they stand beside such as `966`."""
    dotted = (cell for cell in cells if "." in cell)
    return next(dotted, None) if any(re.fullmatch(r"\d{3}", cell) for cell in cells) else None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can only be read with."""
    readings = (
        [mark for mark in _NUMBER if parse_number(cell, mark) is not None] for cell in cells
    )
    return {marks[0] for marks in readings if len(marks) == 1}


def _plain(cell: str, mark: str) -> str:
    return _GROUPING_SPACE.sub("", cell).replace("," if mark == "." else ".", "").replace(",", ".")


def parse_number(cell: str, mark: str) -> float | None:
    cell = cell.replace("\u2212", "-")
    if not _NUMBER[mark].fullmatch(_GROUPING_SPACE.sub("", cell)):
        return None
    value = float(_plain(cell, mark))
    return value if math.isfinite(value) else None
