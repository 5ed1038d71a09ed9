"""Writes this process's marks into a recorder's folder. No failure here may reach the program."""

import mmap
import os
from _thread import RLock, _local, get_native_id
from collections.abc import Iterator
from time import monotonic_ns

from wattline.regions.protocol import (
    BEGIN,
    END,
    LONGEST_NAME_BYTES,
    LOST_FILE,
    MARKS_SUFFIX,
    NAMES_SUFFIX,
    NUMBER_SHIFT,
    PAUSES_FILE,
    RECORD,
)

_FIRST_BYTES, _MOST_BYTES = 2**14, 2**21


class _Thread(_local):
    def __init__(self) -> None:
        self.id = get_native_id()


class Sink:
    """Marks go into a mapped file, so they cost no system call and survive a crash.

    `file` holds its free slots, and its records' two halves as arrays. Storing into those is
    the fastest way that Python has, and no thread switch falls between taking and filling a slot.
    """

    __slots__ = ("_failed", "_files", "_lock", "_names", "_stem", "file", "folder", "thread")

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.thread = _Thread()
        self.file = _columns(bytearray(RECORD.size), slots=0)
        self._stem = f"{folder}/{monotonic_ns()}-{os.getpid()}"
        self._lock = RLock()
        self._files = self._names = 0
        self._failed = False

    def announce(self, name: str) -> int:
        """The name's number, shifted into place."""
        with self._lock:
            self._names += 1
            number = self._names
        append(self._stem + NAMES_SUFFIX, name_entry(number, name))
        return number << NUMBER_SHIFT

    def mark(self, shifted_code: int) -> None:
        word = self.thread.id | shifted_code
        with self._lock:
            while not self._failed:
                now = monotonic_ns()
                slots, times, words = self.file
                for slot in slots:
                    words[slot] = word
                    times[slot] = now
                    return
                self._next_file()

    def _next_file(self) -> None:
        size = min(_FIRST_BYTES << 2 * min(self._files, 8), _MOST_BYTES)
        try:
            with open(f"{self._stem}.{self._files}{MARKS_SUFFIX}", "x+b") as file:
                # Reserved now, since a mapped page that finds the disk full would kill us.
                os.posix_fallocate(file.fileno(), 0, size)
                memory = mmap.mmap(file.fileno(), size, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        except OSError:
            self._failed = True
            append(f"{self.folder}/{LOST_FILE}", b"")
        else:
            self._files += 1
            self.file = _columns(memory, size // RECORD.size)


def _columns(
    memory: mmap.mmap | bytearray, slots: int
) -> tuple[Iterator[int], memoryview, memoryview]:
    halves = memoryview(memory).cast("Q")
    return iter(range(slots)), halves[::2], halves[1::2]


def name_entry(number: int, name: str) -> bytes:
    text = name.replace("\0", "\ufffd").encode(errors="backslashreplace")
    return b"%d %s\0" % (number, text[:LONGEST_NAME_BYTES])


def set_paused(folder: str, paused: bool) -> None:
    append(f"{folder}/{PAUSES_FILE}", RECORD.pack(monotonic_ns(), 0, BEGIN | END * (not paused)))


def append(path: str, data: bytes) -> None:
    try:
        with open(path, "ab", buffering=0) as file:
            file.write(data)
    except OSError:
        return
