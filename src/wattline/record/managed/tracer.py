"""Samples Java and Node threads where the kernel's own timer samples are refused."""

import os
import queue
import threading
from collections import deque
from contextlib import suppress

from wattline.core.schema import CLOCK_WALL, SAMPLES
from wattline.core.units import NS_PER_S
from wattline.record import procfs
from wattline.record.journal import Journal
from wattline.record.managed.engines import may_hold_engine
from wattline.record.managed.ptrace import Capture, Stopper
from wattline.record.native.arch import this_arch
from wattline.record.native.sampler import NativeSampler
from wattline.record.tree import ProcessTree

PERIOD_S = 0.01
_MOST_THREADS_A_TURN = 16
_LEAST_PROGRESS_NS = 2_000_000
_MOST_REFUSALS = 20
_CLOSE_PATIENCE_S = 0.5


class _Process:
    def __init__(self, now: int) -> None:
        self.program = ""
        self.since = self.due = now
        self.cpu_ns: int | None = None
        self.mappings: set[procfs.Mapping] = set()  # empty until one may hold an engine
        self.refusals = 0
        self.asked_at_ns: dict[int, int] = {}  # each thread's CPU time when it was last asked


class Tracer:
    """A thread that is waiting for a CPU stops only once it has one, so a thread of ours waits."""

    def __init__(self, journal: Journal, tree: ProcessTree, native: NativeSampler) -> None:
        self._journal, self._tree, self._native = journal, tree, native
        self._processes: dict[int, _Process] = {}
        self._wanted: queue.SimpleQueue[tuple[int, int, int] | None] = queue.SimpleQueue()
        self._captured: deque[tuple[int, int, int, Capture | OSError | None]] = deque()
        self._asked: set[int] = set()
        self._thread: threading.Thread | None = None
        self._previous = self._turn = 0
        self._program_counter = this_arch().program_counter

    def sample(self, now: int) -> None:
        period = min(now - self._previous, NS_PER_S) if self._previous else int(PERIOD_S * NS_PER_S)
        self._previous = now
        self.collect()
        for pid in self._processes.keys() - self._tree.members.keys():
            del self._processes[pid]
            self._native.forget_process(pid)
        running = []
        for pid in self._tree.members:
            if self._is_busy_engine(pid, now):
                running += self._running_threads(pid, now, period)
        # With many busy threads, they take turns, and each sample stands for more time.
        stride = 1 + len(running) // _MOST_THREADS_A_TURN
        self._turn += 1
        for pid, tid in running[self._turn % stride :: stride]:
            self._ask(pid, tid, period * stride)

    def collect(self) -> None:
        while self._captured:
            pid, tid, period, capture = self._captured.popleft()
            self._asked.discard(tid)
            process = self._processes.get(pid)
            if process is None or not process.mappings:
                continue
            if isinstance(capture, Capture):
                process.refusals = 0
                address = capture.registers[self._program_counter]
                if not any(known.start <= address < known.end for known in process.mappings):
                    self._read_mappings(pid, process)
                locations = self._native.locations(pid, tid, capture.registers, capture.stack)
                self._add(capture.time, tid, locations, period)
            elif isinstance(capture, PermissionError):
                self._count_refusal(process)

    def close(self) -> None:
        if self._thread:
            self._wanted.put(None)
            self._thread.join(_CLOSE_PATIENCE_S)

    def _is_busy_engine(self, pid: int, now: int) -> bool:
        process = self._processes.setdefault(pid, _Process(now))
        cpu_ns, process.cpu_ns = process.cpu_ns, procfs.process_cpu_ns(pid)
        if cpu_ns == process.cpu_ns or process.refusals >= _MOST_REFUSALS:
            return False
        program = ""
        with suppress(OSError):
            program = os.readlink(f"/proc/{pid}/exe")
        engine = self._native.engines.of(pid)
        # Node starts Node, so the name alone does not show an exec.
        if program and (program != process.program or (engine and engine.memory.is_gone)):
            process.program, process.since, process.due = program, now, now
            process.mappings = set()
            self._native.forget_process(pid)
        if now >= process.due and program:
            # No one reports new libraries and code, so look: often at first, then ever less.
            process.due = now + min((now - process.since) // 4, NS_PER_S)
            self._read_mappings(pid, process)
        return bool(process.mappings)

    def _read_mappings(self, pid: int, process: _Process) -> None:
        mappings = procfs.code_mappings(pid)
        if process.mappings:
            # None is dropped: older V8 makes a page not executable while it writes there.
            for mapping in set(mappings) - process.mappings:
                self._native.map_code(pid, mapping)
        elif any(may_hold_engine(mapping.path) for mapping in mappings):
            self._native.adopt_process(pid, mappings)
        else:
            return
        process.mappings = set(mappings)

    def _running_threads(self, pid: int, now: int, period: int) -> list[tuple[int, int]]:
        engine = self._native.engines.of(pid)
        found, tids = [], procfs.tids(pid)
        process = self._processes[pid]
        before = process.asked_at_ns = {tid: process.asked_at_ns.get(tid, 0) for tid in tids}
        for tid in tids:
            if tid in self._asked or procfs.state(pid, tid) != procfs.RUNNING:
                continue
            # One that has only waited for a CPU is where it was, and a stop would cost it its turn.
            cpu_ns = procfs.thread_cpu_ns(pid, tid) or 0
            if cpu_ns - before[tid] < _LEAST_PROGRESS_NS:
                continue
            before[tid] = cpu_ns
            if engine and (chore := engine.chore(tid)):
                self._add(now, tid, [self._journal.location(chore)], period)
            elif not self._native.python.is_in_python(pid, tid):
                found.append((pid, tid))
        return found

    def _ask(self, pid: int, tid: int, period: int) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="wattline-trace", daemon=True)
            self._thread.start()
        self._asked.add(tid)
        self._wanted.put((pid, tid, period))

    def _serve(self) -> None:
        stopper = Stopper()
        for pid, tid, period in iter(self._wanted.get, None):
            result: Capture | OSError | None = None
            try:
                with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                    if procfs.state(pid, tid) == procfs.RUNNING:  # a sleeper must not be woken
                        result = stopper.capture(tid, memory.fileno())
            except OSError as error:
                result = error
            self._captured.append((pid, tid, period, result))

    def _add(self, time: int, tid: int, locations: list[int], period: int) -> None:
        if locations:
            stack = self._journal.stack(locations)
            self._journal.add(SAMPLES, time, tid, stack, period, CLOCK_WALL)

    def _count_refusal(self, process: _Process) -> None:
        process.refusals += 1  # a thread that is ending refuses too
        if process.refusals == _MOST_REFUSALS:
            self._journal.caveat(
                "ptrace_refused",
                "A Java or Node process has no stacks: ptrace is refused as well as "
                "perf_event_open, or a debugger is attached to it.",
            )
