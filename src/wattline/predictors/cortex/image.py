"""A firmware's ELF file."""

import io
import os
import re
import struct
import zlib
from bisect import bisect_right
from functools import cached_property
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from wattline.core.errors import WattlineError
from wattline.core.frame import Frame
from wattline.core.limits import read_at_most
from wattline.core.symbol_names import readable
from wattline.predictors.cortex.dwarf import DebugInfo

# What pyelftools raises on a damaged file.
DAMAGED = (
    *(ELFError, DWARFError, ConstructError, ValueError, LookupError, TypeError, ArithmeticError),
    *(AssertionError, AttributeError, RuntimeError, MemoryError, struct.error, zlib.error),
)
_LARGEST = 512 << 20
_SYMBOL = struct.Struct("<IIIBxH")
_OBJECT, _FUNCTION = 1, 2
_ALLOCATED, _EXECUTABLE = 2, 4
_VECTOR_SECTIONS = (".isr_vector", ".vectors", ".vector_table", ".intvec", ".vector")
_SPECIALISED = re.compile(r"\.(constprop|isra|part|cold)\b")
_ARMV8_M = (16, 17, 21)  # values of Tag_CPU_arch


class Segment(NamedTuple):
    address: int  # where the program uses it
    load_address: int  # where a programmer puts it
    data: bytes
    size: int
    writable: bool


class Symbol(NamedTuple):
    address: int
    size: int
    name: str


class Image:
    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.name = path, os.path.basename(path)
        self.elf: Any = ELFFile(io.BytesIO(content))
        self._sections = list(self.elf.iter_sections())
        self._refuse_foreign()
        self.entry: int = self.elf["e_entry"]
        loads = list(self.elf.iter_segments("PT_LOAD"))
        if any(s["p_offset"] + s["p_filesz"] > len(content) for s in loads if s["p_filesz"]):
            raise ValueError("it is cut short")
        if sum(max(s["p_memsz"], s["p_filesz"]) for s in loads) > _LARGEST:
            raise ValueError("it asks for over 512 MB of memory")
        # pyelftools inflates a section that claims no size without any bound.
        if sum(s.data_size or _LARGEST + 1 for s in self._sections if s.compressed) > _LARGEST:
            raise ValueError("its compressed sections hold over 512 MB")
        self.segments = [
            Segment(s["p_vaddr"], s["p_paddr"], s.data(), s["p_memsz"], bool(s["p_flags"] & 2))
            for s in loads
            if s["p_memsz"]
        ]
        if not any(segment.data for segment in self.segments):
            raise ValueError("it holds no code")
        self.symbols: dict[str, int] = {}
        self.variables: dict[str, Symbol] = {}
        self.specialised: dict[int, str] = {}  # by address, the copies that GCC made of functions
        self.functions: list[Symbol] = []  # by address; aliases are left out
        self.data_marks: list[tuple[int, bool]] = []  # where data starts or ends, among the code
        self._read_symbols()
        self._starts = [function.address for function in self.functions]
        self._frames: dict[int, tuple[Frame, ...]] = {}

    def _refuse_foreign(self) -> None:
        elf = self.elf
        tags: dict[str, Any] = {}
        for section in self._sections:
            if section["sh_type"] == "SHT_ARM_ATTRIBUTES":
                for vendor in section.iter_subsections("aeabi"):
                    for part in vendor.iter_subsubsections():
                        tags |= {tag.tag: tag.value for tag in part.iter_attributes()}
        if elf["e_machine"] != "EM_ARM" or elf.elfclass != 32:
            reason = f"it is built for {elf.get_machine_arch()}"
        elif not elf.little_endian:
            reason = "it is big-endian"
        elif elf["e_type"] == "ET_REL":
            reason = "it is an object file, which must be linked first"
        elif tags.get("TAG_CPU_ARCH_PROFILE", ord("M")) != ord("M") or tags.get("TAG_ARM_ISA_USE"):
            reason = "it is built for an Arm core of another profile"
        elif tags.get("TAG_CPU_ARCH") in _ARMV8_M:
            reason = "it is built for Armv8-M"
        else:
            return
        raise WattlineError(f"{self.path} is not Cortex-M0, M3 or M4 firmware: {reason}")

    def _read_symbols(self) -> None:
        table = self.elf.get_section_by_name(".symtab")
        if table is None:
            return
        names = table.stringtable.data()
        ranked: list[tuple[int, bool, bool, int, str, int]] = []
        for at, value, size, info, index in _SYMBOL.iter_unpack(table.data()):
            name = names[at : names.index(0, at)].decode(errors="replace")
            kind, binding = info & 15, info >> 4
            if not name or not index or kind > _FUNCTION:
                continue
            in_code = index < len(self._sections) and self._sections[index]["sh_flags"] & 4
            if name[:2] in ("$t", "$d"):
                self.data_marks += [(value, name[1] == "d")] if in_code else []
                continue
            address = value & ~1 if kind == _FUNCTION else value
            self.symbols[name] = address
            if kind == _FUNCTION and _SPECIALISED.search(name):
                self.specialised[address] = name
            else:
                self.symbols.setdefault(readable(name), address)
            if kind == _OBJECT:
                self.variables[name] = Symbol(address, size, name)
                self.variables.setdefault(readable(name), self.variables[name])
            elif kind == _FUNCTION or (in_code and binding and not name.startswith("_")):
                # Of aliases, the typed, strong and plainest one is what people write.
                ranked.append(
                    (address, kind != _FUNCTION, binding == 2, name.count("_"), name, size)
                )
        for address, name in self.specialised.items():
            self.symbols.setdefault(readable(name), address)
        self.data_marks.sort()
        for address, untyped, _, _, name, size in sorted(ranked):
            last = self.functions[-1] if self.functions else Symbol(-1, 0, "")
            if address == last.address:
                self.functions[-1] = last._replace(size=max(size, last.size))
            elif not (untyped and address < last.address + last.size):
                self.functions.append(Symbol(address, size, readable(name)))

    @cached_property
    def code_ranges(self) -> list[range]:
        return [
            range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in self._sections
            if section["sh_flags"] & _EXECUTABLE and section["sh_type"] != "SHT_NOBITS"
        ]

    @cached_property
    def vector_table(self) -> int | None:
        """Where a stack pointer and the address of Thumb code stand side by side."""
        filled = [
            (section.name not in _VECTOR_SECTIONS, section["sh_addr"])
            for section in self._sections
            if section["sh_flags"] & _ALLOCATED and section["sh_type"] == "SHT_PROGBITS"
        ]
        lowest = min(segment.address for segment in self.segments if segment.data)
        for address in [*(address for _, address in sorted(filled)), lowest]:
            stack, reset = struct.unpack("<II", self.read(address, 8).ljust(8, b"\0"))
            if 0 < stack < 0xE0000000 and not stack & 3 and reset & 1 and self.read(reset, 1):
                return int(address)
        return None

    @property
    def reset_address(self) -> int:
        if self.vector_table is None:
            return self.entry & ~1
        return int.from_bytes(self.read(self.vector_table + 4, 4), "little") & ~1

    def constant_word(self, address: int) -> int | None:
        is_fixed = any(address in part for part in self.code_ranges)
        return int.from_bytes(self.read(address, 4), "little") if is_fixed else None

    def read(self, address: int, size: int) -> bytes:
        for segment in self.segments:
            if 0 <= (offset := address - segment.address) < len(segment.data):
                return segment.data[offset : offset + size]
        return b""

    def address_of(self, name: str) -> int:
        """Of a symbol, or as written in hexadecimal."""
        if name in self.symbols:
            return self.symbols[name]
        if name[:2].lower() == "0x" and name[2:] and not name[2:].lower().strip("0123456789abcdef"):
            return int(name, 16) & 0xFFFFFFFE
        self._need_symbols(name)
        raise WattlineError(
            f"{self.path} has no symbol {name}: the compiler may have inlined or dropped it"
        )

    def variable(self, name: str) -> Symbol:
        self._need_symbols(name)
        if name not in self.variables:
            raise WattlineError(f"{self.path} has no parameter or global variable named {name}")
        return self.variables[name]

    def _need_symbols(self, name: str) -> None:
        if not self.symbols:
            raise WattlineError(
                f"{self.path} is stripped of symbols, so {name} cannot be found: build it with -g"
            )

    def function_at(self, address: int) -> Symbol | None:
        after = bisect_right(self._starts, address)
        # Hand-written routines have entry points inside one another.
        for function in reversed(self.functions[max(after - 4, 0) : after]):
            if address < function.address + function.size:
                return function
        nearest = self.functions[after - 1] if after else None
        return nearest if nearest and not nearest.size and self.read(address, 1) else None

    def function_name(self, address: int) -> str:
        function = self.function_at(address)
        return function.name if function else "(unknown)"

    def frames(self, address: int) -> tuple[Frame, ...]:
        """The enclosing function, then those inlined into it."""
        if address not in self._frames:
            name, debug = self.function_name(address), self.debug_info
            try:
                found = debug.frames(address, name, self.name) if debug else []
            except DAMAGED:
                found, self.debug_info = [], None
            self._frames[address] = tuple(found or [Frame(name, module=self.name)])
        return self._frames[address]

    def place(self, address: int) -> str:
        """For messages."""
        frame = self.frames(address)[-1]
        name = "" if frame.name == "(unknown)" else f" in {frame.name}"
        return f"{address:#010x}{name}" + (f" ({frame.file}:{frame.line})" if frame.line else "")

    @cached_property
    def debug_info(self) -> DebugInfo | None:
        def is_kept(address: int) -> bool:
            is_code = any(address in part for part in self.code_ranges)
            return is_code and (address > 1 or self.vector_table != 0)

        names = [section.name for section in self._sections]
        # The obsolete .zdebug sections would be inflated without any bound.
        is_there = ".debug_info" in names and not any(one.startswith(".zdebug") for one in names)
        try:
            return DebugInfo(self.elf.get_dwarf_info(), is_kept) if is_there else None
        except DAMAGED:
            return None


def load_image(path: str | os.PathLike[str]) -> Image:
    name = os.fspath(path)
    content = read_at_most(name, _LARGEST >> 20)
    if not content.startswith(b"\x7fELF"):
        raise WattlineError(f"{name} is not an ELF file: give what the linker wrote")
    try:
        return Image(name, content)
    except DAMAGED as error:
        raise WattlineError(f"{name} is a damaged ELF file: {error}") from None
