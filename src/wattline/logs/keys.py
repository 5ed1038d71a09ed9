"""Finds the columns that tell apart the devices which share a table."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from wattline.logs import formats
from wattline.logs.sheet import Sheet, is_number
from wattline.logs.stamps import Stamps, is_stamp

# Under these a whole number may be a device, or else a load, a reading or the row's own number.
_MAYBE_DEVICE = r"gpu|sensor|cpu|package|rank|(.*_)?(id|index|socket|port|outlet|plug|psu|meter)"
_MOST_COLUMNS, _FEWEST_ROUNDS = 40, 3


def device_columns(sheet: Sheet, clock: tuple[int, ...], mark: str) -> tuple[int, ...]:
    """`clock` are the columns of times, if those may be used to tell."""
    found = sheet.find(sheet.format.keys)
    if sheet.format is formats.PERF_STAT:
        return tuple(found)
    if sheet.format is formats.GENERIC:
        named = [one for one in found if _names_devices(sheet, one)]
        return (*named, *_unnamed(sheet, named, clock, mark)) if clock else tuple(named)
    if not sheet.has_header and sheet.format.keys:
        found = [one for one in range(len(sheet.header)) if sheet.mostly(one, _names_gpu)]
    # nvidia-smi names a GPU in several ways, of which some are the same for all.
    devices = {one: sum(count > 1 for count in Counter(sheet.cells(one)).values()) for one in found}
    best = max(devices, key=devices.__getitem__, default=None)
    return (best,) if best is not None and devices[best] > 1 else ()


def _names_gpu(cell: str) -> bool:
    return bool(re.fullmatch(r"GPU-[-\w]+|\w+:\w\w:\w\w\.\d", cell)) and not is_stamp(cell)


def _names_devices(sheet: Sheet, index: int) -> bool:
    """One name is enough: where series follow each other, a second may come much later."""
    labels = sheet.cells(index)
    if not sheet.mostly(index, is_number):
        return 2 * len(labels) > len(sheet.sample)
    if index in sheet.find("gpu|sensor"):
        return _come_round(labels)
    return all(label.isdecimal() for label in labels[:9])


def _unnamed(sheet: Sheet, named: list[int], clock: tuple[int, ...], mark: str) -> list[int]:
    """Other columns, where the rows of one moment have the same labels again and again."""

    def rows(*columns: int) -> list[tuple[str, ...]]:
        return [tuple(row[one] for one in columns if one < len(row)) for row in sheet.sample]

    def kinds(*columns: int) -> int:
        return len(set(rows(*columns)))

    moments, keys = Counter(rows(*clock)), list(named)
    may_be_numbers = sheet.find(_MAYBE_DEVICE) if len(moments) >= _FEWEST_ROUNDS else []
    others = set(range(len(sheet.header))) - {*clock, *sheet.find(sheet.format.phases)}
    for index in sorted(others)[:_MOST_COLUMNS]:
        is_figure = index not in may_be_numbers and sheet.mostly(index, is_number)
        if is_figure or (count := kinds(*keys, index)) == kinds(*keys):
            continue
        if sheet.mostly(index, is_stamp):
            continue
        if count <= max(moments.values()) and kinds(*clock, *keys, index) > kinds(*clock, *keys):
            keys.append(index)
        elif _come_round(sheet.cells(index)) and _are_written_at_once(sheet, clock, count, mark):
            return [index]
    # Neither a logger that is faster than its clock, nor one that writes each change of state
    # twice, so that a moment begins with the label with which the last one ended.
    is_told_apart = 1.5 * kinds(*clock, *named) < kinds(*clock, *keys) > 0.9 * len(sheet.sample)
    steps = pairwise(zip(rows(*clock), rows(*keys), strict=True))
    stays = [before[1] == after[1] for before, after in steps if before[0] != after[0]]
    return keys[len(named) :] if is_told_apart and sum(stays) <= 0.9 * len(stays) else []


def _come_round(labels: list[str]) -> bool:
    """Whether a few labels take turns, in the same order again and again."""
    count = len(set(labels))
    return (
        1 < count <= len(labels) / 2
        and len(set(pairwise(labels))) <= 2 * count
        and sum(one != other for one, other in pairwise(labels)) > 0.9 * (len(labels) - 1)
    )


def _are_written_at_once(sheet: Sheet, clock: tuple[int, ...], count: int, mark: str) -> bool:
    """Whether rounds of so many rows follow each other closely, unlike a state that alternates."""
    clocks = (re.search(r"\d+:[\d:.,]+", cell) for cell in sheet.cells(clock[-1]))
    stamps = Stamps()
    times = sheet.numbers(clock[-1], mark) or [
        stamps.seconds(one[0]) or 0.0 for one in clocks if one
    ]
    steps = np.sort(abs(np.diff(times)))
    within = len(steps) * (count - 1) // count
    return len(times) >= _FEWEST_ROUNDS * count and bool(
        steps[within * 3 // 4] < np.median(steps[within:]) / 3
    )
