"""Finds the JVM or Node inside each process, by the library that holds it."""

import os
import re
from contextlib import suppress

from wattline.record.journal import Journal
from wattline.record.jvm.hotspot import HotSpot
from wattline.record.managed.engine import Engine, NotReady
from wattline.record.memory import DENIED, Unreadable, Unsupported
from wattline.record.native.binary import MALFORMED, Binary
from wattline.record.node.constants import Constants
from wattline.record.node.v8 import V8
from wattline.record.procfs import Mapping

_LIBRARY = re.compile(r"libjvm\.so|(lib)?node(js)?[-\d.]*(\.so[.\d]*)?")
_MOST_TRIES = 500  # about a second of the process's CPU time


def _library_name(path: str) -> str:
    return os.path.basename(path.removesuffix(" (deleted)"))


def may_hold_engine(path: str) -> bool:
    return _LIBRARY.fullmatch(_library_name(path)) is not None


class Engines:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open: dict[int, Engine] = {}
        self._noticed: dict[int, set[str]] = {}
        self._candidates: dict[int, dict[Mapping, int]] = {}  # with the tries so far
        self._constants: dict[tuple[str, int], Constants | None] = {}

    def __len__(self) -> int:
        return len(self._open) + len(self._candidates)

    def notice(self, pid: int, mapping: Mapping) -> None:
        noticed = self._noticed.get(pid, set())
        if pid not in self._open and mapping.path not in noticed and may_hold_engine(mapping.path):
            self._noticed[pid] = noticed | {mapping.path}
            self._candidates.setdefault(pid, {})[mapping] = 0

    def of(self, pid: int) -> Engine | None:
        """None for a process that has none, or one that cannot be read: it keeps native stacks."""
        if pid in self._candidates:
            self._try_candidates(pid)
        if engine := self._open.get(pid):
            engine.memory.age()
        return engine

    def forget(self, pid: int) -> None:
        self._candidates.pop(pid, None)
        self._noticed.pop(pid, None)
        if engine := self._open.pop(pid, None):
            engine.close()

    def close(self) -> None:
        for pid in list(self._open):
            self.forget(pid)

    def _try_candidates(self, pid: int) -> None:
        waiting = {}
        for mapping, tries in self._candidates.pop(pid).items():
            kind = HotSpot if _library_name(mapping.path) == "libjvm.so" else V8
            try:
                if engine := self._start(kind, pid, mapping):
                    self._open[pid] = engine
                    return
            except (NotReady, Unreadable):
                if tries < _MOST_TRIES:
                    waiting[mapping] = tries + 1
                else:
                    kind.report_unreadable(self._journal, "its tables could not be read")
            except Unsupported as error:
                kind.report_unreadable(self._journal, str(error))
            except PermissionError:
                kind.report_unreadable(self._journal, DENIED)
            except MALFORMED:
                pass  # it has ended
        if waiting:
            self._candidates[pid] = waiting

    def _start(self, kind: type[Engine], pid: int, mapping: Mapping) -> Engine | None:
        binary = Binary.mapped_by(pid, mapping)
        if binary is None:
            return None
        with binary.file:
            library, bias = _library_name(mapping.path), binary.bias(mapping)
            if kind is HotSpot:
                return HotSpot.open(self._journal, pid, library, binary, bias)
            key = (mapping.path, mapping.inode)
            if key not in self._constants:
                self._constants[key] = None
                with suppress(*MALFORMED):
                    self._constants[key] = Constants.of(binary)
        # Without V8 in it, this is only a launcher, or another program of that name.
        constants = self._constants[key]
        return V8(self._journal, pid, library, constants, bias) if constants else None
