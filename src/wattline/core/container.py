"""The recording file: a header, then compressed chunks that are only ever appended.

The header holds the length of the part that is complete. A chunk cut short by a kill or a full
disk lies beyond that length and is ignored; a file shorter than it was truncated afterwards.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

from wattline.core.errors import WattlineError

FORMAT_VERSION = 1
MAX_CHUNK_BYTES = 256 * 2**20

_MAGIC = b"WATTLINE"
_HEADER = struct.Struct("<8sIQ")
_LENGTH = struct.Struct("<I")


class Chunk(NamedTuple):
    node: int
    facts: Mapping[str, Any]  # replace earlier ones of the same name
    lists: Mapping[str, list[Any]]  # extend earlier ones
    tables: Mapping[str, bytes | bytearray | memoryview]  # extend earlier ones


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
        packed = zlib.compress(body, 1)
        self._write(self._length, _LENGTH.pack(len(packed)) + packed)
        self._length += _LENGTH.size + len(packed)
        self._commit()

    def _commit(self) -> None:
        self._write(0, _HEADER.pack(_MAGIC, FORMAT_VERSION, self._length))

    def _write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]


def read_chunks(file: BinaryIO, name: str) -> Iterator[Chunk]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(_HEADER.size)
    if not header:
        raise WattlineError(f"{name} is empty, not a wattline recording")
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise WattlineError(f"{name} is not a wattline recording")
    if len(header) < _HEADER.size:
        raise WattlineError(f"{name} is truncated: it ends inside its header")
    _, version, length = _HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise WattlineError(
            f"{name} is from a newer wattline (format {version}; this one reads up to "
            f"{FORMAT_VERSION}): upgrade wattline to open it"
        )
    if size < length:
        raise WattlineError(f"{name} is truncated: {size} of its {length} bytes are there")
    while (offset := file.tell()) < length:
        try:
            (packed_size,) = _LENGTH.unpack(file.read(_LENGTH.size))
            yield _decode(file.read(min(packed_size, length - offset)))
        except (zlib.error, struct.error, ValueError, KeyError, TypeError, RecursionError) as error:
            raise WattlineError(f"{name} is damaged at byte {offset}: {error}") from None


def _decode(packed: bytes) -> Chunk:
    inflater = zlib.decompressobj()
    body = memoryview(inflater.decompress(packed, MAX_CHUNK_BYTES))
    if not inflater.eof:
        raise ValueError(f"a chunk is cut short, or larger than {MAX_CHUNK_BYTES >> 20} MiB")
    offset = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    index = json.loads(bytes(body[_LENGTH.size : offset]))
    tables = {}
    for table, size in dict(index["tables"]).items():
        tables[table] = body[offset : offset + size]
        offset += size
    return Chunk(int(index["node"]), dict(index["facts"]), dict(index["lists"]), tables)
