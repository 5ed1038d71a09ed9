"""Tells whether each rank is inside MPI, where no stacks are taken.

It reads no binary and follows no stack. A sample counts by the library that it fell in; one in the
C library counts by the nearest return address on the stack, which is that of its caller.
"""

import os
import re
from bisect import bisect_right, insort
from collections.abc import Iterable
from itertools import chain

from wattline.core.frame import Frame
from wattline.core.mpi import MPI, is_mpi_library
from wattline.core.schema import CLOCK_CPU, CLOCK_USER_CPU, MPI_SAMPLES, NONE
from wattline.core.units import NS_PER_S
from wattline.record import procfs
from wattline.record.journal import Journal
from wattline.record.native.arch import this_arch
from wattline.record.perf.sampling import ABI_64, SAMPLE_HEAD, registers_and_stack

_PERIOD_NS = 10_007_000  # no multiple of a round period that a program might keep to
_CPUS_AT_FULL_RATE = 16
_WINDOWS_IN_A_JOB = 500_000  # of the latest length, would cover all its ranks so far
_FEWEST_WINDOWS = 25
_LONGEST_WINDOW_NS = 10 * NS_PER_S
_LONGEST_SILENCE = 10  # in periods; a longer one is taken for sleep
# These work for whoever calls them.
_SERVANT = re.compile(r"\[|ld-|lib(c|pthread|rt|dl|event\w*|atomic|numa|ibverbs|mlx\d)[-.]")


def job_period_ns() -> int:
    """Between a thread's samples, where ranks may leave no CPU free for reading them."""
    return _PERIOD_NS * max((os.cpu_count() or 1) // _CPUS_AT_FULL_RATE, 1)


class _Code:
    """The libraries that one process has mapped."""

    def __init__(self, parent: "_Code | None" = None) -> None:
        self._spans: list[tuple[int, int, bool]] = list(parent._spans) if parent else []

    def add(self, mapping: procfs.Mapping) -> None:
        name = os.path.basename(mapping.path)
        if mapping.inode and not _SERVANT.match(name):
            spans = self._spans
            spans[:] = [one for one in spans if one[1] <= mapping.start or one[0] >= mapping.end]
            insort(spans, (mapping.start, mapping.end, is_mpi_library(name)))

    def is_in_mpi(self, addresses: Iterable[int]) -> bool:
        for address in addresses:
            index = bisect_right(self._spans, (address + 1,)) - 1
            if index >= 0 and address < self._spans[index][1]:
                return self._spans[index][2]
        return False


class _Window:
    """One thread's CPU time inside MPI and outside it, from its first sample here to its last."""

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self.whole_ns = self.inside_ns = 0
        self._last: bool | None = None

    def add(self, when: int, period_ns: int, *, inside: bool, may_be_silent: bool) -> None:
        """An ordinary user gets no samples in the kernel, so a brief silence counts too."""
        waited_ns = when - self.end
        if may_be_silent and inside == self._last and waited_ns < _LONGEST_SILENCE * period_ns:
            period_ns = max(waited_ns, period_ns)
        self.whole_ns += period_ns
        self.inside_ns += period_ns * inside
        self.end, self._last = when, inside


class MpiSampler:
    """Stands in for the native sampler."""

    stack_bytes = 1024
    reads_live_memory = False

    def __init__(self, journal: Journal, ranks: int) -> None:
        self.sees_kernel = False
        self.period_ns = job_period_ns()
        self._ranks = min(ranks, _WINDOWS_IN_A_JOB // _FEWEST_WINDOWS)
        self._began = 0
        self._owed_ns: dict[int, int] = {}
        self._windows: dict[int, _Window] = {}
        self._journal = journal
        self._arch = this_arch()
        self._code: dict[int, _Code] = {}

    def replace_program(self, pid: int) -> None:
        self._code[pid] = _Code()

    def start_task(self, pid: int, tid: int, parent_pid: int) -> None:
        if pid == tid and parent_pid in self._code:
            self._code[pid] = _Code(self._code[parent_pid])

    def end_task(self, pid: int, tid: int) -> None:
        if tid in self._windows:
            self._write(tid)
        self._owed_ns.pop(tid, None)
        if pid == tid:
            self._code.pop(pid, None)

    def map_code(self, pid: int, mapping: procfs.Mapping) -> None:
        if pid in self._code:
            self._code[pid].add(mapping)
            if is_mpi_library(os.path.basename(mapping.path)):
                self._journal.facts["mpi_library"] = True

    def expect(self, samples: int, elapsed_ns: int) -> None:
        """Every sample is affordable, since the rate already allows for the number of CPUs."""

    def sample(self, when: int, flags: int, body: memoryview) -> None:
        pid, tid, abi = SAMPLE_HEAD.unpack_from(body)
        if pid not in self._code:
            self._code[pid] = _Code()
            for mapping in procfs.code_mappings(pid):
                self.map_code(pid, mapping)
        if abi != ABI_64:
            return
        arch = self._arch
        registers, stack = registers_and_stack(body)
        at = [
            registers[one] for one in (arch.program_counter, arch.link_register) if one is not None
        ]
        words = chain(at, stack.cast("Q"))
        inside = self._code[pid].is_in_mpi(word & arch.address_mask for word in words)
        self.note(when, tid, inside=inside)

    def note(self, when: int, tid: int, *, inside: bool) -> None:
        """Samples are added up over windows that grow with the job and its age, so that a large
        job's recording stays small. In a small job, each is a window of its own."""
        self._began = self._began or when
        window = self._windows.setdefault(tid, _Window(when))
        window.add(when, self.period_ns, inside=inside, may_be_silent=not self.sees_kernel)
        longest_ns = min(
            (when - self._began) * self._ranks // _WINDOWS_IN_A_JOB, _LONGEST_WINDOW_NS
        )
        if when - window.start + 2 * self.period_ns > longest_ns:
            self._write(tid)

    def _write(self, tid: int) -> None:
        """As one sample. What that gets wrong is owed to the thread's next."""
        journal, window = self._journal, self._windows.pop(tid)
        owed_ns = self._owed_ns.get(tid, 0) + window.inside_ns
        inside = 2 * owed_ns > window.whole_ns
        self._owed_ns[tid] = owed_ns - inside * window.whole_ns
        stack = journal.stack([journal.location(Frame(MPI))]) if inside else NONE
        clock = CLOCK_CPU if self.sees_kernel else CLOCK_USER_CPU
        journal.add(
            MPI_SAMPLES, (window.start + window.end) // 2, tid, stack, window.whole_ns, clock
        )
