"""Everything that has to be settled before a table's rows can be read."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wattline.core.errors import WattlineError
from wattline.logs import formats
from wattline.logs.columns import UNITS_NAME, Column, choose_columns, named_column, unit_of
from wattline.logs.keys import device_columns
from wattline.logs.options import Options
from wattline.logs.sheet import TIME_NAME, Sheet, is_number
from wattline.logs.source import Source
from wattline.logs.stamps import DAY_S, is_stamp
from wattline.logs.table import SUMMARY, column_key, decimal_marks
from wattline.logs.units import Unit, header_unit, parse_unit, split_unit

UNIX_S = (8e8, 4e9)  # 1995 to 2096: only one unit puts a number in this range
SERIAL_OF_1970_S = 25569 * DAY_S  # spreadsheets count days from the end of 1899
FOOTER_LINES = 8
_TOPOLOGY = "package|die|node|core|cpu"
_NOT_THE_TIME = r"(.*_)?(cpu|user|sys|idle|gpu|zone|delta|step)_?time(_.*)?|time_?zone"


class Timing(NamedTuple):
    """One of the first three is set."""

    stamp: tuple[int, ...] = ()  # a date and a time of day, in one column or two
    number: tuple[int, Unit] | None = None
    interval_s: float | None = None
    fraction: int | None = None  # of a second, in a column of its own
    is_length: bool = False  # the number is each row's own duration


class Layout(NamedTuple):
    sheet: Sheet
    marks: dict[int, str]  # each numeric column's decimal mark
    timing: Timing
    columns: list[Column]
    numbers: dict[int, Unit]  # every column that is read as numbers
    keys: tuple[int, ...]
    phases: int | None
    widths: tuple[int, int]  # the fewest cells that a row may have, and the most with content
    # turbostat follows each total with its parts. The total has a dash in this column, or else
    # is known by coming first under the header.
    summary: int | None
    only_under_header: bool
    row_units: int | None  # a column of units that differ from row to row
    asked: tuple[str, ...]  # the devices that --column names

    def sums_up(self, cells: list[str]) -> bool:
        """For one of the last rows. In a column of devices, `total` is only another device."""
        first = next((index for index, cell in enumerate(cells) if cell.strip()), None)
        if first is None or first in self.keys:
            return False
        return bool(SUMMARY.fullmatch(cells[first].strip()))


def plan(sheet: Sheet, options: Options, source: Source) -> Layout:
    summary = None
    if sheet.format is formats.TURBOSTAT:
        dashed = (one for one in sheet.find(_TOPOLOGY) if sheet.sample[0][one : one + 1] == ["-"])
        summary = next(dashed, None)
        if summary is not None:
            rows = tuple(row for row in sheet.sample if row[summary : summary + 1] == ["-"])
            sheet = sheet._replace(sample=rows)
    mark = options.decimal or _decimal_mark(sheet)
    timing = _timing(sheet, options, source, mark)
    clock = timing.number[:1] if timing.number else timing.stamp
    keys = device_columns(sheet, clock, mark, options, source)
    asked = _asked_devices(sheet, keys, options)
    options = replace(options, column=[name for name in options.column if name not in asked])
    numbers = dict([timing.number] if timing.number else [])
    columns = choose_columns(sheet, options, source, clock, keys, mark)
    for column in columns:
        numbers |= dict(filter(None, (column.voltage, column.current, column.factor)))
        numbers[column.position] = column.unit
    if timing.fraction is not None:
        numbers[timing.fraction] = Unit("time", 1.0)
    marks = {one: options.decimal or _own_mark(sheet, one, mark, source) for one in numbers}
    phases = next(iter(sheet.find(sheet.format.phases)), None)
    if options.phases:
        phases = named_column(sheet, options.phases, source, "--phases")
    needed = max(*numbers, *timing.stamp, *keys, 0) + 1
    widths = _widths(sheet, needed)
    has_parts = summary is None and _lists_parts(sheet, columns[0].position, mark)
    varied = (one for one in sheet.find(UNITS_NAME) if len(set(sheet.cells(one))) > 1)
    row_units = next(varied, None) if len(columns) == 1 and not columns[0].voltage else None
    return Layout(
        *(sheet, marks, timing, columns, numbers, keys, phases, widths, summary, has_parts),
        row_units,
        asked,
    )


def _lists_parts(sheet: Sheet, index: int, mark: str) -> bool:
    if sheet.format is not formats.TURBOSTAT or not sheet.rows_per_header:
        return False
    first = sheet._replace(sample=sheet.sample[: sheet.rows_per_header])
    total, *parts = first.numbers(index, mark) or [0.0]
    return abs(total - sum(parts)) <= 0.05 * total


def _widths(sheet: Sheet, needed: int) -> tuple[int, int]:
    """A cell too few or too many shifts the others, so only empty ones at the end may differ."""
    if sheet.format.ragged:
        return needed, 10**6
    usual = Counter(map(len, sheet.sample)).most_common(1)[0][0]
    filled = (
        max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)
        for row in sheet.sample
        if len(row) >= min(usual, len(sheet.header))
    )
    most = usual if sheet.format.name == "hwinfo" else 0  # sensors may appear after its header
    return max(min(*filled, len(sheet.header)), needed), max(len(sheet.header), most)


def _decimal_mark(sheet: Sheet) -> str:
    cells = {split_unit(cell.strip())[0] for row in sheet.sample[:30] for cell in row[:40]}
    return "," if decimal_marks(cells) == {","} else "."


def _own_mark(sheet: Sheet, index: int, usual: str, source: Source) -> str:
    """The column's own cells decide, and the table's other cells where they cannot."""
    cells = [split_unit(cell)[0] for cell in sheet.cells(index)]
    votes = Counter(mark for cell in cells[::4] + cells[:8] for mark in decimal_marks([cell]))
    if votes:
        return votes.most_common(1)[0][0]
    unclear = next((cell for cell in cells if "," in cell and is_number(cell)), None)
    if unclear and "," not in decimal_marks(cells) and usual == ".":
        raise source.error(
            f"has numbers such as {unclear}, which can be read in two ways: pass --decimal , or "
            "--decimal ."
        )
    return "," if unclear else usual


def _asked_devices(sheet: Sheet, keys: tuple[int, ...], options: Options) -> tuple[str, ...]:
    if not keys or sheet.format is formats.PERF_STAT:
        return ()
    return tuple(
        name
        for name in options.column
        if not name.isdecimal() and not sheet.find(re.escape(column_key(name)) + r"(_[^\W_]+)?")
    )


def _timing(sheet: Sheet, options: Options, source: Source, mark: str) -> Timing:
    if lengths := sheet.find(sheet.format.length):
        return Timing(number=(lengths[0], Unit("time", 1.0)), is_length=True)
    if options.time:
        found = [named_column(sheet, options.time, source, "--time")]
    elif options.interval:
        return Timing(interval_s=options.interval)
    else:
        found = sheet.find(sheet.format.time) or _time_columns(sheet)
    stamps = [index for index in found if sheet.mostly(index, is_stamp)]
    numbers = [one for one in found if one not in stamps and sheet.mostly(one, is_number)]
    fraction = next(iter(sheet.find("fractional_seconds")), None)
    units = {index: _time_unit(sheet, index, options, mark) for index in numbers}
    timed = [(index, unit) for index, unit in units.items() if unit and _rises(sheet, index, mark)]
    stamp = _stamp_columns(sheet, stamps)
    is_coarse = stamp and fraction is None and _repeats(sheet, stamp)
    if timed and (not stamp or is_coarse):
        return Timing(number=timed[0], fraction=fraction)
    if stamp:
        return Timing(stamp, fraction=fraction)
    if numbers and (unit := units[numbers[0]]):
        return Timing(number=(numbers[0], unit))
    if numbers:
        raise source.error(
            f"gives no unit for {sheet.header[numbers[0]]}: pass --time-unit with one such as s "
            "or ms, or --interval SECONDS"
        )
    if found and (cells := sheet.cells(found[0])):
        raise source.error(
            f"has {cells[0][:40]!r} in {sheet.header[found[0]]}, which is not a whole time: pass "
            "--time COLUMN or --interval SECONDS"
        )
    for line in sheet.preamble[-2:]:  # turbostat, after running a command
        if (stated := re.fullmatch(r"(\d+\.\d+) sec", line.strip())) and float(stated[1]):
            return Timing(interval_s=float(stated[1]))
    raise source.error("has no column of times: pass --interval SECONDS, or --time COLUMN")


def _time_columns(sheet: Sheet) -> list[int]:
    named = [one for one in sheet.find(TIME_NAME) if one not in sheet.find(_NOT_THE_TIME)]
    if sheet.format is formats.TURBOSTAT:
        return named
    others = [one for one in range(min(len(sheet.header), 40)) if one not in named]
    stamped = [one for one in others if sheet.mostly(one, is_stamp)]
    in_seconds = [
        one for one in others if (u := header_unit(sheet.header[one])) and u.quantity == "time"
    ]
    in_seconds = [
        one
        for one in in_seconds
        if one not in sheet.find(".*(fractional|interval|duration|delta).*")
    ]
    return named + stamped + in_seconds


def _stamp_columns(sheet: Sheet, stamps: list[int]) -> tuple[int, ...]:
    whole: list[int] = []
    dates: list[int] = []
    clocks: list[int] = []
    for index in stamps:
        cell = next(filter(is_stamp, sheet.cells(index)))
        is_clock = re.fullmatch(r"\d+:[\d:., ]+([ap]\.?m\.?)?", cell, re.IGNORECASE)
        is_midnight = all(
            re.search(r"^[^:]*$|[ T]0?0:00(:00)?$", one) for one in sheet.cells(index)
        )
        (clocks if is_clock else dates if is_midnight else whole).append(index)
    return tuple(whole[:1] or dates[:1] + clocks[:1])


def _repeats(sheet: Sheet, stamp: tuple[int, ...]) -> bool:
    cells = sheet.cells(stamp[-1])
    return len(set(cells)) < 0.9 * len(cells)


def _rises(sheet: Sheet, index: int, mark: str) -> bool:
    changes = np.diff(sheet.numbers(index, mark))
    return not len(changes) or bool(np.sum(changes > 0) > 3 * np.sum(changes < 0))


def _time_unit(sheet: Sheet, index: int, options: Options, mark: str) -> Unit | None:
    unit = (
        parse_unit(options.time_unit) if options.time_unit else unit_of(sheet, index, stated=True)
    )
    if unit and unit.quantity == "time":
        return unit
    if options.time_unit:
        raise WattlineError(f"--time-unit {options.time_unit} is not one such as s, ms, us or min")
    first = next(iter(sheet.numbers(index, mark)), 0.0)
    for scale in (1.0, 1e-3, 1e-6, 1e-9):
        if UNIX_S[0] < first * scale < UNIX_S[1]:
            return Unit("time", scale)
    if unit := unit_of(sheet, index):
        return unit if unit.quantity == "time" else None
    is_date = index in sheet.find(".*date.*") or sheet.format is not formats.GENERIC
    is_serial = is_date and UNIX_S[0] < first * DAY_S - SERIAL_OF_1970_S < UNIX_S[1]
    return Unit("time", DAY_S) if is_serial else None
