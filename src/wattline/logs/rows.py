"""Reads a table's rows as arrays, a block at a time, and keeps account of the broken ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattline.core.arrays import Flags, Floats, Ints
from wattline.logs.bulk import BulkReader, Parsed
from wattline.logs.layout import FOOTER_LINES, Layout
from wattline.logs.sheet import read_numbers
from wattline.logs.source import Source, lines_of
from wattline.logs.stamps import Stamps
from wattline.logs.trace import Faults

Texts = NDArray[np.object_]
_PIECE_BYTES = 2**16
_PAUSED = "paused"  # the label of an empty row that the meter server writes


class Rows(NamedTuple):
    lines: Ints
    seconds: Floats | None  # from stamps
    numbers: dict[int, Floats]  # by column, in its own unit; NaN if unreadable, infinite in a pause
    texts: dict[int, Texts]

    def where(self, chosen: Flags | Ints) -> "Rows":
        return Rows(
            self.lines[chosen],
            None if self.seconds is None else self.seconds[chosen],
            {index: values[chosen] for index, values in self.numbers.items()},
            {index: values[chosen] for index, values in self.texts.items()},
        )

    @classmethod
    def joined(cls, blocks: list["Rows"]) -> "Rows":
        first, seconds = blocks[0], [rows.seconds for rows in blocks if rows.seconds is not None]
        return cls(
            np.concatenate([rows.lines for rows in blocks]),
            np.concatenate(seconds) if seconds else None,
            {one: np.concatenate([rows.numbers[one] for rows in blocks]) for one in first.numbers},
            {one: np.concatenate([rows.texts[one] for rows in blocks]) for one in first.texts},
        )


class RowReader:
    def __init__(self, source: Source, layout: Layout, stamps: Stamps, faults: Faults) -> None:
        self._source = source
        self._layout = layout
        self._stamps = stamps
        self._faults = faults
        self._after_header = True
        self._line = layout.sheet.first_line  # the next to be read
        sheet = layout.sheet
        labels = [one for one in (layout.phases, layout.row_units) if one is not None]
        self._texts = list({*layout.keys, *labels, *sheet.find(sheet.format.latest_by)})

    def __iter__(self) -> Iterator[Rows]:
        bulk = BulkReader(self._layout, self._texts)
        for block, parsed in bulk.read(self._blocks()):
            if rows := self._from_bulk(parsed):
                yield rows
            elif pieces := list(_pieces(block)):
                # One odd line slows only the piece that it is in.
                yield Rows.joined(
                    [
                        self._from_bulk(bulk.parse(piece))
                        or self._line_by_line(lines_of(piece), is_last=piece is pieces[-1])
                        for piece in pieces
                    ]
                )

    def _blocks(self) -> Iterator[bytes]:
        blocks = self._source.blocks()
        yield next(blocks).split(b"\n", self._layout.sheet.first_line - 1)[-1]
        yield from blocks

    def _from_bulk(self, parsed: Parsed | None) -> Rows | None:
        if parsed is None:
            return None
        seconds = self._seconds(parsed.stamps)
        if seconds is not None and np.isnan(seconds).any():
            return None
        if seconds is not None and parsed.minutes:
            seconds = np.repeat(seconds, parsed.minutes[0]) + parsed.minutes[1]
        lines = np.arange(self._line, self._line + parsed.height)
        self._line += parsed.height
        return Rows(lines, seconds, parsed.numbers, parsed.texts)

    def _line_by_line(self, lines: list[str], *, is_last: bool) -> Rows:
        layout, sheet, first_line = self._layout, self._layout.sheet, self._line
        self._line += len(lines)
        footer = len(lines) - FOOTER_LINES * is_last
        fewest, most = layout.widths
        kept, table = [], []
        for position, cells in enumerate(sheet.split(lines)):
            if self._is_part(cells, lines[position]):
                continue
            if position >= footer and layout.sums_up(cells):
                self._faults.add(first_line + position, "it sums up the other rows")
                continue
            is_whole = len(cells) >= fewest and (len(cells) <= most or not any(cells[most:]))
            if is_whole and not (sheet.format.ignore and sheet.is_aside(lines[position])):
                kept.append(position)
                table.append(cells)
            elif not sheet.is_aside(lines[position]):
                reason = f"it has {len(cells)} cells for {len(sheet.header)} columns"
                self._faults.add(first_line + position, reason)

        def column(index: int) -> list[str]:
            return [cells[index] if index < len(cells) else "" for cells in table]

        numbers = {
            index: read_numbers(column(index), unit, layout.marks[index])
            for index, unit in layout.numbers.items()
        }
        texts = {one: np.array(list(map(str.strip, column(one))), object) for one in self._texts}
        seconds = self._seconds([column(index) for index in layout.timing.stamp])
        if layout.phases is not None:
            for values in (numbers[one.position] for one in layout.columns):
                values[np.isnan(values) & (texts[layout.phases] == _PAUSED)] = np.inf
        rows = Rows(np.array(kept, np.int64) + first_line, seconds, numbers, texts)
        return self._without_broken(rows, table, lines, first_line)

    def _is_part(self, cells: list[str], line: str) -> bool:
        """Whether it is one of turbostat's rows for a CPU or package, which its total includes."""
        layout = self._layout
        if layout.only_under_header:
            is_total, self._after_header = self._after_header, layout.sheet.is_header(line)
            return not is_total
        if layout.summary is None:
            return False
        return "".join(cells[layout.summary : layout.summary + 1]).strip().isdigit()

    def _seconds(self, columns: list[list[str]]) -> Floats | None:
        if not columns:
            return None
        *dates, texts = columns
        if dates:  # a spreadsheet may have given the date a midnight of its own
            days = (cell.removesuffix(" 00:00:00") for cell in dates[0])
            texts = list(map(" ".join, zip(days, texts, strict=True)))
        return np.array(list(map(self._stamps.seconds, texts)), np.float64)

    def _without_broken(
        self, rows: Rows, table: list[list[str]], lines: list[str], first_line: int
    ) -> Rows:
        """A row with a time but no reading stays, since some rules make its interval a gap."""
        layout, timing = self._layout, self._layout.timing
        clocks = [] if rows.seconds is None else [(timing.stamp[-1], rows.seconds)]
        clocks += [(timing.number[0], rows.numbers[timing.number[0]])] if timing.number else []
        if timing.fraction is not None:
            clocks.append((timing.fraction, rows.numbers[timing.fraction]))
        needed = [one.position for one in layout.columns if not one.domain.shown_only]
        needed += [
            one.voltage[0]
            for one in layout.columns
            if one.voltage and one.current == (one.position, one.unit)
        ]
        checked = [*clocks, *((index, rows.numbers[index]) for index in needed)]
        unreadable = np.array([np.isnan(values) for _, values in checked]).reshape(len(checked), -1)
        kept: Flags = unreadable[: len(clocks)].sum(axis=0) == 0
        for row in np.flatnonzero(unreadable.any(axis=0)).tolist():
            line = int(rows.lines[row])
            if layout.sheet.is_aside(lines[line - first_line]):
                kept[row] = False
                continue
            index = checked[int(np.argmax(unreadable[:, row]))][0]
            cell, name = table[row][index].strip()[:30], layout.sheet.header[index]
            self._faults.add(line, f"cannot read {cell!r} in {name}")
        return rows.where(kept)


def _pieces(block: bytes) -> Iterator[bytes]:
    """Of whole lines. The last is a large one, so that it holds all of a footer."""
    start = 0
    while start < len(block):
        end = block.find(b"\n", start + _PIECE_BYTES) + 1
        end = end if 0 < end < len(block) - _PIECE_BYTES else len(block)
        yield block[start:end]
        start = end
