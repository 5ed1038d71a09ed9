"""Names and lines for a stripped Go program, from the table that its runtime keeps for panics.

The layout is that of Go 1.18 and later (runtime/symtab.go). Inlined calls are not recovered.
"""

import struct
from bisect import bisect_right
from contextlib import suppress

from wattline.core.frame import Frame
from wattline.record.native.binary import MALFORMED, Binary
from wattline.record.native.cfi import Cursor

_HEADER = struct.Struct("<IxxBB8Q")
_FUNCTION = struct.Struct("<Ii12xII4xI")
_MAGICS = (0xFFFFFFF0, 0xFFFFFFF1)


class GoSymbols:
    def __init__(self, table: bytes, text_address: int, module: str) -> None:
        self._table = table
        self._module = module
        magic, self._quantum, _, count, _, text, *offsets = _HEADER.unpack_from(table)
        if magic not in _MAGICS:
            raise ValueError("an unknown version of Go's table")
        self._text = text or text_address
        self._names, self._units, self._files, self._values, self._functions = offsets
        self._index = memoryview(table)[self._functions :][: 8 * count + 4].cast("I")

    @classmethod
    def of(cls, binary: Binary, module: str) -> "GoSymbols | None":
        with suppress(*MALFORMED):
            if table := binary.section(".gopclntab", ".data.rel.ro.gopclntab"):
                return cls(table.data(), binary.section(".text")["sh_addr"], module)
        return None

    def frames(self, address: int) -> list[Frame]:
        offset = address - self._text
        starts = self._index[::2]
        if not starts[0] <= offset < starts[-1]:
            return []
        at = self._functions + self._index[2 * bisect_right(starts, offset) - 1]
        entry, name, files, lines, unit = _FUNCTION.unpack_from(self._table, at)

        def file_at(position: int) -> str:
            slot = self._units + 4 * (unit + self._value(files, position))
            return self._text_at(self._files + struct.unpack_from("<I", self._table, slot)[0])

        file, line = file_at(offset - entry), self._value(lines, offset - entry)
        if file != file_at(0):  # inlined from elsewhere: the function is known, its line is not
            file, line = file_at(0), 0
        function = self._text_at(self._names + name)
        return [Frame(function, file, line or None, self._value(lines, 0), self._module)]

    def _text_at(self, start: int) -> str:
        return self._table[start : self._table.index(0, start)].decode(errors="replace")

    def _value(self, table: int, position: int) -> int:
        """Steps through pairs of a zig-zag change in value and the length of code it holds for."""
        cursor = Cursor(self._table)
        cursor.at = self._values + table
        value, end = -1, 0
        while end <= position and ((change := cursor.unsigned()) or not end):
            value += ~(change >> 1) if change & 1 else change >> 1
            end += max(cursor.unsigned() * self._quantum, 1)
        return value
