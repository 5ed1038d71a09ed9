"""The recording file: a header, then compressed chunks that are only ever appended.

The header holds the length of the part that is complete. A chunk cut short by a kill or a full
disk lies beyond that length and is ignored; a file shorter than it was truncated afterwards.
"""

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from wattline.core.errors import WattlineError
from wattline.core.limits import MISFITS

FORMAT_VERSION = 1
MAX_CHUNK_BYTES = 256 * 2**20
_FREELY_INFLATED_BYTES, _MOST_INFLATION = 32 * 2**20, 100

MAGIC = b"WATTLINE"
_HEADER = struct.Struct("<8sIQ")
HEADER_BYTES = _HEADER.size
_LENGTH = struct.Struct("<I")


class Chunk(NamedTuple):
    node: int
    facts: Mapping[str, Any]  # replace earlier ones of the same name
    lists: Mapping[str, list[Any]]  # extend earlier ones
    tables: Mapping[str, bytes | bytearray | memoryview]  # extend earlier ones


Reader = Callable[[int, int], bytes]  # takes a size and an offset


class StoredChunk(NamedTuple):
    """A chunk whose tables can be read from its file, and so need not be kept."""

    node: int
    facts: Mapping[str, Any]
    lists: Mapping[str, list[Any]]
    place: "Place"
    tables: Mapping[str, bytes | bytearray | memoryview] | None = None  # if inflated already


class _Room:
    """What is left of the size that a file may inflate to. A chunk counts only once."""

    def __init__(self, file_bytes: int) -> None:
        self._left = _FREELY_INFLATED_BYTES + _MOST_INFLATION * file_bytes
        self._taken: dict[int, int] = {}

    def inflate(self, packed: bytes, offset: int, size: int | None = None) -> bytes:
        """The chunk at this offset, or its first `size` bytes."""
        taken = self._taken.get(offset, 0)
        most = min(max(self._left, 0) + taken, MAX_CHUNK_BYTES)
        inflater = zlib.decompressobj()
        body = inflater.decompress(packed, min(most + 1, size or most + 1))
        if len(body) > most:
            raise ValueError(
                f"it inflates to over {_MOST_INFLATION} times its size, or has a chunk of over "
                f"{MAX_CHUNK_BYTES >> 20} MiB"
            )
        if size is None and not inflater.eof:
            raise ValueError("a chunk is cut short")
        if len(body) > taken:
            self._left -= len(body) - taken
            self._taken[offset] = len(body)
        return body


class Place(NamedTuple):
    read: Reader
    room: _Room
    name: str
    offset: int
    size: int

    def packed(self) -> bytes:
        return self.read(self.size, self.offset + _LENGTH.size)

    def chunk(self) -> Chunk:
        with _damage_at(self.name, self.offset):
            return _decode(memoryview(self.room.inflate(self.packed(), self.offset)))

    def stored(self) -> StoredChunk:
        """Inflates no more than the index."""
        with _damage_at(self.name, self.offset):
            packed = self.packed()
            (size,) = _LENGTH.unpack(zlib.decompressobj().decompress(packed, _LENGTH.size))
            body = self.room.inflate(packed, self.offset, _LENGTH.size + size)
            index = json.loads(body[_LENGTH.size :])
            return StoredChunk(int(index["node"]), dict(index["facts"]), dict(index["lists"]), self)


class ChunkWriter:
    """Appends to an unbuffered file. After a failed write, the next starts at the same place."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._length = _HEADER.size
        self._commit()

    def append(self, chunk: Chunk) -> None:
        sizes = {name: len(rows) for name, rows in chunk.tables.items()}
        index = {"node": chunk.node, "facts": chunk.facts, "lists": chunk.lists, "tables": sizes}
        text = json.dumps(index, separators=(",", ":")).encode()
        body = b"".join((_LENGTH.pack(len(text)), text, *chunk.tables.values()))
        self._add(zlib.compress(body, 1))

    def copy(self, chunk: StoredChunk, node: int) -> None:
        """Far quicker where the chunk keeps its node, since it is then not packed again."""
        if node == chunk.node:
            self._add(chunk.place.packed())
        else:
            self.append(chunk.place.chunk()._replace(node=node))

    def _add(self, packed: bytes) -> None:
        self._write(self._length, _LENGTH.pack(len(packed)) + packed)
        self._length += _LENGTH.size + len(packed)
        self._commit()

    def _commit(self) -> None:
        self._write(0, _HEADER.pack(MAGIC, FORMAT_VERSION, self._length))

    def _write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]


def read_chunks(file: BinaryIO, name: str) -> Iterator[Chunk]:
    return map(Place.chunk, _places_in(file, name))


def _places_in(file: BinaryIO, name: str) -> Iterator[Place]:
    def read(size: int, offset: int) -> bytes:
        file.seek(offset)
        return file.read(size)

    yield from places(read, file.seek(0, os.SEEK_END), name)


def places(read: Reader, size: int, name: str, *, salvage: bool = False) -> Iterator[Place]:
    """Where the chunks of a file of this size are; with `salvage`, those before a truncation."""
    header = read(_HEADER.size, 0)
    if not header:
        raise WattlineError(f"{name} is empty, not a wattline recording")
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise WattlineError(f"{name} is not a wattline recording")
    if len(header) < _HEADER.size:
        raise WattlineError(f"{name} is truncated: it ends inside its header")
    _, version, length = _HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise WattlineError(
            f"{name} is from a newer wattline (format {version}; this one reads up to "
            f"{FORMAT_VERSION}): upgrade wattline to open it"
        )
    if size < length and not salvage:
        raise WattlineError(f"{name} is truncated: {size} of its {length} bytes are there")
    offset, room = _HEADER.size, _Room(size)
    while offset < length:
        with _damage_at(name, offset):
            (packed_size,) = _LENGTH.unpack(read(_LENGTH.size, offset))
        if salvage and offset + _LENGTH.size + packed_size > size:
            return
        yield Place(read, room, name, offset, min(packed_size, length - offset))
        offset += _LENGTH.size + packed_size


@contextmanager
def _damage_at(name: str, offset: int) -> Iterator[None]:
    try:
        yield
    except (zlib.error, struct.error, *MISFITS) as error:
        raise WattlineError(f"{name} is damaged at byte {offset}: {error}") from None
    except MemoryError:
        raise too_large(name) from None


def too_large(name: str) -> WattlineError:
    return WattlineError(f"{name} needs more memory than there is")


def _decode(body: memoryview) -> Chunk:
    offset = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    index = json.loads(bytes(body[_LENGTH.size : offset]))
    tables = {}
    for table, size in dict(index["tables"]).items():
        if not 0 <= size <= len(body) - offset:  # or many tables could share the same bytes
            raise ValueError("a table does not fit in its chunk")
        tables[table] = body[offset : offset + size]
        offset += size
    return Chunk(int(index["node"]), dict(index["facts"]), dict(index["lists"]), tables)
