"""Splits the regular blocks of a table into columns, with polars or else with numpy.

Either gives up on a block that has anything unusual in it. That block is then read line by line,
which finds what is wrong, so the result never depends on which libraries are installed.
"""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints
from wattline.core.extras import import_extra
from wattline.logs import formats
from wattline.logs.layout import FOOTER_LINES, Layout
from wattline.logs.sheet import read_numbers
from wattline.logs.source import BLOCK_BYTES, lines_of
from wattline.logs.units import OVERLOAD, split_unit

_AHEAD = 2
_PADDING = ' \t"'
_AS_POINTS = bytes.maketrans(b".,", b"?.")  # beside decimal commas, a point groups thousands
_WORTH_POLARS = 3  # blocks: numpy has read fewer before polars is imported
_SECONDS = re.compile(r"(.*?\d:\d\d:)\d\d(?:[.,]\d+)?([-+ A-Z].*|)")


class Parsed(NamedTuple):
    height: int
    numbers: dict[int, Floats]
    texts: dict[int, Any]
    stamps: list[list[str]]  # by column
    # Where those are whole minutes: how many rows each has, and every row's seconds.
    minutes: tuple[Ints, Floats] | None = None


class BulkReader:
    def __init__(self, layout: Layout, texts: list[int]) -> None:
        self._layout = layout
        self._texts = texts
        sheet = layout.sheet
        self._width = len(sheet.sample[0])
        self._suffixes = {
            index: cell.removeprefix(split_unit(cell)[0])
            for index in layout.numbers
            for cell in sheet.cells(index, 1)
            if split_unit(cell)[1] == layout.numbers[index]
        }
        self.parse = self._with_numpy  # until the table proves large
        self._can_read = (
            layout.widths[0] <= self._width <= layout.widths[1] + 1
            and not (sheet.joins or sheet.is_named)
            and sheet.format not in (formats.PERF_STAT, formats.TURBOSTAT)  # they skip rows
            and not set(texts) & set(layout.numbers)
        )

    def read(self, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, Parsed | None]]:
        first = list(islice(blocks, _WORTH_POLARS))
        is_large = self._can_read and len(first) == _WORTH_POLARS
        if is_large:
            # Once glibc has freed so much at a time, it reuses each block's memory instead of
            # handing it back and faulting it in again.
            np.empty(7 * BLOCK_BYTES, np.uint8)
        blocks = chain(first, blocks)
        if is_large and len(set(self._layout.marks.values())) == 1 and _can_use_polars():
            self.parse = self._with_polars
            return _ahead(self.parse, blocks)
        return ((block, self.parse(block)) for block in blocks)

    def _with_numpy(self, block: bytes) -> Parsed | None:
        layout = self._layout
        if not self._can_read or not self._has_every_cell(block, count := block.count(b"\n")):
            return None
        used = sorted({*layout.numbers, *layout.timing.stamp, *self._texts})
        marks = layout.marks
        if all(marks.get(index) == "," for index in used) and layout.sheet.separator != ",":
            block, marks = block.translate(_AS_POINTS), dict.fromkeys(marks, ".")
        plain = {index for index, mark in marks.items() if mark == "."} - self._suffixes.keys()
        types = [(str(index), np.float64 if index in plain else object) for index in used]
        lines = lines_of(block)
        if not lines[0].strip():  # numpy warns of a block with no rows
            return None
        try:
            table = np.loadtxt(
                lines,
                [*types, ("last", "U1")],  # so that a short row cannot make up for a long one
                delimiter=layout.sheet.separator,
                comments=None,
                quotechar='"',
                usecols=[*used, self._width - 1],
                ndmin=1,
            )
        except ValueError:
            return None
        numbers = {
            index: table[str(index)].copy()
            if index in plain
            else read_numbers(table[str(index)].tolist(), unit, marks[index])
            for index, unit in layout.numbers.items()
        }
        if len(table) != count or not _are_readings(numbers):
            return None
        texts = {
            index: np.fromiter(map(str.strip, table[str(index)].tolist(), repeat(_PADDING)), object)
            for index in self._texts
        }
        stamps = [table[str(index)].tolist() for index in layout.timing.stamp]
        return Parsed(count, numbers, texts, stamps)

    def _has_every_cell(self, block: bytes, rows: int) -> bool:
        """And no footer."""
        sheet, end = self._layout.sheet, len(block) - 1
        separators = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(sheet.separator))
        for _ in range(FOOTER_LINES):
            end = block.rfind(b"\n", 0, max(end, 0))
        if self._width > self._layout.widths[1]:  # a cell with no name must be empty
            empty = (block.count(f"{sheet.separator}{one}".encode()) for one in ("\n", "\r\n"))
            if sum(empty) < rows:
                return False
        has_footer = any(map(self._layout.sums_up, sheet.split(lines_of(block[end + 1 :]))))
        return rows > 0 and separators == rows * (self._width - 1) and not has_footer

    def _with_polars(self, block: bytes) -> Parsed | None:
        polars, layout = import_extra("polars", "logs"), self._layout
        plain = layout.numbers.keys() - self._suffixes
        if (self._texts or layout.timing.stamp) and not block.isascii():
            block = "\n".join([*lines_of(block), ""]).encode()
        try:
            frame = polars.read_csv(
                block,
                has_header=False,
                separator=layout.sheet.separator,
                decimal_comma="," in layout.marks.values(),
                columns=sorted({*layout.numbers, *layout.timing.stamp, *self._texts}),
                schema={
                    str(index): polars.Float64 if index in plain else polars.String
                    for index in range(self._width)
                },
            )
            for index, suffix in self._suffixes.items():
                digits = frame[str(index)].str.strip_chars().str.strip_suffix(suffix)
                frame = frame.with_columns(digits.cast(polars.Float64))
            numbers = {index: frame[str(index)].to_numpy() for index in layout.numbers}
            if not self._has_every_cell(block, frame.height) or not _are_readings(numbers):
                return None
            texts = {
                index: frame[str(index)].fill_null("").str.strip_chars(_PADDING).to_numpy()
                for index in self._texts
            }
            stamps = [frame[str(index)].fill_null("") for index in layout.timing.stamp]
            return Parsed(frame.height, numbers, texts, *_by_minute(polars, stamps))
        except polars.exceptions.PolarsError:
            return None


def _can_use_polars() -> bool:
    """Under `ulimit -v`, which is usual on login nodes, polars aborts the process."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            return False
    return bool(find_spec("polars"))


def _ahead(
    parse: Callable[[bytes], Parsed | None], blocks: Iterator[bytes]
) -> Iterator[tuple[bytes, Parsed | None]]:
    """Parses the next blocks in threads, while this one is integrated."""
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[tuple[bytes, Future[Parsed | None]]] = deque()
    with ThreadPoolExecutor(_AHEAD) as pool:
        for block in blocks:
            pending.append((block, pool.submit(parse, block)))
            if len(pending) > _AHEAD:
                block, future = pending.popleft()
                yield block, future.result()
        yield from ((block, future.result()) for block, future in pending)


def _are_readings(numbers: dict[int, Floats]) -> bool:
    return all(-OVERLOAD < one.min() <= one.max() < OVERLOAD for one in numbers.values())


def _by_minute(
    polars: Any, columns: list[Any]
) -> tuple[list[list[str]], tuple[Ints, Floats] | None]:
    """Stamps of one shape differ mostly in their seconds, so each minute is read only once."""
    if shape := columns and _SECONDS.fullmatch(columns[-1][0]):
        *dates, clocks = columns
        start, end = shape.groups()
        heads = clocks.str.slice(0, len(start))
        seconds = clocks.str.slice(len(start)).str.strip_suffix(end)
        if "," in clocks[0]:
            seconds = seconds.str.replace(",", ".", literal=True)
        within = seconds.cast(polars.Float64, strict=False).to_numpy()
        runs = (dates[0] + "\n" + heads if dates else heads).rle().struct.unnest()
        minutes = runs["value"].to_list()
        if (
            0 <= within.min() <= within.max() < 61
            and all(minute.endswith(":") for minute in minutes)
            and clocks.str.ends_with(end).all()
        ):
            rows = (f"{minute}00{end}".split("\n", len(dates)) for minute in minutes)
            return list(map(list, zip(*rows, strict=True))), (runs["len"].to_numpy(), within)
    return [column.to_list() for column in columns], None
