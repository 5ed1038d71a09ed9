"""Small readers of /proc. Each gives None, or nothing, for a task that has gone."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from wattline.core.units import NS_PER_S
from wattline.sensors.usage import TICKS_PER_S

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
RUNNING = b"R"  # on a CPU, or waiting for one


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    cpu_s: float
    children_cpu_s: float  # of those that it has waited for
    threads: int
    memory_bytes: int

    @property
    def ended(self) -> bool:
        # A process whose main thread alone has exited also shows as a zombie.
        return self.state in "ZX" and self.threads <= 1


def read(path: str, limit: int = 4096) -> bytes | None:
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, limit)
        finally:
            os.close(fd)
    except OSError:
        return None


def stat(pid: int, tid: int | None = None) -> Stat | None:
    text = read(f"/proc/{pid}/stat" if tid is None else f"/proc/{pid}/task/{tid}/stat")
    if not text:
        return None
    head, _, tail = text.rpartition(b") ")  # a name may hold brackets and spaces
    fields = tail.split(None, 22)
    return Stat(
        head.partition(b"(")[2].decode(errors="replace"),
        fields[0].decode(),
        int(fields[1]),
        (int(fields[11]) + int(fields[12])) / TICKS_PER_S,
        (int(fields[13]) + int(fields[14])) / TICKS_PER_S,
        int(fields[17]),
        int(fields[21]) * PAGE_BYTES,
    )


def age_s(pid: int) -> float | None:
    fields = (read(f"/proc/{pid}/stat") or b"").rpartition(b") ")[2].split()
    return (
        time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / TICKS_PER_S if fields else None
    )


def status(pid: int | str, field: str) -> str | None:
    _, found, rest = (read(f"/proc/{pid}/status", 16384) or b"").partition(f"\n{field}:".encode())
    return rest.partition(b"\n")[0].decode().strip() if found else None


def ids_inward(pid: int, tid: int) -> list[int]:
    """A thread's id as we see it, then in each nested process namespace down to its own."""
    return [int(word) for word in (status(f"{pid}/task/{tid}", "NSpid") or "").split()]


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def tids(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def state(pid: int, tid: int) -> bytes | None:
    text = read(f"/proc/{pid}/task/{tid}/stat", 64)
    return text.rpartition(b") ")[2][:1] if text else None


def is_our_child(task: int) -> bool:
    """Waiting also reports the threads and other processes that we trace."""
    return (status(task, "Tgid"), status(task, "PPid")) == (str(task), str(os.getpid()))


def process_cpu_ns(pid: int) -> int | None:
    """Of all its threads, ended ones included. This is clock_getcpuclockid(3)'s clock."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)
    except OSError:
        return None


def thread_cpu_ns(pid: int, tid: int) -> int | None:
    if text := read(f"/proc/{pid}/task/{tid}/schedstat"):
        return int(text.partition(b" ")[0])
    ticks = stat(pid, tid)  # a kernel without scheduler statistics
    return None if ticks is None else int(ticks.cpu_s * NS_PER_S)


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    inode: int
    path: str


def code_mappings(pid: int) -> list[Mapping]:
    try:
        with open(f"/proc/{pid}/maps", "rb") as file:
            lines = [line.split(None, 5) for line in file]
    except OSError:
        return []
    mappings = []
    for span, access, offset, _, inode, *path in lines:
        if b"x" in access:
            start, end = (int(address, 16) for address in span.split(b"-"))
            name = os.fsdecode(b"".join(path).removesuffix(b"\n"))
            mappings.append(Mapping(start, end, int(offset, 16), int(inode), name))
    return mappings


def inherited_fds() -> list[int]:
    """Descriptors that came from our parent: those that Python opens close on exec."""
    inherited = []
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own
            if os.get_inheritable(fd):
                inherited.append(fd)
    return inherited


def only_stdin(source: int) -> list[tuple[int, ...]]:
    """`posix_spawn` actions for a helper that must keep none of the program's pipes open."""
    others = [(os.POSIX_SPAWN_CLOSE, fd) for fd in inherited_fds() if fd > 2]
    return [*((os.POSIX_SPAWN_DUP2, source, stream) for stream in range(3)), *others]


def environment(pid: int) -> dict[str, str] | None:
    """As it was when the process started its program."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            entries = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")]
    except OSError:
        return None
    return {name: value for name, found, value in entries if name and found}
