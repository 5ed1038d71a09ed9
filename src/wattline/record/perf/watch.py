"""Who runs when, from the kernel's own records of forks, execs, exits and context switches."""

import errno
import os
import struct
from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

from wattline.core.schema import LOSSES, SWITCHES, TASK_EXEC, TASK_EXIT, TASK_RENAME, TASK_START
from wattline.core.units import NS_PER_S
from wattline.record.easing import MOST_SWITCH_RECORDS
from wattline.record.journal import Journal
from wattline.record.native.arch import this_arch
from wattline.record.perf import syscall
from wattline.record.perf.rings import HEADER, SAMPLE, TIME, Stream, online_cpus, records
from wattline.record.procfs import Mapping

if TYPE_CHECKING:
    from wattline.record.perf.sampling import Sampler

EVENTS_PER_CPU = 3
_COMM, _EXIT, _FORK, _MMAP2, _SWITCH = 3, 4, 7, 10, 14
_CAUSED_BY_EXEC = 0x2000
_IDS = struct.Struct("<ii")
_FAMILY = struct.Struct("<iiii")
_MAPPING = struct.Struct("<iiQQQIIQQII")
_TRAILER_BYTES = 16

# With these, one recorder fits the 516 KiB per CPU that any user may lock.
_SWITCH_RING, _TASK_RING, _SAMPLE_RING = 128 * 1024, 64 * 1024, 256 * 1024
_ALL_RINGS_BYTES = 8 * 2**20

# A record takes the kernel about half a microsecond, so this many on a CPU slow it by 2%.
_MOST_SWITCH_RECORDS_PER_S = 40_000
_STORM_NS = NS_PER_S // 4


class PerfWatch:
    """With `tids` empty, watches what this thread starts next, from that program's exec on."""

    def __init__(self, journal: Journal, sampler: "Sampler | None", tids: Sequence[int]) -> None:
        self.born: set[int] = set()  # processes that still live, since the caller emptied this
        self._journal = journal
        self._sampler = sampler
        self._streams: list[Stream] = []
        self._pending: list[tuple[int, int, int, memoryview]] = []
        self._drained_at = self._calm_at = self._switch_records = 0
        self.switches_until: int | None = None  # set once they are too many to record
        cpus = len(online_cpus())
        syscall.allow_descriptors(EVENTS_PER_CPU * cpus * (len(tids) + 1))
        roomy = _ALL_RINGS_BYTES / cpus / (_SWITCH_RING + _TASK_RING + _SAMPLE_RING)
        for scale in [*(scale for scale in (4, 2) if scale <= roomy), 1, 0.5, 0.25]:
            try:
                self._open(tids, scale)
                return
            except OSError as error:
                self.close()
                if error.errno != errno.ENOMEM or scale == 0.25:
                    raise

    def _open(self, tids: Sequence[int], scale: float) -> None:
        base = syscall.INHERIT | (0 if tids else syscall.DISABLED | syscall.ENABLE_ON_EXEC)
        user = base | syscall.EXCLUDE_KERNEL

        def add(event: syscall.Event, ring_bytes: int) -> None:
            self._streams.append(Stream(event, tids or [0], int(ring_bytes * scale)))

        add(syscall.Event(user | syscall.CONTEXT_SWITCH), _SWITCH_RING)
        mappings = syscall.MMAP if self._sampler else 0
        add(syscall.Event(user | syscall.TASK | syscall.COMM | mappings), _TASK_RING)
        if sampler := self._sampler:
            copied = this_arch().perf_registers, sampler.stack_bytes
            timer = syscall.Event(base, syscall.TASK_CLOCK, sampler.period_ns, *copied)
            try:
                add(timer, _SAMPLE_RING)
                sampler.sees_kernel = True
            except PermissionError:
                add(timer._replace(flags=user), _SAMPLE_RING)

    def follow(self, tids: Sequence[int]) -> None:
        for stream in self._streams:
            stream.follow(tids)

    @property
    def wake_fds(self) -> list[int]:
        return [fd for stream in self._streams for fd in stream.wake_fds]

    def drain(self, now: int) -> None:
        self._drained_at = self._drained_at or now
        self._drain_switches(now)
        for stream in self._streams[1:]:
            for data in stream.take():
                time = now
                for kind, flags, body in records(data):
                    at = _IDS.size if kind == SAMPLE else len(body) - TIME.size
                    if len(body) >= _TRAILER_BYTES:
                        (time,) = TIME.unpack_from(body, at)
                        self._pending.append((time, kind, flags, body))
                if stream.was_full(data):
                    self._journal.add(LOSSES, time, now)
        if self._pending:
            # Each CPU has its own rings; a record newer than `now` may have a cause not yet read.
            self._pending.sort(key=itemgetter(0))
            ready = sum(record[0] <= now for record in self._pending)
            if self._sampler:
                samples = sum(record[1] == SAMPLE for record in self._pending)
                self._sampler.expect(samples, now - self._drained_at)
            for record in self._pending[:ready]:
                try:
                    self._handle(*record)
                except struct.error:  # it is shorter than its kind's layout
                    self._journal.add(LOSSES, record[0], record[0])
            del self._pending[:ready]
        self._drained_at = now

    def close(self) -> None:
        while self._streams:
            self._streams.pop().close()

    def _drain_switches(self, now: int) -> None:
        rings = self._streams[0].take()
        if self.switches_until is not None:
            return
        size = SWITCHES.row.size
        for data in rings:
            rows = data
            if data[::size].count(_SWITCH) * size != len(data):
                rows = b"".join(
                    HEADER.pack(kind, flags, size) + body
                    for kind, flags, body in records(data)
                    if kind == _SWITCH
                )
            if rows is not data or self._streams[0].was_full(data):
                # Records were lost after this time, so who ran is no longer known.
                full = rows is data
                known = TIME.unpack_from(data, len(data) - 8)[0] if full else self._drained_at
                self.switches_until = min(known, self.switches_until or known)
            self._journal.add_packed(SWITCHES, rows)
            self._switch_records += len(rows) // size
        allowed = _MOST_SWITCH_RECORDS_PER_S * (now - self._drained_at) / NS_PER_S
        if max(map(len, rings), default=0) / size <= allowed or not self._calm_at:
            self._calm_at = now
        if now - self._calm_at > _STORM_NS or self._switch_records > MOST_SWITCH_RECORDS:
            self.switches_until = self.switches_until or now
        if self.switches_until is not None:
            self._streams[0].disable()

    def _handle(self, time: int, kind: int, flags: int, body: memoryview) -> None:
        sampler = self._sampler
        if kind == SAMPLE and sampler:
            sampler.sample(time, flags, body)
        elif kind == _COMM:
            pid, tid = _IDS.unpack_from(body)
            name = _text(body, _IDS.size).decode(errors="replace")
            is_exec = flags & _CAUSED_BY_EXEC
            self._journal.task(time, TASK_EXEC if is_exec else TASK_RENAME, pid, tid, name)
            if sampler and is_exec:
                sampler.replace_program(pid)
        elif kind == _FORK:
            pid, parent_pid, tid, parent_tid = _FAMILY.unpack_from(body)
            self._journal.task(time, TASK_START, pid, tid, parent=parent_tid)
            if pid == tid:
                self.born.add(pid)
            if sampler:
                sampler.start_task(pid, tid, parent_pid)
        elif kind == _EXIT:
            pid, _, tid, _ = _FAMILY.unpack_from(body)
            self._journal.task(time, TASK_EXIT, pid, tid)
            self.born.discard(tid)
            if sampler:
                sampler.end_task(pid, tid)
        elif kind == _MMAP2 and sampler:
            pid, _, start, length, offset, _, _, inode, *_ = _MAPPING.unpack_from(body)
            path = os.fsdecode(_text(body, _MAPPING.size))
            sampler.map_code(pid, Mapping(start, start + length, offset, inode, path))


def _text(body: memoryview, start: int) -> bytes:
    return bytes(body[start:-_TRAILER_BYTES]).partition(b"\0")[0]
