"""A log's bytes, in blocks of whole lines."""

import codecs
import gzip
import json
import os
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from wattline.core.errors import WattlineError

BLOCK_BYTES = 4 * 2**20
_STRAY_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)} | {0xFEFF: None}
_GZIP = b"\x1f\x8b"


class Source:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        if os.path.exists(self.name) and not os.path.isfile(self.name):
            raise self.error("is not a regular file: save the log as one first")
        with self.open() as file:
            self.start = file.read(2**16)
        if not self.start.strip():
            raise self.error("is empty")

    def error(self, message: str, line: int | None = None) -> WattlineError:
        place = f"{self.name}, line {line}:" if line else self.name
        return WattlineError(f"{place} {message}")

    @contextmanager
    def open(self) -> Iterator[IO[bytes] | gzip.GzipFile]:
        try:
            with open(self.name, "rb") as file:
                yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise WattlineError(f"cannot read {self.name}: {reason}") from None

    def blocks(self) -> Iterator[bytes]:
        """In UTF-8, or whichever superset of ASCII the file is in. Every line ends in a newline."""
        encoding = json.detect_encoding(self.start)  # honours byte order marks
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        is_mac = b"\n" not in self.start and b"\r" in self.start
        with self.open() as file:
            left = b""
            file.seek(len(codecs.BOM_UTF8) * (encoding == "utf-8-sig"))
            while block := file.read(BLOCK_BYTES):
                if not encoding.startswith("utf-8"):
                    block = decoder.decode(block).encode()
                block = block.replace(b"\r", b"\n") if is_mac else block
                end = block.rfind(b"\n") + 1
                if end:
                    yield b"".join((left, memoryview(block)[:end]))
                elif len(left) > 4 * BLOCK_BYTES:
                    raise self.error("has no line ends: it is not a meter's log")
                left = block[end:] if end else left + block
            if left:
                yield left + b"\n"


def lines_of(block: bytes) -> list[str]:
    """A byte that is not UTF-8 stands for itself, so `µ` and `°` survive from Windows."""
    text = block.decode(errors="surrogateescape")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_STRAY_BYTES))
    return text.replace("\r", "").replace("\0", "").split("\n")[:-1]
