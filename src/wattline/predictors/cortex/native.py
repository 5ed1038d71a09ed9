"""The counter in C, compiled on first use and kept in the user's cache."""

import ctypes
import os
import platform
import shutil
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from ctypes import POINTER, byref, c_int, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.cpu import EPSR, PC, REGISTERS, Cpu
from wattline.predictors.cortex.execution import Clocking
from wattline.predictors.cortex.flow import Edge
from wattline.predictors.cortex.instruction import Instruction

_DELAY = 1 << 63
_SOURCE = Path(__file__).with_name("counter.c")


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Entry(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint64, "key times"),
        *_fields(c_uint32, "source target cycles fetch_count"),
        ("fetches", c_void_p),
    )


class _Cache(ctypes.Structure):
    _fields_ = (("used", POINTER(c_uint64)), ("held", POINTER(c_uint32)), ("size", c_uint32))


class _Watch(ctypes.Structure):
    _fields_ = (("counter", c_void_p), *_fields(c_int, "cycles is_signed dividend divisor"))


@cache
def compiled() -> ctypes.CDLL | None:
    """None where there is no C compiler, or nowhere to run what it makes."""
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # A home folder may be shared by unlike machines.
    name = f"counter-{platform.machine()}-{zlib.crc32(_SOURCE.read_bytes()):08x}.so"
    kept = Path(folder, "wattline", name) if os.path.isabs(folder) else None
    with suppress(OSError):
        if kept:
            return _loaded(kept)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, name)
            command = ["cc", "-O2", "-shared", "-fPIC", "-o", str(output), str(_SOURCE)]
            subprocess.run(command, check=True, capture_output=True)
            if kept:
                _keep(output, kept)
            return _loaded(output)
    except (OSError, subprocess.CalledProcessError):
        return None


def _loaded(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    library.insert.restype = library.find.restype = POINTER(_Entry)
    return library


def _keep(built: Path, kept: Path) -> None:
    """With a read-only home, it is compiled on each run."""
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as beside:
            os.replace(shutil.copy(built, beside), kept)


class NativeCounter(ctypes.Structure):
    _fields_ = (
        *_fields(c_int64, "now deadline"),
        ("missed", c_uint64),
        *_fields(c_uint32, "node wait_states first_line line_bytes"),
        ("entries", POINTER(_Entry)),
        *_fields(c_uint64, "capacity filled uses"),
        *_fields(_Cache, "code data"),
        *_fields(c_void_p, "stop read_register write_register"),
        *_fields(c_int, "pc epsr"),
    )
    now: int
    deadline: int
    node: int
    missed: int

    def __init__(self, board: Board, library: ctypes.CDLL) -> None:
        width = board.flash_line_bytes
        super().__init__(first_line=board.flash.start // width, line_bytes=width, pc=PC, epsr=EPSR)
        self._board, self._library = board, library
        self._kept: list[Any] = []  # what the C code points to
        lines = (board.flash.size + 2048) // width  # a block may run past the end
        self.code, self.data = (
            _Cache((c_uint64 * lines)(), (c_uint32 * size)()) if size else _Cache()
            for size in board.cache_lines
        )
        self._insert(_DELAY)
        self.reclock(board.clocking())

    def __del__(self) -> None:
        self._library.release(byref(self))

    def attach(self, cpu: Cpu) -> None:
        self.stop, self.read_register, self.write_register = cpu.entry_points()
        cpu.hook_blocks(self._library.on_block, byref(self))

    def link(self, key: int, edge: Edge) -> None:
        entry = self._insert(key)
        entry.target, entry.cycles = edge.target, edge.cycles
        if edge.fetches and not entry.fetch_count:
            self._kept.append((c_uint32 * (2 * len(edge.fetches)))(*chain(*edge.fetches)))
            entry.fetches, entry.fetch_count = ctypes.addressof(self._kept[-1]), len(edge.fetches)

    def repeat(self, node: int, key: int, times: int) -> int:
        entry = self._library.find(byref(self), node, c_uint64(key)).contents
        entry.times += times
        return int(entry.cycles)

    def watch(self, cpu: Cpu, instruction: Instruction, cycles: int) -> None:
        operands = () if cycles else (REGISTERS[name] for name in instruction.sources)
        watch = _Watch(ctypes.addressof(self), cycles, instruction.mnemonic == "sdiv", *operands)
        self._kept.append(watch)
        cpu.hook_instruction(self._library.on_watched, instruction.address, byref(watch))

    def watch_flash(self, cpu: Cpu) -> None:
        cpu.hook_reads(self._library.on_flash_read, self._board.flash, byref(self))

    def reclock(self, clocking: Clocking) -> None:
        self.wait_states = clocking.wait_states
        self.code.size, self.data.size = self._board.cache_lines if clocking.cache else (0, 0)

    def edges(self) -> Iterator[tuple[int, int, int]]:
        for key, times, source, target in self._counts():
            if 0 < key < _DELAY:
                yield source, target, times

    def delays(self) -> Iterator[tuple[int, int, int]]:
        for key, times, source, _ in self._counts():
            if key >= _DELAY and times:
                yield source, key - _DELAY, times

    def _counts(self) -> Iterator[tuple[int, int, int, int]]:
        """The first four fields of every entry. Reading them through ctypes is slow."""
        size = ctypes.sizeof(_Entry)
        table = ctypes.string_at(self.entries, self.capacity * size)
        return struct.iter_unpack(f"QQII{size - _Entry.cycles.offset}x", table)

    def _insert(self, key: int) -> Any:
        return self._library.insert(byref(self), self.node, c_uint64(key)).contents
