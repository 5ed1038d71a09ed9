"""Turns the kernel's timer samples into call stacks, and keeps none of their raw memory."""

import os
import time
from collections.abc import Sequence
from functools import lru_cache

from wattline.core.frame import KERNEL, Frame
from wattline.core.mpi import is_mpi_library
from wattline.core.schema import CLOCK_CPU, CLOCK_USER_CPU, MPI_SAMPLES, SAMPLES
from wattline.record import procfs
from wattline.record.cpython.locate import is_interpreter
from wattline.record.cpython.sampler import PythonSampler
from wattline.record.easing import SAMPLES_PER_STEP
from wattline.record.journal import Journal
from wattline.record.managed.engines import Engines, may_hold_engine
from wattline.record.native.arch import this_arch
from wattline.record.native.modules import Modules
from wattline.record.native.unwind import AddressSpace, unwind
from wattline.record.perf.sampling import ABI_64, SAMPLE_HEAD, registers_and_stack

# About 500 a second, and no multiple of a round period that a program might keep to.
PERIOD_NS = 2_003_000
_BUDGET = 0.15  # of one CPU, however many threads run
_MODE_MASK, _MODE_KERNEL = 7, 1


@lru_cache(maxsize=1024)
def _is_notable(path: str) -> bool:
    """A build maps the same few libraries many thousands of times."""
    return may_hold_engine(path) or is_interpreter(path) or is_mpi_library(os.path.basename(path))


class NativeSampler:
    stack_bytes = 16 * 1024

    def __init__(self, journal: Journal, modules: Modules, python: PythonSampler) -> None:
        self.sees_kernel = False
        self.period_ns = PERIOD_NS  # may be changed until the event is opened
        self.engines = Engines(journal)
        self._journal = journal
        self._modules = modules
        self.python = python
        self._arch = this_arch()
        self._spaces: dict[int, AddressSpace] = {}
        self._skipped: dict[int, tuple[int, int]] = {}
        self._with_mpi: set[int] = set()
        self._keep_one_in = 1
        self._cost_ns = 0.0
        self._unwound = self._cut_short = 0
        self._deep_stacks = 0  # in the latest batch

    @property
    def reads_live_memory(self) -> bool:
        return bool(self._deep_stacks or self.engines)

    def adopt_process(self, pid: int, mappings: Sequence[procfs.Mapping] = ()) -> None:
        self._spaces[pid] = space = AddressSpace(pid, self._modules)
        space.threads.update(procfs.tids(pid))
        for mapping in mappings or procfs.code_mappings(pid):
            self.map_code(pid, mapping)

    def replace_program(self, pid: int) -> None:
        self.forget_process(pid)
        self._spaces[pid] = AddressSpace(pid, self._modules)

    def start_task(self, pid: int, tid: int, parent_pid: int) -> None:
        if pid not in self._spaces:
            self._spaces[pid] = AddressSpace(pid, self._modules, self._spaces.get(parent_pid))
            if self.python.expects(parent_pid):
                self.python.expect(pid)
        self._spaces[pid].threads.add(tid)

    def end_task(self, pid: int, tid: int) -> None:
        self._skipped.pop(tid, None)
        if space := self._spaces.get(pid):
            space.threads.discard(tid)
            if not space.threads:
                self.forget_process(pid)

    def forget_process(self, pid: int) -> None:
        self._spaces.pop(pid, None)
        self._with_mpi.discard(pid)
        self.python.forget(pid)
        self.engines.forget(pid)

    def map_code(self, pid: int, mapping: procfs.Mapping) -> None:
        if pid in self._spaces:
            self._spaces[pid].add(mapping)
            if not _is_notable(mapping.path):
                return
            self.engines.notice(pid, mapping)
            if is_mpi_library(os.path.basename(mapping.path)):
                self._with_mpi.add(pid)
            elif is_interpreter(mapping.path):
                self.python.expect(pid)

    def expect(self, samples: int, elapsed_ns: int) -> None:
        """With many busy threads, or in a long run, keeps fewer samples, each for more time."""
        affordable = _BUDGET * max(elapsed_ns, 10_000_000)
        skipped = max(int(samples * self._cost_ns / affordable), self._unwound // SAMPLES_PER_STEP)
        self._deep_stacks = 0
        self._keep_one_in = min(1 + skipped, 50)

    def sample(self, when: int, flags: int, body: memoryview) -> None:
        pid, tid, abi = SAMPLE_HEAD.unpack_from(body)
        self.python.notice_running(pid, tid, when)
        in_python = self.python.is_in_python(pid, tid)
        if abi != ABI_64 or (in_python and pid not in self._with_mpi):
            return
        skipped, last_periods = self._skipped.get(tid, (0, 1))
        periods = skipped + 1
        # A sudden long step between a thread's samples would be taken for a lost sample.
        if periods < min(self._keep_one_in, 2 * last_periods):
            self._skipped[tid] = periods, last_periods
            return
        self._skipped[tid] = 0, periods
        before = time.thread_time_ns()
        registers, stack = registers_and_stack(body)
        clock = CLOCK_CPU if self.sees_kernel else CLOCK_USER_CPU
        if not in_python and (locations := self.locations(pid, tid, registers, stack)):
            if flags & _MODE_MASK == _MODE_KERNEL:
                locations.append(self._journal.location(Frame(KERNEL)))
            self._journal.add(
                SAMPLES, when, tid, self._journal.stack(locations), periods * self.period_ns, clock
            )
        elif pid in self._with_mpi:  # Python's stacks end where it calls MPI
            sites, _ = unwind(self._spaces[pid], self._arch, registers, stack)
            entry = []
            for location, _, module in sites:
                if is_mpi_library(module.name):
                    entry, module.is_shown = [location], True
            self._journal.add(
                MPI_SAMPLES, when, tid, self._journal.stack(entry), periods * self.period_ns, clock
            )
        # Opening a new library is slow but happens once, so it must not thin the samples.
        self._cost_ns += (min(time.thread_time_ns() - before, 1_000_000) - self._cost_ns) / 50

    def locations(
        self, pid: int, tid: int, registers: Sequence[int], stack: bytes | memoryview
    ) -> list[int]:
        """Outermost first. Empty for a stack that is the Python sampler's to record."""
        if pid not in self._spaces:
            self.adopt_process(pid)  # its start was among records that were lost
        space = self._spaces[pid]
        engine = space.engine = self.engines.of(pid)
        if engine and (chore := engine.chore(tid)):
            return [self._journal.location(chore)]
        sites, whole = unwind(space, self._arch, registers, stack)
        modules = {site[2] for site in sites}
        if pid not in self.python.unreadable and any(module.is_python for module in modules):
            return []
        for module in modules:
            module.is_shown = True
            if engine and module.name == engine.library:
                module.is_runtime = True
        self._unwound += 1
        self._deep_stacks += len(stack) >= self.stack_bytes
        self._cut_short += not whole
        if not sites:
            return [self._journal.location(Frame("(unknown code)"))]
        locations = engine.shown(sites) if engine else [site[0] for site in reversed(sites)]
        if locations[-1] == sites[0][0]:
            sites[0][2].own_samples += 1
        return locations

    def report(self) -> None:
        if self._cut_short > max(self._unwound / 20, 10):
            self._journal.caveat(
                "stacks_cut_short",
                f"{self._cut_short / self._unwound:.0%} of native stacks could not be followed to "
                "their start, so outer functions' inclusive energy is too low.",
            )
