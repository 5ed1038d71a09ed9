"""Raw observations of one run, as read from a recording file."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np

from wattline.core.arrays import Floats, Rows
from wattline.core.caveat import Caveat
from wattline.core.container import Chunk, ChunkWriter, read_chunks
from wattline.core.curve import PowerCurve
from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.core.files import replacing
from wattline.core.machine import Machine
from wattline.core.schema import TABLES, Table
from wattline.core.units import NS_PER_S

_SAVED_CHUNK_ROWS = 100_000


def row_type(table: Table) -> np.dtype[np.void]:
    return np.dtype([(name, "<" + code) for name, code in table.columns])


class NodeRecording:
    """What one machine saw. Indices in its tables refer to its own lists."""

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.lists: defaultdict[str, list[Any]] = defaultdict(list)
        self._tables: defaultdict[str, bytearray] = defaultdict(bytearray)

    def extend(self, chunk: Chunk) -> None:
        self.facts.update(chunk.facts)
        for name, items in chunk.lists.items():
            self.lists[name].extend(items)
        for name, rows in chunk.tables.items():
            self._tables[name] += rows

    def chunks(self, node: int) -> Iterator[Chunk]:
        yield Chunk(node, self.facts, {}, {})
        for name, items in self.lists.items():
            for start in range(0, len(items), _SAVED_CHUNK_ROWS):
                yield Chunk(node, {}, {name: items[start : start + _SAVED_CHUNK_ROWS]}, {})
        for name, rows in self._tables.items():
            step = _SAVED_CHUNK_ROWS * TABLES[name].row.size
            for start in range(0, len(rows), step):
                yield Chunk(node, {}, {}, {name: rows[start : start + step]})

    def table(self, table: Table) -> Rows:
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

    def __init__(self, chunks: Iterable[Chunk], name: str = "the recording") -> None:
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
    def open(cls, path: str | os.PathLike[str]) -> "Recording":
        name = os.fspath(path)
        try:
            with open(name, "rb") as file:
                return cls.read(file if file.seekable() else BytesIO(file.read()), name)
        except OSError as error:
            raise WattlineError(f"cannot read {name}: {error.strerror or error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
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
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise WattlineError(
                f"{self.name} is damaged: its contents do not fit together ({error!r})"
            ) from error
