"""What a Node binary says of V8's objects (gen-postmortem-metadata.py), and of its own code."""

import os
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, compress
from typing import Self

from wattline.core.frame import Frame
from wattline.record.managed.engine import GC, JIT
from wattline.record.memory import Unsupported
from wattline.record.native.binary import Binary

_SYMBOL = struct.Struct("<8xQQ")
# Two searches that each start with fixed text are several times faster than one that does not.
_CONSTANT = re.compile(rb"v8dbg_(?P<constant>\w+)")
_INTERNAL = re.compile(
    rb"_ZN2v88internal(?:7Version6(?P<constant>major|minor)_E"
    rb"|(?P<gc>4Heap14CollectGarbage|\d+(?:ScavengerCollector|ScavengerJobTask|ConcurrentMarking"
    rb"|Sweeper|MarkCompactCollector|MinorMarkSweepCollector|IncrementalMarking(?:Job)?"
    rb"|ArrayBufferSweeper|PageEvacuationJob|PointersUpdatingJob|Evacuator|Scavenger)\d)"
    rb"|(?P<jit>\d+(?:OptimizedCompilationJob|OptimizingCompile(?:Dispatcher|Task))"
    rb"|8Compiler\d+Compile(?:Optimized|Baseline|SharedWithBaseline)|4wasm19WasmCompilationUnit))"
)
# Bytecodes::kBytecodeSizes is no longer exported, but its rows start with the debugger's bytecodes.
_SIZES_START, _WIDE_SIZES_START = bytes([1] * 5 + [2, 3, 4, 5]), bytes([1] * 5 + [3, 5, 7, 9])
_LONGEST_SIZES = 3 * 256
_SEARCH_BYTES = 2**18
_UNPUBLISHED_IN_18 = {
    "DeoptimizationDataLiteralArrayIndex": 2,
    "DeoptimizationDataSharedFunctionInfoIndex": 6,
    "DeoptimizationDataInliningPositionsIndex": 7,
}


class Constants:
    """Keys are `Class.field` for an offset, `Class` for an instance type, else V8's own name."""

    def __init__(self) -> None:
        self._values: dict[str, int] = {}
        self._chores: list[tuple[int, int, Frame]] = []
        self.bytecode_sizes = b""  # three rows: for no prefix, and for each of two

    @classmethod
    def of(cls, binary: Binary) -> Self | None:
        found = cls()
        found._learn(binary, ".dynstr", ".dynsym")
        if not found._values:
            return None
        if found.version >= (13, 0):  # from Node 24, V8's inner functions are not exported
            found._learn(binary, ".strtab", ".symtab")
        if found._values.get("major") == 10:
            found._values = _UNPUBLISHED_IN_18 | found._values
        found._chores.sort()
        found.bytecode_sizes = _bytecode_sizes(binary)
        return found

    @property
    def version(self) -> tuple[int, int]:
        return self["major"], self["minor"]

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> int:
        return self.first(key)

    def first(self, *keys: str) -> int:
        """The value under whichever name this release uses."""
        for key in keys:
            if key in self._values:
                return self._values[key]
        raise Unsupported(f"only Node 18 to 26 is known, and this one has no {keys[0]}")

    def among(self, *keys: str) -> set[int]:
        return {self._values[key] for key in keys if key in self._values}

    def chore_at(self, address: int) -> Frame | None:
        """Whether the function there collects garbage or compiles."""
        row = bisect_right(self._chores, (address + 1,)) - 1
        return self._chores[row][2] if row >= 0 and address < self._chores[row][1] else None

    def _learn(self, binary: Binary, *tables: str) -> None:
        for name, address, size in _symbols(binary, *tables):
            if constant := name["constant"]:
                value = int.from_bytes(binary.read(address, 4), "little", signed=True)
                self._values[_key(constant.decode())] = value
            else:
                self._chores.append((address, address + size, GC if name["gc"] else JIT))


def _key(name: str) -> str:
    parts = name.split("__")
    if name.startswith("class_"):
        return ".".join(parts[:2]).removeprefix("class_")
    return parts[0].removeprefix("type_") if name.startswith("type_") else name


def _bytecode_sizes(binary: Binary) -> bytes:
    if section := binary.section(".rodata"):
        first = section["sh_addr"]
        for address in range(first, first + section["sh_size"], _SEARCH_BYTES):
            data = binary.read(address, _SEARCH_BYTES + _LONGEST_SIZES)
            second_row = data.find(_WIDE_SIZES_START)
            start = data.rfind(_SIZES_START, max(second_row - 256, 0), max(second_row, 0))
            if start >= 0:
                return binary.read(address + start, 3 * (second_row - start))
    return b""


def _symbols(binary: Binary, *tables: str) -> Iterator[tuple[re.Match[bytes], int, int]]:
    """There are tens of thousands, which the ELF library would take seconds to go through."""
    sections = [binary.section(name) for name in tables]
    if not all(sections):
        return
    fd = binary.file.fileno()
    names, table = (os.pread(fd, section["sh_size"], section["sh_offset"]) for section in sections)
    matches = chain(_CONSTANT.finditer(names), _INTERNAL.finditer(names))
    wanted = {match.start(): match for match in matches}
    starts = memoryview(table).cast("I")[:: _SYMBOL.size // 4]
    for index in compress(range(len(starts)), map(wanted.__contains__, starts)):
        address, size = _SYMBOL.unpack_from(table, index * _SYMBOL.size)
        yield wanted[starts[index]], address, size
