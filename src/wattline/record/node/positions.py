"""V8's tables from an offset in code to a position in a script (source-position-table.cc)."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

NEWEST_KNOWN = (14, 6)  # of V8: the tables change without notice, and would give wrong lines
_WIDE_PREFIXES = 4  # Wide and ExtraWide, then the debugger's copy of each


def unsigned_numbers(data: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def split(position: int) -> tuple[int | None, int]:
    """The offset in the script, and which inlined call it is in; -1 for none."""
    offset = (position >> 1 & 2**30 - 1) - 1
    return None if offset < 0 or position & 1 else offset, (position >> 31 & 0xFFFF) - 1


class Positions:
    def __init__(self, table: bytes, version: tuple[int, int]) -> None:
        self._offsets, self._positions = array("Q"), array("Q")
        numbers = unsigned_numbers(table if version <= NEWEST_KNOWN else b"")
        flag_bits = 2 if version >= (14, 0) else 1
        offset = position = 0
        for step, change in zip(numbers, numbers, strict=False):
            offset += step >> flag_bits
            position += (change >> 1) ^ -(change & 1)
            if not (0 <= position < 2**63 and offset < 2**32):
                break
            self._offsets.append(offset)
            self._positions.append(position)

    def at(self, offset: int) -> tuple[int | None, int]:
        if not self._offsets:
            return None, -1
        return split(self._positions[max(bisect_right(self._offsets, offset) - 1, 0)])


class BytecodeOffsets:
    """Baseline code has a run of instructions for each bytecode (bytecode-offset-iterator.cc)."""

    def __init__(self, table: bytes, bytecodes: bytes, sizes: bytes) -> None:
        self._ends = list(accumulate(unsigned_numbers(table)))  # the prologue's comes first
        self._offsets = [0]
        count, offset = len(sizes) // 3, 0
        while count and offset < len(bytecodes):
            self._offsets.append(offset)
            row = 0
            if bytecodes[offset] < _WIDE_PREFIXES and offset + 1 < len(bytecodes):
                row = 1 + bytecodes[offset] % 2
                offset += 1
            if bytecodes[offset] >= count:
                break
            offset += sizes[row * count + bytecodes[offset]] or 1

    def at(self, code_offset: int) -> int | None:
        row = bisect_right(self._ends, code_offset)
        return self._offsets[row] if row < len(self._offsets) else None
