"""The executables and libraries that samples fall in, and the naming of their addresses."""

import math
import os
import time
from contextlib import suppress

from wattline.core.frame import Frame
from wattline.record.cpython.locate import is_interpreter
from wattline.record.journal import Journal
from wattline.record.native.arch import this_arch
from wattline.record.native.binary import MALFORMED, Binary
from wattline.record.native.cfi import FOLLOW_FRAME_POINTER, Rule
from wattline.record.native.golang import GoSymbols
from wattline.record.native.symbols import DebugSymbols, SymbolTable
from wattline.record.procfs import Mapping

# Reading more than this takes long enough to disturb a run, so it waits for the end.
_LIGHT_DEBUG_BYTES = 2 * 2**20
_LIGHT_SYMBOL_TABLE_BYTES = 2 * 2**20
_NAMING_TURN_S = 0.02
# Large debug information is read only for a library that does some of the work itself, and for
# a language's runtime, whose lines are not the program's, only if it does most of the work.
_WORTHWHILE, _WORTHWHILE_IN_RUNTIME = (0.01, 5), (0.5, 100)  # a share of the samples, and a count
_MOST_OPEN_MODULES = 200

# A location, the rule for finding its caller, and its module.
Site = tuple[int, Rule | None, "Module"]


class Module:
    def __init__(self, journal: Journal, path: str, binary: Binary | None, *, main: bool) -> None:
        self.name = os.path.basename(path)
        self.binary = binary
        self.is_python = is_interpreter(path)
        self.is_runtime = self.is_python  # or else found to hold a JVM or V8
        self.is_shown = False  # in a stack that was kept; until then nothing in it needs a name
        self.own_samples = 0
        self._journal = journal
        self._main = main
        self._arch = this_arch()
        self._index = journal.intern("modules", self.name)
        self._sites: dict[int, Site] = {}
        self._function_starts: dict[int, int] = {}
        self._unnamed: list[int] = []
        self._symbols: DebugSymbols | GoSymbols | SymbolTable | None = None
        self._debug: Binary | None = None

    def site(self, address: int) -> Site:
        if address in self._sites:
            return self._sites[address]
        if self.binary is None:
            frame = Frame(f"({self.name})", module=self.name)
            return self._journal.location(frame), FOLLOW_FRAME_POINTER, self
        rule: Rule | None = FOLLOW_FRAME_POINTER  # only code without tables has this very object
        with suppress(*MALFORMED):
            for table in self.binary.frame_tables:
                if found := table.lookup(address, self._arch):
                    self._function_starts[address], rule = found
                    break
        location = self._journal.append("locations", (self._index, address))
        self._sites[address] = site = (location, rule, self)
        self._unnamed.append(address)
        return site

    def name_cheaply(self, deadline: float) -> None:
        if self._unnamed and self._symbols is None:
            self._open_symbols(_LIGHT_SYMBOL_TABLE_BYTES)
        while self._symbols and self._unnamed and time.monotonic() < deadline:
            self._name(self._unnamed.pop())

    def name_fully(self, all_samples: float) -> None:
        if self._unnamed and self._symbols is None:
            self._open_symbols(math.inf)
        share, count = _WORTHWHILE_IN_RUNTIME if self.is_runtime else _WORTHWHILE
        is_program = self._main and not self.is_runtime
        worthwhile = is_program or self.own_samples > max(share * all_samples, count)
        if self._debug and self._debug.unchanged and worthwhile:
            self._symbols = DebugSymbols.of(self._debug, self.name) or self._symbols
            self._unnamed = list(self._sites)
        while self._unnamed:
            self._name(self._unnamed.pop())
        self._symbols = None

    def close(self) -> None:
        for binary in (self.binary, self._debug):
            if binary:
                binary.file.close()
        self.binary = self._debug = None

    def _open_symbols(self, largest_table_bytes: float) -> None:
        """Large debug information is left in `_debug`, and a symbol table stands in for now."""
        binary = self.binary
        if binary is None or not binary.unchanged:
            return
        with suppress(*MALFORMED):
            if self._debug is None:
                self._debug = binary if binary.debug_bytes else binary.separate_debug_file()
            if self._debug and _is_light(self._debug):
                self._symbols = DebugSymbols.of(self._debug, self.name)
                if self._debug is not binary:
                    self._debug.file.close()
                self._debug = None
            self._symbols = self._symbols or GoSymbols.of(binary, self.name)
            table = (self._debug or binary).section(".symtab") or binary.section(".dynsym")
            if self._symbols is None and (not table or table["sh_size"] <= largest_table_bytes):
                self._symbols = SymbolTable(table, self.name)

    def _name(self, address: int) -> None:
        start = self._function_starts.get(address)
        frames = []
        with suppress(*MALFORMED):
            frames = self._symbols.frames(address) if self._symbols else []
        nameless = f"{self.name}+{start:#x}" if start else f"({self.name})"
        location = self._sites[address][0]
        self._journal.name_location(location, frames or [Frame(nameless, module=self.name)])


def _is_light(debug: Binary) -> bool:
    """Its symbols are read with it, and Node has ten times as much of those."""
    tables = filter(None, map(debug.section, (".symtab", ".strtab")))
    return bool(debug.debug_bytes + sum(one["sh_size"] for one in tables) <= _LIGHT_DEBUG_BYTES)


class Modules:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._modules: dict[tuple[str, int], Module] = {}
        self._generated = Module(journal, "generated code", None, main=False)

    def of(self, pid: int, mapping: Mapping, *, main: bool) -> Module:
        if not mapping.inode and mapping.path != "[vdso]":
            return self._generated
        key = (mapping.path, mapping.inode)
        module = self._modules.pop(key, None)
        if module and module.binary and not module.binary.unchanged:
            self._retire(module)
            module = None
        if module is None:
            path = mapping.path.removesuffix(" (deleted)")
            module = Module(self._journal, path, Binary.mapped_by(pid, mapping), main=main)
        self._modules[key] = module  # last, as the most recently used
        if len(self._modules) > _MOST_OPEN_MODULES:
            self._retire(self._modules.pop(next(iter(self._modules))))
        return module

    def name_cheaply(self) -> None:
        deadline = time.monotonic() + _NAMING_TURN_S
        for module in sorted(self._shown(), key=lambda module: -module.own_samples):
            if time.monotonic() < deadline:
                module.name_cheaply(deadline + _NAMING_TURN_S)

    def name_fully(self, other_samples: float) -> None:
        """`other_samples` is as many as would have fallen in Python code."""
        all_samples = other_samples + sum(module.own_samples for module in self._shown())
        for module in self._shown():
            module.name_fully(all_samples)

    def close(self) -> None:
        for module in self._modules.values():
            module.close()

    def _shown(self) -> list[Module]:
        return [module for module in self._modules.values() if module.is_shown]

    def _retire(self, module: Module) -> None:
        if module.is_shown:
            module.name_fully(all_samples=math.inf)
        module.close()
