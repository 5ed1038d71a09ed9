"""Finds the table in a text file: its separator, its header and its first rows."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Floats
from wattline.logs import formats
from wattline.logs.formats import Format
from wattline.logs.options import Options
from wattline.logs.records import fields_of
from wattline.logs.source import Source
from wattline.logs.stamps import is_stamp
from wattline.logs.table import (
    MISSING,
    SEPARATORS,
    column_key,
    parse_number,
)
from wattline.logs.units import OVERLOAD, Unit, header_unit, parse_unit, split_unit

TIME_NAME = re.compile(
    r"(.*_)?(time|timestamp|datetime|date|elapsed|epoch|uptime|zeit|datum|uhrzeit)(_.*)?"
    r"|.*time(stamp)?(_?[mun]?s)?|(ts?|stamp|unix|last_changed|last_updated)(_.*)?"
)
READING_NAME = re.compile(r"(.*_)?(power|pwr|energy|current|consumption)(_.*)?")
_PREAMBLE_LINES, _SAMPLE_ROWS, _FIRST_ROWS = 3000, 200, 12
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|#{3})")  # and not a spreadsheet's #VALUE!
_MEASURED = re.compile(r"[\d.,]+ ?(%|[KMG]i?B|[MG]Hz)")
# A word, with a unit or time of day that follows it after a space.
_WORD = re.compile(
    r'"[^"]*"|\S+(?: (?:[(\[][^)\]]*[)\]]|(?<=[-/.]\d\d )\d+:\S+|(?<=[-/.]\d{4} )\d+:\S+))?'
)


class Sheet(NamedTuple):
    format: Format
    separator: str
    header: list[str]
    first_line: int  # of the rows, counted from 1
    joins: tuple[int, ...] = ()  # cells that a decimal comma has split from the next
    has_header: bool = True
    preamble: tuple[str, ...] = ()
    sample: tuple[list[str], ...] = ()
    rows_per_header: int | None = None  # where the header is repeated
    is_named: bool = False  # each line names its own fields

    def split(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """A row of cells for every line."""
        for line in lines:
            if self.is_named:
                fields = fields_of(line)
                yield [fields.get(name, "") for name in self.header]
                continue
            cells = _cells(line, self.separator)
            for index in self.joins:
                if index + 1 < len(cells) and cells[index + 1].strip().isdigit():
                    whole = cells[index].replace(".", "")  # here a point can only group thousands
                    cells[index : index + 2] = [f"{whole}.{cells[index + 1].strip()}"]
            yield cells

    def find(self, pattern: str | re.Pattern[str] | None) -> list[int]:
        """The columns whose `column_key` matches."""
        return list(_matching(tuple(self.header), pattern)) if pattern else []

    def cells(self, column: int, most: int | None = None) -> list[str]:
        """The sample's cells in that column, but for empty ones."""
        cells = (row[column].strip() for row in self.sample if column < len(row))
        return list(islice((cell for cell in cells if cell.casefold() not in MISSING), most))

    def numbers(self, column: int, mark: str) -> list[float]:
        values = (parse_number(split_unit(cell)[0], mark) for cell in self.cells(column))
        return [value for value in values if value is not None]

    def mostly(self, column: int, test: Callable[[str], bool]) -> bool:
        cells = self.cells(column, 40)
        return 2 * sum(map(test, cells)) > len(cells)

    def is_aside(self, line: str) -> bool:
        """Whether a line that holds no reading was never meant to."""
        bare = line.strip(f' \t"\x1a{self.separator}')
        return (
            not bare
            or bool(_COMMENT.match(bare))
            or bool(self.format.ignore and re.search(self.format.ignore, line))
            or self.is_header(line)
        )

    def is_header(self, line: str) -> bool:
        first = self.header[:3]
        return first[0] in line and _trimmed(_cells(line, self.separator))[:3] == first


@lru_cache(64)
def _matching(header: tuple[str, ...], pattern: str | re.Pattern[str]) -> list[int]:
    matches = re.compile(pattern).fullmatch
    return [index for index, name in enumerate(header) if matches(column_key(name))]


def is_number(cell: str) -> bool:
    if cell.replace(".", "", 1).isdecimal():  # as most are, and a wide table has many
        return True
    number = split_unit(cell.strip())[0]
    return any(parse_number(number, mark) is not None for mark in ".,")


def read_numbers(cells: list[str], unit: Unit, mark: str) -> Floats:
    """In the column's unit, although a meter that changes range may write a cell in another."""
    digits, own = split_unit(first := cells[0].strip() if cells else "")
    suffix = first.removeprefix(digits) if own == unit else ""
    plain = [cell.removesuffix(suffix) for cell in cells] if suffix else cells
    if mark == ",":  # a point then groups thousands, which takes a closer look
        plain = [cell.replace(".", "?").replace(",", ".") for cell in plain]
    with suppress(ValueError):
        values = np.array(plain, np.float64)
        return np.where(abs(values) < OVERLOAD, values, np.nan)
    known = {cell: _number(cell.strip(), unit, mark) for cell in set(cells)}
    return np.array([known[cell] for cell in cells], np.float64)


def _number(cell: str, unit: Unit, mark: str) -> float:
    digits, own = split_unit(cell)
    value = parse_number(digits, mark)
    if value is None or abs(value) >= OVERLOAD or (own and own.quantity != unit.quantity):
        return math.nan
    return value * (own.scale / unit.scale if own else 1.0)


def find_sheet(source: Source, options: Options) -> Sheet:
    lines = source.head
    fallback, named = None, _of_named_fields(lines)
    if named and lines[named.first_line - 1].rstrip().endswith("}"):
        return named
    for number, line in enumerate(lines[:_PREAMBLE_LINES], 1):
        if fallback and number > fallback.first_line + 30:
            break
        for separator in _likely_separators(line):
            cells = _trimmed(_cells(line.lstrip("# "), separator))
            sheet = _with_header(cells, separator, number + 1, source, options) or (
                None if line.startswith("#") else _without_header(cells, separator, number, options)
            )
            sheet = sheet and _sampled(sheet, lines)
            if not sheet:
                continue
            is_timed = any(sheet.mostly(one, _is_value) for one in sheet.find(TIME_NAME))
            if sheet.has_header and (is_timed or sheet.format is not formats.GENERIC):
                return sheet
            if not fallback and not sheet.has_header:
                return _with_odd_first_rows(sheet, lines)
            fallback = fallback or sheet
    if fallback := fallback or named:
        return fallback
    first = next((line.strip()[:60] for line in lines if line.strip()), "")
    raise source.error(
        f"has no table of power, current or energy with rows of numbers: it starts with {first!r}. "
        "Name a column, or give its number, with --column"
    )


def _of_named_fields(lines: list[str]) -> Sheet | None:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    first = {number: fields_of(line) for number, line in islice(filled, _SAMPLE_ROWS)}
    found = {number: fields for number, fields in first.items() if len(fields) > 1}
    if 2 * len(found) <= len(first):
        return None
    header = list(dict.fromkeys(name for fields in found.values() for name in fields))
    sample = tuple([fields.get(name, "") for name in header] for fields in found.values())
    return Sheet(formats.GENERIC, ",", header, min(found), sample=sample, is_named=True)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in _WORD.findall(line)]
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _likely_separators(line: str) -> list[str]:
    """A comma may be a decimal mark and a space part of a name, so those two come last."""
    unquoted = re.sub('"[^"]*"', "", line)
    present = [one for one in SEPARATORS if one in unquoted and one != " "]
    present.sort(key=lambda one: -unquoted.count(one) / (3 if one == "," else 1))
    if not present:
        return [" ", ","] if line.strip() else []
    return [*present, " "] if re.match(r"\s*\d\S*\s\s+\S", line) else present  # aligned numbers


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_stamp(cell) or bool(_MEASURED.fullmatch(cell.strip()))


def _with_header(
    cells: list[str], separator: str, first_line: int, source: Source, options: Options
) -> Sheet | None:
    keys = [column_key(cell) for cell in cells]
    if not cells or 2 * sum(map(_is_value, cells[:20])) >= len(cells[:20]):
        return None
    for known in (*formats.FORMATS, formats.OTII):
        if all(any(re.fullmatch(need, key) for key in keys) for need in known.needs):
            if known is not formats.OTII:
                return Sheet(known, separator, cells, first_line)
            if unit := _otii_unit(source.name):
                named = [
                    f"{cell} ({unit})" if column_key(cell) == "value" else cell for cell in cells
                ]
                return Sheet(known, separator, named, first_line)
    chosen = set(map(column_key, options.column))
    is_telling = any(
        key in chosen
        or READING_NAME.fullmatch(key)
        or TIME_NAME.fullmatch(key)
        or header_unit(cell)
        for key, cell in zip(keys, cells, strict=True)
    )
    is_fit = is_telling and not any(map(is_stamp, cells[:40]))
    return Sheet(formats.GENERIC, separator, cells, first_line) if is_fit else None


def _otii_unit(path: str) -> str | None:
    """Otii names the quantity only in the file's name, and writes SI units."""
    match = re.search(r"\b(?:main|adc)[ _](power|current|energy)[^/]*$", path, re.IGNORECASE)
    return {"power": "W", "current": "A", "energy": "J"}[match[1].lower()] if match else None


def _without_header(cells: list[str], separator: str, line: int, options: Options) -> Sheet | None:
    """Formats whose rows name their own cells, and plain numbers if the user numbers columns."""
    header = [str(index) for index in range(1, len(cells) + 1)]
    known = formats.GENERIC
    keys = [column_key(cell) for cell in cells]
    if "Joules" in cells[1:-1]:
        return _perf_stat(cells, separator, line)
    if keys[:1] == ["time"] and "watts" in keys[:-1] and is_stamp(cells[1]):
        known = formats.PTDAEMON
        for name in ("Time", "Watts", "Volts", "Amps", "Mark"):
            if name.lower() in keys[:-1]:
                header[keys.index(name.lower()) + 1] = name
    elif not any(map(_is_value, cells[:2])):
        return None
    elif any(split_unit(cell)[1] for cell in cells) and any(map(is_stamp, cells)):
        if any(re.fullmatch(r"[\d.,]+ W", cell) for cell in cells):
            known = formats.NVIDIA_SMI._replace(wanted=())
    elif not any(column.isdigit() for column in options.column):
        return None
    return Sheet(known, separator, header, line, has_header=False)


def _perf_stat(cells: list[str], separator: str, line: int) -> Sheet:
    """[time,] [socket or CPU, [count,]] joules, `Joules`, event. Commas may be decimal too."""
    joins: tuple[int, ...] = ()
    unit = cells.index("Joules")
    if (
        separator == ","
        and unit > 1
        and re.fullmatch(r"\d+,\d\d", ",".join(cells[unit - 2 : unit]))
    ):
        unit -= 1
        joins = (unit - 1,)
    header = [""] * (unit - 1) + ["value", "unit", "event"]
    for index, cell in enumerate(cells[: unit - 1]):
        header[index] = "part" if cell[:1].isalpha() else "" if index else "time"
    return Sheet(formats.PERF_STAT, separator, header, line, joins, has_header=False)


def _sampled(sheet: Sheet, lines: list[str]) -> Sheet | None:
    """With its first rows, if those look like readings."""
    numbered = (
        (number, line)
        for number, line in enumerate(islice(lines, sheet.first_line - 1, None), sheet.first_line)
        if not sheet.is_aside(line)
    )
    first = list(islice(numbered, _SAMPLE_ROWS))
    rows = list(sheet.split(line for _, line in first))
    if rows and sheet.has_header and _holds_units(rows[0]):
        units = [cell.strip(" ()[]") for cell in rows.pop(0)] + [""] * len(sheet.header)
        header = [
            f"{name} ({unit})" if parse_unit(unit) and not header_unit(name) else name
            for name, unit in zip(sheet.header, units, strict=False)
        ]
        sheet = sheet._replace(header=header, first_line=first.pop(0)[0] + 1)
    if not rows:
        return None
    if _is_split_at_decimal_commas(sheet, rows):
        sheet = sheet._replace(joins=tuple(range(len(sheet.header))))
        rows = list(sheet.split(line for _, line in first))
    if sheet.format is formats.GENERIC and not _look_like_readings(sheet, rows[:_FIRST_ROWS]):
        return None
    following = enumerate(lines[first[0][0] - 1 : first[-1][0]], first[0][0])
    repeat = next((number for number, line in following if sheet.is_header(line)), None)
    return sheet._replace(
        sample=tuple(rows),
        preamble=tuple(lines[: sheet.first_line - 1]),
        rows_per_header=repeat and sum(number < repeat for number, _ in first),
    )


def _is_split_at_decimal_commas(sheet: Sheet, rows: list[list[str]]) -> bool:
    """Fractions of uneven length have lost their leading zeros, and cannot be put back."""
    doubled = [row for row in map(_trimmed, rows) if len(row) == 2 * len(sheet.header)]
    shapes = Counter(tuple(cell.isdigit() and len(cell) for cell in row[1::2]) for row in doubled)
    return any(
        all(shape) and count > 0.9 * len(doubled) > 0.4 * len(rows)
        for shape, count in shapes.items()
    )


def _with_odd_first_rows(sheet: Sheet, lines: list[str]) -> Sheet:
    """With no header to start from, a damaged first row must not pass for a title."""
    first_line, width = sheet.first_line, len(sheet.sample[0])
    for cells in sheet.split(reversed(lines[: first_line - 1])):
        if len(cells) != width or not any(map(_is_value, cells)):
            break
        first_line -= 1
    return sheet._replace(first_line=first_line)


def _look_like_readings(sheet: Sheet, rows: list[list[str]]) -> bool:
    """A title or a banner can pass for a header, but not for one with such rows under it."""

    def fits(row: list[str]) -> bool:
        if sheet.separator == " " and 2 * sum(map(_is_value, row)) < len(row):
            return False
        return any(map(is_number, row)) and 2 * len(row) > len(sheet.header)

    if sheet.has_header and re.search("Joules power(_core)?/", " ".join(rows[0])):
        return False  # perf stat's own heading says less than its rows do
    return any(map(_is_value, rows[0])) and 2 * sum(map(fits, rows)) >= len(rows)


def _holds_units(cells: list[str]) -> bool:
    """Or placeholders for them."""
    bare = [cell.strip(" ()[]") for cell in cells]
    is_brief = all(len(cell) <= 5 or cell.casefold() in MISSING for cell in bare)
    return not any(map(_is_value, cells)) and (is_brief or any(map(parse_unit, bare)))
