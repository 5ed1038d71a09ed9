"""How to find a caller's frame: DWARF call-frame information, decoded one function at a time.

Libraries decode a whole binary at once, which for a large one takes seconds and hundreds of
megabytes. The recorder needs a few hundred functions, in the pause between two readings.
"""

import struct
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from wattline.record.native.arch import Arch

# Where a value is counted from. The canonical frame address (CFA) is the caller's stack pointer.
CFA, STACK_POINTER, FRAME_POINTER, UNCHANGED, UNDEFINED = range(5)

_FIXED_SIZE = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_PC_RELATIVE = 0x10
_BREG0, _DEREF = 0x70, 0x06
_SORTED_TABLE_OF_INT32 = b"\x1b\x03\x3b"
_MOST_FUNCTIONS = 2000

Read = Callable[[int, int], bytes]  # address and size


class Rule(NamedTuple):
    cfa_base: int
    cfa_offset: int
    cfa_is_stored: bool  # the CFA is the word at that address
    return_base: int
    return_offset: int
    frame_base: int
    frame_offset: int


FOLLOW_FRAME_POINTER = Rule(FRAME_POINTER, 16, False, CFA, -8, CFA, -16)


class Cursor:
    def __init__(self, data: bytes, address: int = 0) -> None:
        self.data, self.address, self.at = data, address, 0

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def unsigned(self) -> int:
        value = shift = 0
        while (byte := self.data[self.at]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
            self.at += 1
        self.at += 1
        return value | byte << shift

    def signed(self) -> int:
        start = self.at
        value = self.unsigned()
        bits = 7 * (self.at - start)
        return value - (value >> (bits - 1) << bits)

    def pointer(self, encoding: int) -> int:
        base = self.address + self.at if encoding & 0x70 == _PC_RELATIVE else 0
        form = encoding & 0x0F
        if form in (1, 9):
            return base + (self.unsigned() if form == 1 else self.signed())
        layout = _FIXED_SIZE[form]
        return base + int(struct.unpack(layout, self.take(struct.calcsize(layout)))[0])


class _Common(NamedTuple):
    code_scale: int
    data_scale: int
    return_register: int
    encoding: int
    has_augmentation: bool
    program: bytes


class FrameTable:
    """`starts` are functions' sorted addresses, `entries` their descriptions'; both less `bias`."""

    def __init__(
        self, read: Read, starts: Sequence[int], entries: Sequence[int], bias: int, *, eh: bool
    ) -> None:
        self._read, self._bias, self._eh = read, bias, eh
        self._starts, self._entries = starts, entries
        self._common: dict[int, _Common] = {}
        self._functions: dict[int, tuple[int, int, _Interpreter]] = {}  # with start and size

    @classmethod
    def from_eh_header(cls, read: Read, address: int, size: int) -> "FrameTable | None":
        header = read(address, size)
        if header[1:4] != _SORTED_TABLE_OF_INT32:
            return None
        count = int.from_bytes(header[8:12], "little")
        pairs = memoryview(header)[12 : 12 + 8 * count].cast("i")
        return cls(read, pairs[::2], pairs[1::2], address, eh=True)

    @classmethod
    def from_section(cls, data: bytes, address: int, *, eh: bool) -> "FrameTable":
        """For a section with no index: .debug_frame, or a static program's .eh_frame."""

        def read(at: int, size: int) -> bytes:
            return data[at - address : at - address + size]

        table = cls(read, [], [], 0, eh=eh)
        found = []
        at = 0
        while at + 8 <= len(data) and (length := int.from_bytes(data[at : at + 4], "little")):
            if data[at + 4 : at + 8] != (b"\0\0\0\0" if eh else b"\xff\xff\xff\xff"):
                found.append((table._entry(address + at)[0], address + at))
            at += 4 + length
        found.sort()
        return cls(read, [start for start, _ in found], [entry for _, entry in found], 0, eh=eh)

    def lookup(self, address: int, arch: Arch) -> tuple[int, Rule | None] | None:
        """The start of the function around `address`, and the rule there if we can follow it."""
        index = bisect_right(self._starts, address - self._bias) - 1
        if index < 0:
            return None
        if index not in self._functions:
            if len(self._functions) > _MOST_FUNCTIONS:
                self._functions.clear()
            start, size, common, program = self._entry(self._entries[index] + self._bias)
            self._functions[index] = start, size, _Interpreter(common, arch, program)
        start, size, interpreter = self._functions[index]
        if not start <= address < start + size:
            return None
        return start, _rule(interpreter.row_at(address - start), arch, address & 15 >= 11)

    def _record(self, address: int) -> Cursor:
        length = int.from_bytes(self._read(address, 4), "little")
        return Cursor(self._read(address + 4, min(length, 2**20)), address + 4)

    def _entry(self, address: int) -> tuple[int, int, _Common, bytes]:
        cursor = self._record(address)
        link = cursor.pointer(3)
        where = address + 4 - link if self._eh else link
        if where not in self._common:
            self._common[where] = _read_common(self._record(where))
        common = self._common[where]
        start = cursor.pointer(common.encoding)
        size = cursor.pointer(common.encoding & 0x0F)
        if common.has_augmentation:
            cursor.take(cursor.unsigned())
        return start, size, common, cursor.data[cursor.at :]


def _read_common(cursor: Cursor) -> _Common:
    cursor.take(4)
    version = cursor.byte()
    augmentation = cursor.take(cursor.data.index(0, cursor.at) + 1 - cursor.at)
    if version >= 4:
        cursor.take(2)
    code_scale, data_scale = cursor.unsigned(), cursor.signed()
    return_register = cursor.byte() if version == 1 else cursor.unsigned()
    encoding = 0
    if has_augmentation := augmentation.startswith(b"z"):
        extra = Cursor(cursor.take(cursor.unsigned()))
        for letter in augmentation.decode():
            if letter == "R":
                encoding = extra.byte()
            elif letter == "L":
                extra.byte()
            elif letter == "P":
                extra.pointer(extra.byte())
    program = cursor.data[cursor.at :]
    return _Common(code_scale, data_scale, return_register, encoding, has_augmentation, program)


# The CFA's register, offset and expression; where the return address and frame pointer are saved.
_Row = tuple[int, int, bytes, tuple[int, int], tuple[int, int]]


@lru_cache(maxsize=4096)
def _rule(row: _Row, arch: Arch, late_in_slot: bool) -> Rule | None:
    """Few are distinct, so sites share them."""
    register, offset, expression, returns, frame = row
    stored = False
    if expression:
        register, offset, rest = _register_plus_offset(expression)
        stored = rest == bytes([_DEREF])
        if rest and not stored:  # an x86-64 PLT slot, which has pushed a word by its 11th byte
            offset += 8 * late_in_slot
    base = _base(register, arch)
    return None if base is None else Rule(base, offset, stored, *returns, *frame)


def _base(register: int, arch: Arch) -> int | None:
    if register == arch.dwarf_stack_pointer:
        return STACK_POINTER
    return FRAME_POINTER if register == arch.dwarf_frame_pointer else None


class _Interpreter:
    """Runs one function's DW_CFA_* instructions (DWARF 5, 6.4.2), once and as far as is needed."""

    def __init__(self, common: _Common, arch: Arch, program: bytes) -> None:
        self._common = common
        self._arch = arch
        self._cfa_register = self._cfa_offset = 0
        self._cfa_expression = b""
        self._saved: dict[int, tuple[int, int]] = {}
        self._initial: dict[int, tuple[int, int]] = {}
        self._remembered: list[tuple[int, int, bytes, dict[int, tuple[int, int]]]] = []
        self._run_row(Cursor(common.program))
        self._initial = dict(self._saved)
        self._cursor = Cursor(program)
        self._starts = [0]  # of each row so far, and of the next
        self._rows: list[_Row] = []

    def row_at(self, offset: int) -> _Row:
        starts, unsaved = self._starts, (UNCHANGED, 0)
        while starts[-1] <= offset:
            length = self._run_row(self._cursor)
            returns = self._saved.get(self._common.return_register, unsaved)
            frame = self._saved.get(self._arch.dwarf_frame_pointer, unsaved)
            cfa = self._cfa_register, self._cfa_offset, self._cfa_expression
            self._rows.append((*cfa, returns, frame))
            starts.append(starts[-1] + length)
        return self._rows[bisect_right(starts, offset) - 1]

    def _run_row(self, cursor: Cursor) -> int:
        """Returns for how many bytes of code the row holds."""
        program, code_scale = cursor.data, self._common.code_scale
        while cursor.at < len(program):
            code = program[cursor.at]
            cursor.at += 1
            if code >> 6 == 1:
                return (code & 63) * code_scale
            if code == 0x0E:  # def_cfa_offset
                self._cfa_offset = cursor.unsigned()
            elif code >> 6 == 2:
                self._saved[code & 63] = (CFA, cursor.unsigned() * self._common.data_scale)
            elif code >> 6 == 3:
                self._restore(code & 63)
            elif 2 <= code <= 4:
                return int.from_bytes(cursor.take(1 << (code - 2)), "little") * code_scale
            elif code:
                self._extended(code, cursor)
        return 2**64

    def _restore(self, register: int) -> None:
        self._saved[register] = self._initial.get(register, (UNCHANGED, 0))

    def _extended(self, code: int, cursor: Cursor) -> None:
        scale = self._common.data_scale
        if code in (0x0C, 0x0D, 0x12):  # def_cfa, def_cfa_register, def_cfa_sf
            self._cfa_register, self._cfa_expression = cursor.unsigned(), b""
        if code == 0x0C:
            self._cfa_offset = cursor.unsigned()
        elif code in (0x12, 0x13):  # and def_cfa_offset_sf
            self._cfa_offset = cursor.signed() * scale
        elif code == 0x0F:  # def_cfa_expression
            self._cfa_expression = cursor.take(cursor.unsigned())
        elif code == 0x0A:  # remember_state
            state = (self._cfa_register, self._cfa_offset, self._cfa_expression, dict(self._saved))
            self._remembered.append(state)
        elif code == 0x0B:  # restore_state
            state = self._remembered.pop()
            self._cfa_register, self._cfa_offset, self._cfa_expression, self._saved = state
        elif code == 0x2E:  # GNU_args_size
            cursor.unsigned()
        elif code not in (0x0D, 0x2D):  # the second is aarch64's negate_ra_state
            self._register_rule(code, cursor.unsigned(), cursor)

    def _register_rule(self, code: int, register: int, cursor: Cursor) -> None:
        if code in (0x05, 0x11):  # offset_extended, offset_extended_sf
            factor = cursor.unsigned() if code == 0x05 else cursor.signed()
            self._saved[register] = (CFA, factor * self._common.data_scale)
        elif code == 0x06:  # restore_extended
            self._restore(register)
        elif code in (0x07, 0x08):  # undefined, same_value
            self._saved[register] = (UNDEFINED if code == 0x07 else UNCHANGED, 0)
        elif code in (0x09, 0x14, 0x15):  # register, val_offset, val_offset_sf: not on the stack
            cursor.unsigned()
            self._saved[register] = (UNDEFINED, 0)
        elif code in (0x10, 0x16):  # expression, val_expression
            source, offset, rest = _register_plus_offset(cursor.take(cursor.unsigned()))
            base = _base(source, self._arch) if code == 0x10 and not rest else None
            self._saved[register] = (UNDEFINED, 0) if base is None else (base, offset)
        else:
            raise ValueError(f"unknown call-frame instruction {code:#x}")


def _register_plus_offset(expression: bytes) -> tuple[int, int, bytes]:
    """Compilers' expressions start with DW_OP_breg. Returns its operands, and what follows."""
    cursor = Cursor(expression)
    register = cursor.byte() - _BREG0
    if not 0 <= register < 32:
        return -1, 0, expression
    return register, cursor.signed(), expression[cursor.at :]
