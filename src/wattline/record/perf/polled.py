"""Counters opened on each thread once it is found, and read from outside. Any kernel has these."""

import errno
import time
from collections.abc import Sequence
from contextlib import suppress

from wattline.record import procfs
from wattline.record.perf import syscall
from wattline.record.perf.groups import Group
from wattline.record.perf.plan import Planned, frequency_hz
from wattline.record.perf.tally import Part, Tally, combined
from wattline.record.tree import ProcessTree

_MOST_DESCRIPTORS = 16_384
_BUDGET_PER_BUSY_THREAD = 0.003  # of a CPU
_LONGEST_REST_NS = 90_000_000
_LAST_CPU_FIELD = 36  # in /proc/PID/stat, after the name


class _Thread:
    def __init__(self, pid: int, tid: int, planned: Sequence[Planned], from_start: bool) -> None:
        self.pid, self.tid = pid, tid
        self.read_at = 0
        self._groups: list[Group] = []
        self.totals: dict[str, Part] = {}
        try:
            for members, _ in planned:
                self._groups.append(Group(members, tid, -1))
        except OSError:
            self.close()
            raise
        # Its CPU time before it is counted. Opening the groups may have taken milliseconds.
        self._missed_ns = (procfs.thread_cpu_ns(pid, tid) or 0) if from_start else 0
        for group in self._groups:
            group.enable()

    def steps(self) -> list[Part]:
        parts = [
            (name, value, enabled_ns + self._missed_ns, running_ns)
            for group in self._groups
            for name, value, enabled_ns, running_ns in group.counts()
        ]
        steps = []
        for total in combined(parts):
            name, value, enabled_ns, running_ns = total
            _, old, _, old_ns = self.totals.get(name, (name, 0, 0, 0))
            if running_ns > old_ns:
                steps.append((name, value - old, enabled_ns, running_ns - old_ns))
                self.totals[name] = total
        return steps

    def hz(self) -> float | None:
        stat = procfs.read(f"/proc/{self.pid}/task/{self.tid}/stat") or b""
        fields = stat.rpartition(b") ")[2].split()
        return frequency_hz(int(fields[_LAST_CPU_FIELD])) if fields else None

    def close(self) -> None:
        while self._groups:
            self._groups.pop().close()


class Polled:
    def __init__(self, planned: Sequence[Planned], tally: Tally, tree: ProcessTree) -> None:
        self._planned = planned
        self._tally = tally
        self._tree = tree
        self._threads: dict[int, _Thread] = {}
        each = sum(len(members) + 1 for members, _ in planned)
        room = syscall.allow_descriptors(_MOST_DESCRIPTORS)
        self.most_threads = room // each
        self.ran_out = False
        self._rests_until = 0

    def find(self, *, from_their_start: bool = True) -> set[int]:
        """Starts counting for new threads, and returns all that there are."""
        found = {tid: pid for pid in self._tree.members for tid in procfs.tids(pid)}
        for tid in sorted(found.keys() - self._threads.keys()):
            if len(self._threads) >= self.most_threads:
                self.ran_out = True
                break
            try:
                with suppress(ProcessLookupError, PermissionError):  # ended, or setuid
                    self._threads[tid] = _Thread(found[tid], tid, self._planned, from_their_start)
            except OSError as error:
                self.ran_out |= error.errno in (errno.EMFILE, errno.ENFILE)
        return set(found)

    def take(self, now: int) -> None:
        """Skips a turn after one that was costly for the work that it counted."""
        if now < self._rests_until:
            return
        before = time.thread_time_ns()
        self._tree.discover(now)
        budget = _BUDGET_PER_BUSY_THREAD * max(self._read(now, self.find()), 1)
        rest_ns = int((time.thread_time_ns() - before) / budget)
        self._rests_until = now + min(rest_ns, _LONGEST_REST_NS)

    def finish(self, now: int) -> None:
        self._read(now, set())

    def close(self) -> None:
        while self._threads:
            self._threads.popitem()[1].close()

    def _read(self, now: int, alive: set[int]) -> int:
        """Tells how many threads have run. A counter keeps its value when its thread ends."""
        busy = 0
        for tid, thread in list(self._threads.items()):
            if tid in alive and now - thread.read_at < self._tally.least_step_ns:
                continue
            thread.read_at = now
            if steps := thread.steps():
                busy += 1
                hz = thread.hz() if self._tally.has_frequency else None
                self._tally.step(now, tid, steps, hz)
            if tid not in alive:
                for name, _, enabled_ns, running_ns in thread.totals.values():
                    self._tally.note_times(name, enabled_ns, running_ns)
                self._threads.pop(tid).close()
                self._tally.forget(tid)
        return busy
