"""Who runs when: from the kernel's records while they can be had, and otherwise by polling."""

import errno
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from wattline.record import usage
from wattline.record.cputimes import CpuTimes
from wattline.record.journal import Journal
from wattline.record.loop import Loop
from wattline.record.pacer import Paced
from wattline.record.perf.rings import online_cpus
from wattline.record.perf.syscall import allow_descriptors, explain_refusal
from wattline.record.perf.watch import EVENTS_PER_CPU, PerfWatch
from wattline.record.tree import ProcessTree

if TYPE_CHECKING:
    from wattline.record.perf.sampling import Sampler

# Samples cost less in batches, but some must be read while the program is still as it was.
_URGENT_S, CALM_S = 0.01, 0.03
_URGENT_AFTER_BIRTH_NS = 500_000_000  # a new process may be Python, which is not sampled till found


class Activity:
    def __init__(self, journal: Journal, tree: ProcessTree, loop: Loop, *, stacks: bool) -> None:
        self.perf: PerfWatch | None = None
        self._journal, self._tree, self._loop = journal, tree, loop
        self._stacks = stacks
        self._sampler: Sampler | None = None
        self._cpu_times: CpuTimes | None = None
        self._drain_job = Paced(self._drain, _URGENT_S if stacks else usage.PERIOD_S)
        self._urgent_until = 0

    def open(self, sampler: "Sampler | None", tids: Sequence[int] = ()) -> None:
        """Watches these threads, or with none what this thread starts next."""
        try:
            self.perf = PerfWatch(self._journal, sampler, tids)
        except OSError as error:
            reason, remedy = explain_refusal(error)
            lacking = "compiled code has no function profile and " if self._stacks else ""
            self._journal.caveat(
                "perf_refused",
                f"{reason}, so {lacking}CPU time is polled: short-lived processes are counted "
                f"but not named. {remedy}",
            )
        else:
            self._sampler = sampler
            self._loop.watch_rings(self.perf.wake_fds, self._drain)

    def follow_children(self, pid: int, spare_descriptors: int) -> None:
        """Also watches what another process starts next."""
        wanted = EVENTS_PER_CPU * len(online_cpus()) + spare_descriptors
        fits = allow_descriptors(wanted) == wanted
        if self.perf is None:
            return
        try:
            if not fits:
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            self.perf.follow([pid])
        except OSError as error:
            self._journal.caveat(
                "perf_refused",
                f"The kernel's records of some ranks are refused ({str(error.strerror).lower()}), "
                "as for a rank in a user namespace of its own, or with too low a `ulimit -n`. "
                "CPU time is polled, and their compiled code has no function profile.",
            )
            self._start_polling(time.monotonic_ns()).unwatched.add(pid)

    def begin(self, now: int) -> None:
        self._urgent_until = now + _URGENT_AFTER_BIRTH_NS
        if self.perf:
            # The kernel reports nothing of what a set-uid program, such as `sudo`, starts.
            listing = Paced(self._tree.discover, usage.PERIOD_S, budget=0.002)
            self._loop.jobs += [self._drain_job, listing]
        else:
            self._start_polling(now)

    def catch_up(self, now: int) -> None:
        """Takes in all that has happened so far."""
        if self.perf:
            self._drain(now)
        if self._cpu_times:
            self._cpu_times.poll(now)

    def close(self) -> None:
        if self.perf:
            self.perf.close()

    def _drain(self, now: int) -> None:
        assert self.perf
        self.perf.drain(now)
        if self.perf.born:
            self._tree.place(self.perf.born)
            self.perf.born.clear()
            self._urgent_until = now + _URGENT_AFTER_BIRTH_NS
        if self._sampler:
            is_urgent = now < self._urgent_until or self._sampler.reads_live_memory
            self._drain_job.rest_s = 0 if is_urgent else CALM_S
        if self.perf.switches_until is not None and self._cpu_times is None:
            self._journal.caveat(
                "switch_rate",
                "Threads switched too often to record each switch without slowing the program or "
                "swelling the file, so CPU time was polled from then on.",
            )
            self._start_polling(now)

    def _start_polling(self, now: int) -> CpuTimes:
        if self._cpu_times is None:
            if self.perf:
                self.perf.switches_until = self.perf.switches_until or now
                self._journal.facts["switches_until_ns"] = self.perf.switches_until
                self._tree.discover(now)
            self._cpu_times = CpuTimes(self._tree, self._journal, reports_tasks=self.perf is None)
            self._cpu_times.begin(now)
            period_s = 0.02 if self._stacks else 0.05
            self._loop.jobs.append(Paced(self._cpu_times.poll, period_s, budget=0.03))
        return self._cpu_times
