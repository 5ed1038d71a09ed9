"""Counters that every thread and child inherits, and that write their own readings.

The kernel allows that from Linux 6.12 on.
"""

import fcntl
import struct
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter

from wattline.core.schema import NONE
from wattline.record.perf import syscall
from wattline.record.perf.groups import SINGLE, Group, Reading, decode_group
from wattline.record.perf.plan import Planned, frequency_hz
from wattline.record.perf.rings import SAMPLE, Ring, records
from wattline.record.perf.tally import Part, Tally
from wattline.record.procfs import PAGE_BYTES

_READ = 8
_SAMPLE_HEAD = struct.Struct("<iiq")  # pid, tid, time; a group's reading follows
_FINAL = struct.Struct(f"<ii{SINGLE.format[1:]}iiq")  # pid, tid, a reading; pid, tid, time
_REMEMBERED_THREADS = 20_000


class Decoder:
    """Each reading is a thread's total so far on one CPU."""

    def __init__(self, tally: Tally, members_per_thread: int) -> None:
        self._tally = tally
        self._members_per_thread = members_per_thread
        self.leaders: dict[int, tuple[Sequence[str], int]] = {}  # by id: names and CPU
        self.members: dict[int, str] = {}
        self._previous: dict[int, dict[int, Reading]] = {}
        self._finals: dict[int, dict[int, Part]] = {}

    def take(self, rings: Sequence[bytes]) -> None:
        samples, finals = [], []
        for data in rings:
            for kind, _, body in records(data):
                if kind == SAMPLE:
                    with suppress(struct.error, IndexError):  # two CPUs wrote to one ring
                        _, tid, time = _SAMPLE_HEAD.unpack_from(body)
                        samples.append((time, tid, decode_group(body, _SAMPLE_HEAD.size)))
                elif kind == _READ and len(body) == _FINAL.size:
                    finals.append(_FINAL.unpack(body))
        hz: dict[int, float | None] = {}
        for time, tid, reading in sorted(samples, key=itemgetter(0)):
            names, cpu = self.leaders.get(reading.leader_id, ((), 0))
            if self._tally.has_frequency and cpu not in hz:
                hz[cpu] = frequency_hz(cpu)
            if names and len(reading.values) == len(names):  # not so while the thread is ending
                self._sample(time, tid, reading, names, hz.get(cpu))
        for _, tid, value, enabled_ns, running_ns, member, _, _, time in finals:
            if member in self.members:
                self._final(
                    time, tid, member, (self.members[member], value, enabled_ns, running_ns)
                )
        # Some kernels write nothing when a thread ends, and any record may be lost.
        for known in (self._previous, self._finals):
            while len(known) > _REMEMBERED_THREADS:
                self._forget(next(iter(known)))

    def _sample(
        self, time: int, tid: int, now: Reading, names: Sequence[str], hz: float | None
    ) -> None:
        before = self._previous.get(tid, {}).get(now.leader_id)
        if before and before.running_ns >= now.running_ns:  # a new thread has taken the id
            self._forget(tid)
            before = None
        running_ns = now.running_ns - (before.running_ns if before else 0)
        if before and running_ns < self._tally.least_step_ns:
            return
        self._previous[tid] = previous = self._previous.pop(tid, {})
        previous[now.leader_id] = now
        earlier = before.values if before else (0,) * len(names)
        parts = [
            (name, max(value - old, 0), now.enabled_ns, running_ns)
            for name, value, old in zip(names, now.values, earlier, strict=True)
        ]
        self._tally.step(time, tid, parts, hz)

    def _final(self, time: int, tid: int, member: int, part: Part) -> None:
        parts = self._finals.setdefault(tid, {})
        if member in parts:
            parts.clear()
        parts[member] = part
        if len(parts) == self._members_per_thread:
            if all(enabled_ns for _, _, enabled_ns, _ in parts.values()):  # not one of our own
                self._tally.total(time, tid, parts.values())
            self._forget(tid)

    def _forget(self, tid: int) -> None:
        self._previous.pop(tid, None)
        self._finals.pop(tid, None)
        self._tally.forget(tid)


class Inherited:
    def __init__(
        self, planned: Sequence[Planned], tally: Tally, period_ns: int, ring_bytes: int
    ) -> None:
        self._planned = planned
        self._tally = tally
        self._period_ns = period_ns
        self._decoder = Decoder(tally, sum(len(members) * len(cpus) for members, cpus in planned))
        self._families: list[list[Group]] = []  # one for each thread followed
        self._rings: dict[tuple[int, bool], Ring] = {}
        self._ring_bytes = max(ring_bytes, PAGE_BYTES)
        self._missed_some = self._resting = False

    def follow(self, tid: int) -> None:
        """Counts what this thread starts next, from that program's exec on."""
        groups: list[Group] = []
        try:
            for members, cpus in self._planned:
                for cpu in cpus:
                    group = Group(
                        members,
                        tid,
                        cpu,
                        leader_flags=syscall.ENABLE_ON_EXEC,
                        inherited=True,
                        period_ns=self._period_ns,
                        wake_bytes=self._ring_bytes // 2,
                    )
                    groups.append(group)
                    self._add(group, cpu)
        except OSError:
            self._missed_some = True
            for group in groups:
                group.close()
            raise
        self._families.append(groups)

    @property
    def wake_fds(self) -> list[int]:
        return [ring.fd for ring in self._rings.values()]

    def take(self, now: int) -> None:
        self._decoder.take([data for ring in self._rings.values() if (data := ring.take())])

    def rest_timers(self, resting: bool) -> None:
        if resting != self._resting:
            self._resting = resting
            for groups in self._families:
                for group in groups:
                    group.rest_timer(resting)

    def finish(self, now: int) -> None:
        self.take(now)
        if self._missed_some:
            return
        for groups in self._families:
            parts = [
                (name, value, enabled_ns, running_ns)
                for group in groups
                for name, (value, enabled_ns, running_ns, _) in zip(
                    group.names, group.read_members(), strict=True
                )
            ]
            self._tally.total(now, NONE, parts)

    def close(self) -> None:
        while self._rings:
            self._rings.popitem()[1].close()
        while self._families:
            for group in self._families.pop():
                group.close()

    def _add(self, group: Group, cpu: int) -> None:
        self._decoder.leaders[group.read().leader_id] = group.names, cpu
        for name, (*_, member) in zip(group.names, group.read_members(), strict=True):
            self._decoder.members[member] = name
        # A thread writes its final counts from the CPU on which it ends, whereas a ring is safe
        # for one CPU only. So they get rings of their own, where a clash costs no readings.
        for fd in group.fds:
            key = cpu, fd == group.fds[-1]
            if key in self._rings:
                fcntl.ioctl(fd, syscall.IOCTL_SET_OUTPUT, self._rings[key].fd)
            else:
                self._rings[key] = Ring(fd, self._ring_bytes)
