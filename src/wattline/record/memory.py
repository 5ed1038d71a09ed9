"""The memory of a process that keeps running, and what may be remembered of it."""

import os
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_LARGEST_READ = 64 * 2**20
_LONGEST_C_STRING = 128
_TRUSTED_S = 0.05
_MOST_REMEMBERED = 20_000

DENIED = (
    "its memory may not be read. Start it under `wattline profile`, or allow attaching with: "
    "sudo sysctl kernel.yama.ptrace_scope=0"
)


class Unsupported(Exception):  # noqa: N818
    """The runtime is laid out in a way that we do not know."""


class Unreadable(Exception):  # noqa: N818
    """The memory is not what we took it for: the program changed it, or has ended."""


class Memory:
    def __init__(self, pid: int, mode: int = os.O_RDONLY) -> None:
        # This descriptor stays with the memory that it was opened on, whatever takes over the pid.
        self.fd = os.open(f"/proc/{pid}/mem", mode)
        self.turn = 0

    def close(self) -> None:
        os.close(self.fd)

    def age(self) -> None:
        """What was read in an earlier turn is checked before it is used again."""
        self.turn = int(time.monotonic() / _TRUSTED_S)

    @property
    def is_gone(self) -> bool:
        """The process has exited or started another program."""
        try:
            return not self.up_to(0, 1)
        except Unreadable:
            return False

    def up_to(self, address: int, size: int) -> bytes:
        """Less where the mapping ends, and nothing once the process has."""
        if not 0 <= size <= _LARGEST_READ:
            raise Unreadable
        try:
            return os.pread(self.fd, size, address)
        except (OSError, OverflowError):
            raise Unreadable from None

    def read(self, address: int, size: int) -> bytes:
        if len(data := self.up_to(address, size)) != size:
            raise Unreadable
        return data

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def words(self, address: int, count: int) -> list[int]:
        return memoryview(self.read(address, 8 * count)).cast("Q").tolist()

    def c_string(self, address: int) -> str:
        return self.up_to(address, _LONGEST_C_STRING).partition(b"\0")[0].decode("latin-1")


class Witness:
    """A few bytes of an object that will differ once it has been freed or moved."""

    def __init__(self, memory: Memory, address: int, size: int) -> None:
        self._memory, self._address = memory, address
        self._seen = memory.read(address, size)
        self._turn = memory.turn
        self.rests_on: Witness | None = None  # of another object, from which ours was worked out

    def holds(self) -> bool:
        if self._turn != self._memory.turn:
            try:
                # The last samples of a process are read after its end.
                if self._memory.up_to(self._address, len(self._seen)) not in (self._seen, b""):
                    return False
            except Unreadable:
                return False
            if self.rests_on and not self.rests_on.holds():
                return False
            self._turn = self._memory.turn
        return True


class Memo(Generic[T]):
    """What lies at an address, for as long as its witness holds: engines reuse their memory."""

    def __init__(self, load: Callable[[int], tuple[T, Witness]]) -> None:
        self._load = load
        self._known: dict[int, tuple[T, Witness]] = {}

    def __call__(self, address: int) -> T:
        entry = self._known.get(address)
        if entry is None or not entry[1].holds():
            if len(self._known) > _MOST_REMEMBERED:
                self._known.clear()
            entry = self._known[address] = self._load(address)
        return entry[0]
