"""Source lines, inlined calls and declarations, read from DWARF a compilation unit at a time.

`symbolic`, which recordings use, gives no lines for assembly and wrong ones for some Thumb code.
"""

import posixpath
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.locationlists import LocationEntry
from elftools.dwarf.ranges import BaseAddressEntry

from wattline.core.frame import Frame
from wattline.core.symbol_names import readable

T = TypeVar("T")
_FUNCTION, _INLINED = "DW_TAG_subprogram", "DW_TAG_inlined_subroutine"
_SCOPES = ("DW_TAG_lexical_block", "DW_TAG_namespace", _FUNCTION)
_REGISTERS = range(0x50, 0x70)  # DW_OP_reg0 and on
_RANGES_HEADER = struct.Struct("<I2xI6x")  # in .debug_aranges: a length, and a unit's offset


class _Spans(Generic[T]):
    """What lies at an address, from starts and ends that do not overlap."""

    def __init__(self, spans: Iterable[tuple[int, int, T]]) -> None:
        self._spans = sorted((one for one in spans if one[0] < one[1]), key=itemgetter(0))
        self._starts = [start for start, _, _ in self._spans]

    def at(self, address: int) -> T | None:
        after = bisect_right(self._starts, address)
        return self._spans[after - 1][2] if after and address < self._spans[after - 1][1] else None


class _Inlined(NamedTuple):
    name: str
    call_file: str | None
    call_line: int | None
    inner: "_Spans[_Inlined]"


class _Unit:
    def __init__(self, unit: Any, is_kept: Callable[[int], bool]) -> None:
        self.unit, self._is_kept = unit, is_kept

    def frames(self, address: int, function: str, module: str) -> list[Frame]:
        if not (row := self._rows.at(address)):
            return []
        frames, calls = [], self._inlined
        while call := calls.at(address):
            frames.append(Frame(function, call.call_file, call.call_line, None, module))
            function, calls = call.name, call.inner
        return [*frames, Frame(function, self._files.get(row[0]), row[1] or None, None, module)]

    @cached_property
    def _program(self) -> Any:
        return self.unit.dwarfinfo.line_program_for_CU(self.unit)

    @cached_property
    def _files(self) -> dict[int, str]:
        first = int(self._program["version"] < 5)  # older tables leave out the unit's own entries
        home = _text(value_of(self.unit.get_top_DIE(), "comp_dir") or b"")
        folders = [""] * first + [_text(name) for name in self._program["include_directory"]]
        return {
            number: _joined(home, folders[entry.dir_index], _text(entry.name))
            for number, entry in enumerate(self._program["file_entry"], first)
        }

    @cached_property
    def _rows(self) -> _Spans[tuple[int, int]]:
        """File and line."""
        entries = self._program.get_entries() if self._program else []
        rows, sequence = [], []
        for state in filter(None, (entry.state for entry in entries)):
            sequence.append(state)
            if state.end_sequence:
                if self._is_kept(sequence[0].address):
                    rows += [
                        (row.address & ~1, after.address & ~1, (row.file, row.line))
                        for row, after in pairwise(sequence)
                    ]
                sequence = []
        entries.clear()  # pyelftools would keep them, at ten times the size
        return _Spans(rows)

    @cached_property
    def _inlined(self) -> _Spans[_Inlined]:
        kinds = self.unit.get_abbrev_table()._abbrev_map.values()
        has_any = any(kind["tag"] == _INLINED for kind in kinds)
        return _Spans(self._calls_within(self.unit.get_top_DIE()) if has_any else ())

    def _calls_within(self, scope: Any) -> Iterator[tuple[int, int, _Inlined]]:
        for entry in scope.iter_children():
            if entry.tag == _INLINED:
                file = self._files.get(value_of(entry, "call_file"))
                inner = _Spans(self._calls_within(entry))
                call = _Inlined(_name(entry), file, value_of(entry, "call_line") or None, inner)
                yield from ((start, end, call) for start, end in self.ranges(entry))
            elif entry.tag in _SCOPES and (entry.tag != _FUNCTION or self.ranges(entry)):
                yield from self._calls_within(entry)

    def ranges(self, entry: Any) -> list[tuple[int, int]]:
        found = []
        if (offset := value_of(entry, "ranges")) is not None:
            base = value_of(self.unit.get_top_DIE(), "low_pc") or 0
            lists = self.unit.dwarfinfo.range_lists()
            for part in lists.get_range_list_at_offset(offset, self.unit):
                if isinstance(part, BaseAddressEntry):
                    base = part.base_address
                else:
                    shift = 0 if part.is_absolute else base
                    found.append((shift + part.begin_offset, shift + part.end_offset))
        elif (high := entry.attributes.get("DW_AT_high_pc")) is not None:
            low = value_of(entry, "low_pc") & ~1
            found = [(low, high.value + (0 if "addr" in high.form else low))]
        return [(start, end) for start, end in found if self._is_kept(start)]


class DebugInfo:
    def __init__(self, dwarf: Any, is_kept: Callable[[int], bool]) -> None:
        """Code that the linker dropped is still described, at an address that `is_kept` denies."""
        self._dwarf = dwarf
        indexed = _indexed_ranges(dwarf.debug_aranges_sec)
        units = (_Unit(unit, is_kept) for unit in dwarf.iter_CUs())
        self._units = _Spans(
            (start, end, one)
            for one in units
            for start, end in indexed.get(one.unit.cu_offset) or one.ranges(one.unit.get_top_DIE())
            if is_kept(start)
        )

    def frames(self, address: int, function: str, module: str) -> list[Frame]:
        """The enclosing function, then those inlined into it. Empty if unknown."""
        unit = self._units.at(address)
        return unit.frames(address, function, module) if unit else []

    def function(self, address: int) -> Any:
        """The entry of the function that begins there, or None."""
        unit = self._units.at(address)
        for entry in unit.unit.iter_DIEs() if unit else ():
            if unit and entry.tag == _FUNCTION and address in dict(unit.ranges(entry)):
                return entry
        return None

    def variable(self, address: int) -> Any:
        """The entry of the variable that lies there, or None. Its name may be another's too."""
        content = self._dwarf.debug_info_sec.stream.getvalue()
        mention = b"\x05\x03" + address.to_bytes(4, "little")  # as most compilers write its place
        at = content.find(mention)
        likely = [self._dwarf.get_CU_containing(at)] if at >= 0 else []
        for unit in chain(likely, self._dwarf.iter_CUs()):
            for entry in unit.iter_DIEs():
                if entry.tag == "DW_TAG_variable" and _address(entry) == address:
                    return entry
        return None


def value_of(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute and attribute.value


def declaration(entry: Any) -> Any:
    """The entry that gives a name and a type to a copy or a definition."""
    for attribute in ("DW_AT_abstract_origin", "DW_AT_abstract_origin", "DW_AT_specification"):
        if attribute in entry.attributes:
            entry = entry.get_DIE_from_attribute(attribute)
    return entry


def first_register(parameter: Any) -> int | None:
    """Where a parameter is first found, if that is simply a register."""
    place = parameter.attributes.get("DW_AT_location")
    expression = place and place.value
    if place and not isinstance(expression, list):
        found = parameter.dwarfinfo.location_lists().get_location_list_at_offset(
            place.value, parameter
        )
        expression = next((one.loc_expr for one in found if isinstance(one, LocationEntry)), None)
    is_register = expression and len(expression) == 1 and expression[0] in _REGISTERS
    return _REGISTERS.index(expression[0]) if is_register else None


def _indexed_ranges(section: Any) -> dict[int, list[tuple[int, int]]]:
    """By unit, so that those which never ran are not opened. pyelftools' own reader would stop at
    an empty function that the linker dropped."""
    content, at = section.stream.getvalue() if section else b"", 0
    found: dict[int, list[tuple[int, int]]] = defaultdict(list)
    while at + _RANGES_HEADER.size <= len(content):
        length, unit = _RANGES_HEADER.unpack_from(content, at)
        body = content[at + _RANGES_HEADER.size : at + 4 + length]
        pairs = struct.iter_unpack("<II", body[: len(body) & ~7])
        found[unit] += [(start & ~1, (start & ~1) + size) for start, size in pairs]
        at += 4 + length
    return found


def _address(variable: Any) -> int | None:
    if not isinstance(expression := value_of(variable, "location"), list):
        return None
    address = 0
    for step in DWARFExprParser(variable.cu.structs).parse_expr(expression):
        if step.op_name == "DW_OP_addrx":
            address += variable.dwarfinfo.get_addr(variable.cu, step.args[0])
        elif step.op_name in ("DW_OP_addr", "DW_OP_plus_uconst"):
            address += step.args[0]
        else:
            return None
    return address


def _text(name: bytes) -> str:
    return name.decode(errors="replace").replace("\\", "/")


def _joined(*parts: str) -> str:
    last_drive = max((at for at, part in enumerate(parts) if part[1:3] == ":/"), default=0)
    return posixpath.normpath(posixpath.join(*parts[last_drive:]))


def _name(entry: Any) -> str:
    named = declaration(entry)
    return readable(
        _text(value_of(named, "linkage_name") or value_of(named, "name") or b"(unknown)")
    )
