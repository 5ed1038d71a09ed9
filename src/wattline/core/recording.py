"""Raw observations of one run, as read from a recording file."""

import os
import sys
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

import numpy as np

from wattline.core.arrays import Floats, Rows
from wattline.core.caveat import Caveat
from wattline.core.container import (
    HEADER_BYTES,
    MAGIC,
    Chunk,
    ChunkWriter,
    Place,
    StoredChunk,
    places,
    read_chunks,
    too_large,
)
from wattline.core.curve import PowerCurve
from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.core.files import Path, cannot_read, replacing
from wattline.core.limits import MISFITS
from wattline.core.machine import Machine
from wattline.core.parts import follow_stub
from wattline.core.schema import TABLES, Table
from wattline.core.units import NS_PER_S

_SAVED_CHUNK_ROWS = 100_000
_MOST_HELD_BYTES = 32 * 2**20
_START_BYTES = 1024
_MOST_READ_BYTES = 2**30  # the system cuts one of 2 GiB short
_CODE_LISTS = frozenset(("locations", "symbols", "sources"))


@cache
def row_type(table: Table) -> np.dtype[np.void]:
    return np.dtype([(name, "<" + code) for name, code in table.columns])


class NodeRecording:
    """What one machine saw. Indices in its tables refer to its own lists.

    Tables may be very large, as may the code of all a job's nodes. What is in a file can therefore
    be released, and is read again when it is next asked for.
    """

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.lists: defaultdict[str, list[Any]] = defaultdict(list)
        self._tables: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._places: list[Place] | None = []  # None once it has rows that are in no file
        self._is_of_job = False
        self._released: set[str] = set()

    def extend(self, chunk: Chunk | StoredChunk) -> None:
        if isinstance(chunk, StoredChunk):
            if self._places is None:
                chunk = chunk.place.chunk()
            else:
                self._places.append(chunk.place)
                self._is_of_job |= chunk.tables is None
        elif chunk.tables or not _CODE_LISTS.isdisjoint(chunk.lists):
            self._restore()
            self._places = None
        self.facts.update(chunk.facts)
        for name, items in chunk.lists.items():
            self.lists[name].extend(items)
        for name, rows in (chunk.tables or {}).items():
            self._tables[name] += rows
        if self._is_of_job or self._released:
            self.release()

    def release(self, *tables: Table) -> None:
        """These tables, or else all that can be."""
        if not self._places:
            return
        names = {table.name for table in tables} or {*TABLES, *self._tables}
        for name in names & self._tables.keys():
            del self._tables[name]
        if self._is_of_job and not tables:
            names |= _CODE_LISTS
            for name in _CODE_LISTS & self.lists.keys():
                del self.lists[name]
        self._released |= names

    def _restore(self) -> None:
        if not self._released:
            return
        code: defaultdict[str, list[Any]] = defaultdict(list)
        tables: defaultdict[str, bytearray] = defaultdict(bytearray)
        for chunk in map(Place.chunk, self._places or ()):
            for name in _CODE_LISTS & self._released & chunk.lists.keys():
                code[name].extend(chunk.lists[name])
            for name in chunk.tables.keys() - self._tables.keys():
                tables[name] += chunk.tables[name]
        self.lists |= code
        self._tables |= dict(sorted(tables.items()))
        self._released = set()

    def chunks(self, node: int) -> Iterator[Chunk]:
        self._restore()
        yield Chunk(node, self.facts, {}, {})
        for name, items in self.lists.items():
            for start in range(0, len(items), _SAVED_CHUNK_ROWS):
                yield Chunk(node, {}, {name: items[start : start + _SAVED_CHUNK_ROWS]}, {})
        for name, rows in self._tables.items():  # which may be of a later release
            step = _SAVED_CHUNK_ROWS * (TABLES[name].row.size if name in TABLES else 1)
            for start in range(0, len(rows), step):
                yield Chunk(node, {}, {}, {name: rows[start : start + step]})
        self.release()

    def code(self, name: str) -> list[Any]:
        """The list of `locations`, `symbols` or `sources`."""
        if name in self._released:
            self._restore()
        return self.lists[name]

    def table(self, table: Table) -> Rows:
        if table.name in self._released:
            self._restore()
        return np.frombuffer(self._tables[table.name], row_type(table))

    def seconds(self, nanoseconds: Any) -> Floats:
        """Times on the node's clock, as seconds since the run started."""
        since_start: Floats = (np.asarray(nanoseconds) - self.facts["start_ns"]) / NS_PER_S
        return since_start

    @property
    def name(self) -> str:
        return str(self.facts["node"])

    @property
    def duration_s(self) -> float:
        return max(float(self.seconds(self.facts["end_ns"])), 1e-9)

    @property
    def domains(self) -> list[Domain]:
        return [Domain(**fields) for fields in self.lists["domains"]]

    @property
    def caveats(self) -> list[Caveat]:
        """Those that the recorder noted, as a new list."""
        return [Caveat(str(code), str(text)) for code, text in self.lists["caveats"]]

    @property
    def machine(self) -> Machine:
        return Machine(**self.facts["machine"])

    @property
    def curve(self) -> PowerCurve:
        return PowerCurve(**self.facts["curve"])


class Recording:
    """Everything observed during a run, on one or more nodes. Nothing in it is attributed yet."""

    def __init__(self, chunks: Iterable[Chunk | StoredChunk], name: str = "the recording") -> None:
        self.name = name
        nodes: defaultdict[int, NodeRecording] = defaultdict(NodeRecording)
        with self.checked():
            for chunk in chunks:
                nodes[chunk.node].extend(chunk)
        self.nodes = [nodes[index] for index in sorted(nodes) if "end_ns" in nodes[index].facts]
        if not self.nodes:
            raise WattlineError(f"{name} holds no run: recording stopped before the program began")

    @classmethod
    def read(cls, file: BinaryIO, name: str) -> "Recording":
        return cls(read_chunks(file, name), name)

    @classmethod
    def open(cls, path: Path) -> "Recording":
        name = os.fspath(path)
        try:
            with open(name, "rb") as file:
                source = _Source(file)
            return cls(
                follow_stub(name, _first_node_whole(places(source.read, source.size, name))), name
            )
        except OSError as error:
            raise cannot_read(name, error) from None

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            writer = ChunkWriter(file)
            for index, node in enumerate(self.nodes):
                for chunk in node.chunks(index):
                    writer.append(chunk)

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Reports content that contradicts the format as damage to the file."""
        try:
            yield
        except MISFITS as error:
            raise WattlineError(
                f"{self.name} is damaged: its contents do not fit together ({error!r})"
            ) from error
        except MemoryError:
            raise too_large(self.name) from None


class _Source:
    """A file's bytes: in memory, or else, for a large file, read when they are needed."""

    def __init__(self, file: BinaryIO) -> None:
        self.size = os.fstat(file.fileno()).st_size
        is_held = self.size <= _MOST_HELD_BYTES or sys.platform == "win32"  # which has no pread
        self._content = _whole(file) if is_held else None
        if self._content is None:
            self._fd = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._fd)
            self._name, self._start = file.name, self._read_start()
        else:
            self.size = len(self._content)

    def __getstate__(self) -> dict[str, Any]:
        """A descriptor would mean nothing to a copy, or in another process."""
        starts = range(0, self.size, _MOST_READ_BYTES)
        parts = (self.read(min(_MOST_READ_BYTES, self.size - start), start) for start in starts)
        return {"size": self.size, "_content": b"".join(parts)}

    def read(self, size: int, offset: int) -> bytes:
        if self._content is not None:
            return self._content[offset : offset + size]
        if self._read_start() != self._start:
            raise WattlineError(f"{self._name} has been overwritten since it was opened")
        return os.pread(self._fd, size, offset)

    def _read_start(self) -> bytes:
        """It tells runs apart. The header before it changes as a recording grows."""
        return os.pread(self._fd, _START_BYTES, HEADER_BYTES)


def _whole(file: BinaryIO) -> bytes:
    """A device may have no end, so its start is looked at first."""
    start = file.read(len(MAGIC))
    return start + file.read() if start == MAGIC else start


def _first_node_whole(found: Iterator[Place]) -> Iterator[StoredChunk]:
    """Once a second node shows that this is a job, tables are left in the file."""
    nodes: set[int] = set()
    for place in found:
        if len(nodes) < 2:
            node, facts, lists, tables = place.chunk()
            nodes.add(node)
            yield StoredChunk(node, facts, lists, place, tables)
        else:
            yield place.stored()
