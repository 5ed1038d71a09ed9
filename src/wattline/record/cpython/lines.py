"""The source line of an instruction, from a code object's line table.

The formats are CPython's: Objects/lnotab_notes.txt, and from 3.11 InternalDocs/code_objects.md.
"""

from array import array


def line_of(table: bytes, first_line: int, instruction: int, minor: int) -> int | None:
    """`instruction` counts two-byte code units."""
    if minor >= 11:
        return _from_locations(table, first_line, instruction)
    line, end = first_line, 0
    for length, change in zip(table[::2], array("b", table[1::2]), strict=False):
        end += length
        if minor < 10 and end > 2 * instruction:
            break
        lineless = minor == 10 and change == -128
        line += 0 if lineless else change
        if minor == 10 and end > 2 * instruction:
            break
    return line


def _from_locations(table: bytes, line: int, instruction: int) -> int | None:
    """An instruction that has no line of its own, such as a jump, takes the one before it."""
    end = 0
    for at, byte in enumerate(table):
        if not byte & 0x80:  # only an entry's first byte has the top bit set
            continue
        form = byte >> 3 & 15
        if form in (13, 14):
            line += _signed(table, at + 1)
        elif 10 <= form <= 12:
            line += form - 10
        end += (byte & 7) + 1
        if end > instruction:
            return line
    return None


def _signed(table: bytes, at: int) -> int:
    value = 0
    for index, byte in enumerate(table[at : at + 6]):
        value |= (byte & 63) << 6 * index
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
