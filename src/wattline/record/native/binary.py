"""An ELF file that a process has mapped."""

import os
import struct
import zlib
from contextlib import suppress
from functools import cached_property
from typing import Any, BinaryIO

from elftools.common.exceptions import ELFError
from elftools.common.utils import struct_parse
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from wattline.core.limits import MISFITS
from wattline.record import procfs
from wattline.record.anonymous import anonymous_fd
from wattline.record.native.cfi import FrameTable

# What reading a damaged or unusual binary can raise.
MALFORMED = (
    *(ELFError, ConstructError, OSError, struct.error, zlib.error),
    *(AssertionError, MemoryError, *MISFITS),
)
_DEBUG_FOLDER = "/usr/lib/debug"


class Binary:
    """Held open and read with pread: the file may be deleted or rewritten while we use it."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self.file = file
        self.path = path
        try:
            self._modified = os.fstat(file.fileno()).st_mtime_ns
            self._elf: Any = ELFFile(file)
            # Only the headers: the library's own segments build every section, which is slow.
            elf = self._elf
            self._segments = [
                struct_parse(elf.structs.Elf_Phdr, file, elf["e_phoff"] + n * elf["e_phentsize"])
                for n in range(elf.num_segments())
            ]
            self._loads = [header for header in self._segments if header.p_type == "PT_LOAD"]
            self.base: int = self._loads[0].p_vaddr
            if self._elf.elfclass != 64:
                raise ValueError("not a 64-bit program")
        except MALFORMED:
            file.close()
            raise

    @classmethod
    def open(cls, *paths: str, name: str | None = None) -> "Binary | None":
        for path in paths:
            with suppress(*MALFORMED):
                if os.path.isfile(path):
                    return cls(open(path, "rb"), name or path)
        return None

    @classmethod
    def mapped_by(cls, pid: int, mapping: procfs.Mapping) -> "Binary | None":
        if mapping.path == "[vdso]":
            return _vdso()
        path = mapping.path.removesuffix(" (deleted)")
        # A container has its own root; a replaced or deleted program is still there as `exe`.
        named = [f"/proc/{pid}/root{mapping.path}", mapping.path]
        exact = []
        for candidate in (*named, f"/proc/{pid}/exe"):
            with suppress(OSError):
                if os.stat(candidate).st_ino == mapping.inode:
                    exact.append(candidate)
        # On an overlay file system, the inode that the kernel reports may be the lower layer's.
        return cls.open(*exact, *named, name=path)

    @property
    def unchanged(self) -> bool:
        return os.fstat(self.file.fileno()).st_mtime_ns == self._modified

    @property
    def handle(self) -> str:
        """A path that leads to the open file."""
        return f"/proc/self/fd/{self.file.fileno()}"

    def bias(self, mapping: procfs.Mapping) -> int:
        """What to take from an address in this mapping to get the one that the file uses."""
        overlapping = [
            load
            for load in self._loads
            if load.p_offset < mapping.offset + mapping.end - mapping.start
            and mapping.offset < load.p_offset + load.p_filesz
        ]
        # Linkers let segments share a page, so prefer the executable one.
        load = max(overlapping or self._loads, key=lambda load: load.p_flags & 1)
        return int(mapping.start - mapping.offset + load.p_offset - load.p_vaddr)

    def read(self, address: int, size: int) -> bytes:
        for load in self._loads:
            if 0 <= (offset := address - load.p_vaddr) < load.p_filesz:
                return os.pread(self.file.fileno(), size, load.p_offset + offset)
        return b""

    def section(self, *names: str) -> Any:
        with suppress(*MALFORMED):
            for name in names:
                if name in self._section_numbers:
                    section = self._elf.get_section(self._section_numbers[name])
                    if section["sh_type"] != "SHT_NOBITS":
                        return section
        return None

    @cached_property
    def _section_numbers(self) -> dict[str, int]:
        # The library's own look-up builds every section, hash tables included, which is slow.
        elf = self._elf
        names = elf.get_section(elf.get_shstrndx())
        offsets = (elf["e_shoff"] + n * elf["e_shentsize"] for n in range(elf.num_sections()))
        starts = (int.from_bytes(os.pread(self.file.fileno(), 4, at), "little") for at in offsets)
        return {names.get_string(start): number for number, start in enumerate(starts)}

    def exported(self, *names: str) -> list[int | None]:
        """The addresses of dynamic symbols."""
        if table := self.section(".gnu.hash", ".hash"):
            symbols = [table.get_symbol(name) for name in names]
            return [symbol["st_value"] or None if symbol else None for symbol in symbols]
        return [None] * len(names)

    @cached_property
    def debug_bytes(self) -> int:
        section = self.section(".debug_info", ".zdebug_info")
        return int(section.data_size) if section else 0

    @cached_property
    def build_id(self) -> str | None:
        if section := self.section(".note.gnu.build-id"):
            return next((str(note["n_desc"]) for note in section.iter_notes()), None)
        return None

    @cached_property
    def frame_tables(self) -> list[FrameTable]:
        tables = []
        with suppress(*MALFORMED):
            for header in self._segments:
                if header.p_type == "PT_GNU_EH_FRAME":
                    tables.append(
                        FrameTable.from_eh_header(self.read, header.p_vaddr, header.p_filesz)
                    )
            if not any(tables) and (section := self.section(".eh_frame")):
                tables.append(FrameTable.from_section(section.data(), section["sh_addr"], eh=True))
            if section := self.section(".debug_frame"):
                tables.append(FrameTable.from_section(section.data(), 0, eh=False))
        return [table for table in tables if table]

    def separate_debug_file(self) -> "Binary | None":
        """Looks where GDB does: by build id, then by the name in .gnu_debuglink."""
        paths = []
        if self.build_id:
            paths.append(f"{_DEBUG_FOLDER}/.build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug")
        link = section.data() if (section := self.section(".gnu_debuglink")) else b""
        if name := os.fsdecode(link.partition(b"\0")[0]):
            folder = os.path.dirname(self.path)
            paths += [f"{at}/{name}" for at in (folder, f"{folder}/.debug", _DEBUG_FOLDER + folder)]
        for path in paths:
            if candidate := Binary.open(path):
                if candidate.debug_bytes and self._matches(candidate, link[-4:]):
                    return candidate
                candidate.file.close()
        return None

    def _matches(self, debug: "Binary", checksum: bytes) -> bool:
        if self.build_id:
            return debug.build_id == self.build_id
        debug.file.seek(0)
        return zlib.crc32(debug.file.read()).to_bytes(4, "little") == checksum


def _vdso() -> Binary | None:
    """The kernel maps the same image into every process, so ours will do."""
    with suppress(*MALFORMED), open("/proc/self/mem", "rb", buffering=0) as memory:
        (ours,) = (one for one in procfs.code_mappings(os.getpid()) if one.path == "[vdso]")
        file = open(anonymous_fd(), "r+b")  # noqa: SIM115
        file.write(os.pread(memory.fileno(), ours.end - ours.start, ours.start))
        file.flush()
        return Binary(file, "[vdso]")
    return None
