"""Finds the columns that tell apart the devices which share a table."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice, pairwise

import numpy as np

from wattline.core.arrays import Floats, quantile
from wattline.logs import formats
from wattline.logs.options import Options
from wattline.logs.sheet import READING_NAME, Sheet, is_number
from wattline.logs.source import Source, lines_of
from wattline.logs.stamps import Stamps, WrongOrderError, is_stamp
from wattline.logs.table import column_key, parse_number
from wattline.logs.units import header_unit, split_unit

# Under these a whole number may be a device, or else a load, a reading or the row's own number.
_MAYBE_DEVICE = (
    r"(?!sample|row|process|thread)"
    r"(gpu|sensor|cpu|package|rank|(.*_)?(id|index|socket|port|outlet|plug|psu|meter))"
)
_MOST_COLUMNS, _FEWEST_ROUNDS, _SAMPLE_ROWS, _FEW_LABELS = 40, 3, 1000, 16


def device_columns(
    sheet: Sheet, clock: tuple[int, ...], mark: str, options: Options, source: Source
) -> tuple[int, ...]:
    """`clock` are the columns of times."""
    found = sheet.find(sheet.format.keys)
    if sheet.format is formats.PERF_STAT:
        return tuple(found)
    if sheet.format is formats.GENERIC:
        if not (labels := _label_columns(sheet, clock, options)):
            return ()
        # Finding the earliest rows takes a pass over the file, which plain names do not need.
        is_in_doubt = any(one not in found or sheet.mostly(one, is_number) for one in labels)
        is_sorted = options.out_of_order == "sort" and bool(clock) and is_in_doubt
        sheet = sheet._replace(sample=_first_rows(sheet, clock, mark, source, is_sorted=is_sorted))
        named = [one for one in found if one in labels and _names_devices(sheet, one, clock, mark)]
        return (*named, *_unnamed(sheet, labels, named, clock, mark)) if clock else tuple(named)
    if not sheet.has_header and sheet.format.keys:
        found = [one for one in range(len(sheet.header)) if sheet.mostly(one, _names_gpu)]
    # nvidia-smi names a GPU in several ways, of which some are the same for all.
    devices = {one: sum(count > 1 for count in Counter(sheet.cells(one)).values()) for one in found}
    best = max(devices, key=devices.__getitem__, default=None)
    return (best,) if best is not None and devices[best] > 1 else ()


def _names_gpu(cell: str) -> bool:
    return bool(re.fullmatch(r"GPU-[-\w]+|\w+:\w\w:\w\w\.\d", cell)) and not is_stamp(cell)


def _label_columns(sheet: Sheet, clock: tuple[int, ...], options: Options) -> list[int]:
    """Those that may name devices: not times, phases or figures."""
    phases = re.escape(column_key(options.phases)) if options.phases else sheet.format.phases
    taken = {*clock, *sheet.find(phases)}
    may_be_numbers = {*sheet.find(sheet.format.keys), *sheet.find(_MAYBE_DEVICE)}
    return [
        one
        for one in sorted({*range(min(len(sheet.header), _MOST_COLUMNS)), *may_be_numbers} - taken)
        if (one in may_be_numbers or not sheet.mostly(one, is_number))
        and not sheet.mostly(one, is_stamp)
    ]


def _first_rows(
    sheet: Sheet, clock: tuple[int, ...], mark: str, source: Source, *, is_sorted: bool
) -> tuple[list[str], ...]:
    """Enough for several rounds of many devices, in the order in which they will be read."""
    every = (line for block in source.blocks() for line in lines_of(block))
    lines = islice(every if is_sorted else source.head, sheet.first_line - 1, None)
    rows = sheet.split(line for line in lines if not sheet.is_aside(line))
    timed = (row for row in rows if all("".join(row[one : one + 1]).strip() for one in clock))
    if is_sorted:
        return tuple(heapq.nsmallest(_SAMPLE_ROWS, timed, _time_of_row(sheet, clock, mark)))
    return tuple(islice(timed, _SAMPLE_ROWS))


def _time_of_row(sheet: Sheet, clock: tuple[int, ...], mark: str) -> Callable[[list[str]], float]:
    """Only to tell the order and pace of rows, so in any unit. Infinite for a broken one."""
    stamps = Stamps() if sheet.mostly(clock[-1], is_stamp) else None

    def time_of(row: list[str]) -> float:
        text = " ".join(row[one].strip() for one in clock)
        try:
            time = stamps.seconds(text) if stamps else parse_number(split_unit(text)[0], mark)
        except WrongOrderError:
            assert stamps
            stamps.order, stamps.order_is_proven = "mdy", True
            time = stamps.seconds(text)
        return math.inf if time is None else time

    return time_of


def _steps(sheet: Sheet, clock: tuple[int, ...], mark: str) -> Floats:
    times = np.array([*map(_time_of_row(sheet, clock, mark), sheet.sample)])
    return np.asarray(np.diff(times[np.isfinite(times)]))


def _cells_by_row(sheet: Sheet, *columns: int) -> list[tuple[str, ...]]:
    return [tuple(row[one] for one in columns if one < len(row)) for row in sheet.sample]


def _names_devices(sheet: Sheet, index: int, clock: tuple[int, ...], mark: str) -> bool:
    """One name is enough: where series follow each other, a second may come much later."""
    labels = sheet.cells(index)
    count, are_numbers = len(set(labels)), sheet.mostly(index, is_number)
    if are_numbers and not all(label.isdecimal() for label in labels[:9]):
        return False
    if count == 1:  # as is the load of an idle GPU
        is_filled = len(labels) > 0.99 * len(sheet.sample) - 1
        return is_filled and not (are_numbers and index in sheet.find("gpu|sensor"))
    if not are_numbers or index in sheet.find("device|channel|.*_(id|index)"):
        return 2 * len(labels) > len(sheet.sample)
    if _come_round(labels) or (count > _FEW_LABELS and _recur_evenly(labels)):
        return True
    if not clock or not len(steps := _steps(sheet, clock, mark)):
        return False
    # A load or a reading has one logger behind it, with one pace. Devices have a pace each.
    has_one_pace = np.mean(abs(steps) <= quantile(abs(steps), 0.75) / 2) < 0.02
    changes = sum(one != other for one, other in pairwise(labels))
    follow_each_other = changes == count - 1 == min(np.sum(steps < 0), np.sum(steps > 0))
    return (
        count <= max(_FEW_LABELS, *Counter(_cells_by_row(sheet, *clock)).values())
        and len(set(_cells_by_row(sheet, *clock, index))) > 0.9 * len(sheet.sample)
        and bool(follow_each_other or not has_one_pace)
    )


def _unnamed(
    sheet: Sheet, labels: list[int], named: list[int], clock: tuple[int, ...], mark: str
) -> list[int]:
    """Other columns, where the rows of one moment have the same labels again and again."""

    def kinds(*columns: int) -> int:
        return len(set(_cells_by_row(sheet, *columns)))

    moments, keys = Counter(_cells_by_row(sheet, *clock)), list(named)
    readings = _reading_columns(sheet)
    # A package's power, say, which is repeated in the row of each of its cores.
    is_repeated = kinds(*readings) > 2 * kinds(*named) and (
        kinds(*clock, *named, *readings) == kinds(*clock, *named)
    )
    if len(moments) < 2 or is_repeated:
        return []
    for index in labels:
        is_figure = len(moments) < _FEWEST_ROUNDS and sheet.mostly(index, is_number)
        if is_figure or (count := kinds(*keys, index)) == kinds(*keys):
            continue
        if count <= max(moments.values()) and kinds(*clock, *keys, index) > kinds(*clock, *keys):
            keys.append(index)
        elif _come_round(sheet.cells(index)) and _are_at_once(_steps(sheet, clock, mark), count):
            return [index]
    # Neither a logger that is faster than its clock, nor one that writes each change of state
    # twice, so that a moment begins with the label with which the last one ended.
    is_told_apart = 1.5 * kinds(*clock, *named) < kinds(*clock, *keys) > 0.9 * len(sheet.sample)
    steps = pairwise(zip(_cells_by_row(sheet, *clock), _cells_by_row(sheet, *keys), strict=True))
    stays = [before[1] == after[1] for before, after in steps if before[0] != after[0]]
    return keys[len(named) :] if is_told_apart and sum(stays) <= 0.9 * len(stays) else []


def _reading_columns(sheet: Sheet) -> list[int]:
    units = enumerate(map(header_unit, sheet.header))
    with_unit = [index for index, unit in units if unit and unit.quantity != "time"]
    return with_unit or sheet.find(READING_NAME)


def _come_round(labels: list[str]) -> bool:
    """Whether a few labels take turns, in the same order again and again."""
    count = len(set(labels))
    return (
        1 < count <= len(labels) / 2
        and len(set(pairwise(labels))) <= 2 * count
        and sum(one != other for one, other in pairwise(labels)) > 0.9 * (len(labels) - 1)
    )


def _recur_evenly(labels: list[str]) -> bool:
    """Whether each of many labels comes about once in a round, in whatever order."""
    count, apart = len(set(labels)), []
    last: dict[str, int] = {}
    for row, label in enumerate(labels):
        if label in last:
            apart.append(row - last[label])
        last[label] = row
    return sum(count / 2 <= one <= 2 * count for one in apart) > max(0.75 * len(apart), count)


def _are_at_once(steps: Floats, count: int) -> bool:
    """Whether rounds of so many rows follow each other closely, unlike a state that alternates."""
    steps = np.sort(abs(steps))
    within = len(steps) * (count - 1) // count
    return len(steps) + 1 >= _FEWEST_ROUNDS * count and bool(
        steps[within * 3 // 4] < np.median(steps[within:]) / 3
    )
