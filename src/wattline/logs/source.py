"""A log's bytes, in blocks of whole lines."""

import codecs
import gzip
import json
import os
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO

from wattline.core.errors import WattlineError

BLOCK_BYTES, _HEAD_BYTES = 4 * 2**20, 2**19
_STRAY_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)} | {0xFEFF: None}
_GZIP = b"\x1f\x8b"
_JSON_ARRAY = re.compile(r'\s*\[[\s\[]*\{\s*"')
_NEXT_OBJECT = re.compile(r"[\s,\[\]]*(?=\{)")


class Source:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        if os.path.exists(self.name) and not os.path.isfile(self.name):
            raise self.error("is not a regular file: save the log as one first")
        with self.open() as file:
            self.start = file.read(2**16)
        if not self.start.strip():
            raise self.error("is empty")
        self._encoding = json.detect_encoding(self.start)  # honours byte order marks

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

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from which the format is told."""
        block = next(self.blocks(), b"")
        return lines_of(block[: block.find(b"\n", _HEAD_BYTES) + 1 or None])

    def blocks(self) -> Iterator[bytes]:
        """In UTF-8, or whichever superset of ASCII the file is in. Every line ends in a newline."""
        is_array = _JSON_ARRAY.match(self.start.decode(self._encoding, "replace"))
        return self._array_as_lines() if is_array else self._whole_lines()

    def _chunks(self) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self._encoding)("replace")
        is_utf8 = self._encoding.startswith("utf-8")
        with self.open() as file:
            file.seek(len(codecs.BOM_UTF8) * (self._encoding == "utf-8-sig"))
            while chunk := file.read(BLOCK_BYTES):
                yield chunk if is_utf8 else decoder.decode(chunk).encode()

    def _whole_lines(self) -> Iterator[bytes]:
        is_mac = b"\n" not in self.start and b"\r" in self.start
        left = b""
        for block in self._chunks():
            block = block.replace(b"\r", b"\n") if is_mac else block
            end = block.rfind(b"\n") + 1
            if end:
                yield b"".join((left, memoryview(block)[:end]))
            elif len(left) > 4 * BLOCK_BYTES:
                raise self.error("has no line ends: it is not a meter's log")
            left = block[end:] if end else left + block
        if left:
            yield left + b"\n"

    def _array_as_lines(self) -> Iterator[bytes]:
        """A line for each object of a JSON array, whose end a logger may not have written yet."""
        decode, left, count = json.JSONDecoder().raw_decode, "", 0
        for chunk in self._chunks():
            text, at, lines = left + chunk.decode("latin-1"), 0, []  # which keeps every byte
            with suppress(ValueError, RecursionError):
                while found := _NEXT_OBJECT.match(text, at):
                    at = decode(text, found.end())[1]
                    lines.append(text[found.end() : at].replace("\n", "") + "\n")
            left, count = text[at:], count + len(lines)
            if not lines and len(left) > BLOCK_BYTES:
                break
            if lines:
                yield "".join(lines).encode("latin-1")
        if left.strip(" \t\r\n,[]"):
            raise self.error(f"is not valid JSON at object {count + 1:,} of its array")


def lines_of(block: bytes) -> list[str]:
    """A byte that is not UTF-8 stands for itself, so `µ` and `°` survive from Windows."""
    text = block.decode(errors="surrogateescape")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_STRAY_BYTES))
    return text.replace("\r", "").replace("\0", "").split("\n")[:-1]
