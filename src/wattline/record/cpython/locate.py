"""Finds the interpreter inside a process."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from wattline.record import procfs
from wattline.record.native.binary import MALFORMED, Binary

_INTERPRETER = re.compile(r"(lib)?python(3(\.(?P<minor>\d+)[a-z]*)?)?(\.so[.\d]*)?( \(deleted\))?")


class Runtime(NamedTuple):
    address: int  # of _PyRuntime
    minor: int | None
    embedded: bool  # in a program that is not Python itself


def is_interpreter(path: str) -> bool:
    return _INTERPRETER.fullmatch(os.path.basename(path)) is not None


class Locator:
    def __init__(self) -> None:
        self._known: dict[tuple[str, int, int], tuple[int, int | None] | None] = {}

    def find(self, pid: int) -> Runtime | None:
        mappings = procfs.code_mappings(pid)
        for mapping in mappings:
            if name := _INTERPRETER.fullmatch(os.path.basename(mapping.path)):
                key = (mapping.path, mapping.inode, mapping.offset)
                if key not in self._known:
                    self._known[key] = _examine(pid, mapping, name["minor"])
                if found := self._known[key]:
                    embedded = not is_interpreter(mappings[0].path)
                    return Runtime(mapping.start + found[0], found[1], embedded)
        return None


def _examine(pid: int, mapping: procfs.Mapping, named: str | None) -> tuple[int, int | None] | None:
    """The runtime's distance from the start of the mapping, and the minor version."""
    binary = Binary.mapped_by(pid, mapping)
    if binary is None:
        return None
    with suppress(*MALFORMED), binary.file:
        runtime, version = binary.exported("_PyRuntime", "Py_Version")
        if runtime:
            minor = binary.read(version, 4)[2] if version else int(named) if named else None
            return runtime + binary.bias(mapping) - mapping.start, minor
    return None
