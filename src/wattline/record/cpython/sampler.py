"""Finds the Python processes in the tree, and samples their running threads."""

import os
from collections.abc import Callable

from wattline.core.frame import Frame
from wattline.core.schema import CLOCK_WALL, SAMPLES
from wattline.core.units import NS_PER_S
from wattline.record.cpython.locate import Locator
from wattline.record.cpython.process import SLEEPERS_A_TURN, PythonProcess
from wattline.record.cpython.reader import Interpreter
from wattline.record.journal import Journal
from wattline.record.memory import DENIED, Unreadable, Unsupported
from wattline.record.tree import ProcessTree

PERIOD_S = 0.01
_PERIOD_NS = int(PERIOD_S * NS_PER_S)
_UNTOLD_NS = NS_PER_S // 4
_NO_PYTHON_CODE = Frame("(interpreter)")


class _Search:
    """When to look for an interpreter in a process again: soon after an exec, then ever less."""

    def __init__(self, since: int, due: int, program: str | None = None) -> None:
        self.since, self.due, self.program = since, due, program


class PythonSampler:
    def __init__(self, journal: Journal, tree: ProcessTree) -> None:
        self.when_expecting: Callable[[], object] = lambda: None
        self.unreadable: set[int] = set()  # processes whose stacks are left to the native sampler
        self.is_told = False  # of each interpreter that is mapped, so others are seldom searched
        self.sampled_ns = 0
        self._journal = journal
        self._tree = tree
        self._locator = Locator()
        self._processes: dict[int, PythonProcess] = {}
        self._searches: dict[int, _Search] = {}
        self._expected: set[int] = set()
        self._turn = 0

    @property
    def has_work(self) -> bool:
        return bool(self._processes or self._expected) or not self.is_told

    def expect(self, pid: int) -> None:
        """It has mapped an interpreter, or was forked from a process that had."""
        self.when_expecting()
        self._expected.add(pid)
        self._searches.pop(pid, None)
        self.unreadable.discard(pid)

    def expects(self, pid: int) -> bool:
        return pid in self._expected

    def forget(self, pid: int) -> None:
        """It has ended, or started another program."""
        self._expected.discard(pid)
        self.unreadable.discard(pid)

    def is_in_python(self, pid: int, tid: int) -> bool:
        return pid in self._processes and tid in self._processes[pid].in_python

    def notice_running(self, pid: int, tid: int, when: int) -> None:
        if pid in self._processes:
            self._processes[pid].notice_running(tid, when)

    def sample(self, now: int) -> None:
        self._turn += 1
        members = self._tree.members.keys()
        for pid in members - self._processes.keys():
            self._search(pid, now)
        for pid in self._searches.keys() - members:
            del self._searches[pid]
            self.forget(pid)
        # Processes that have long been asleep take turns.
        asleep = [process for process in self._processes.values() if process.is_asleep(now)]
        awake = [process for process in self._processes.values() if not process.is_asleep(now)]
        stride = 1 + len(asleep) // SLEEPERS_A_TURN
        for process in (*awake, *asleep[self._turn % stride :: stride]):
            try:
                self._sample_process(process, now)
            except Unreadable:
                if process.interpreter.memory.is_gone:
                    self._processes.pop(process.pid).interpreter.memory.close()

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].interpreter.memory.close()

    def _sample_process(self, process: PythonProcess, now: int) -> None:
        journal = self._journal
        for when, tid, period, locations in process.running(now):
            if not locations and tid == process.pid and not process.interpreter.is_embedded:
                locations = [journal.location(_NO_PYTHON_CODE)]
            if locations:
                period = min(period, NS_PER_S)
                self.sampled_ns += period
                journal.add(SAMPLES, when, tid, journal.stack(locations), period, CLOCK_WALL)

    def _search(self, pid: int, now: int) -> None:
        if pid not in self._searches:
            is_likely = pid in self._expected or not self.is_told
            self._searches[pid] = _Search(now, now if is_likely else now + _UNTOLD_NS)
        search = self._searches[pid]
        if self.is_told and now < search.due:
            return
        try:
            program = os.readlink(f"/proc/{pid}/exe")
        except OSError:
            return
        if search.program not in (None, program):
            search.since = search.due = now
            self.unreadable.discard(pid)
        search.program = program
        if now < search.due:
            return
        search.due = now + min(now - search.since, NS_PER_S)
        if pid in self.unreadable:
            return
        runtime = self._locator.find(pid)
        if runtime is None:
            # Python 2, or a build that hides its symbols: native stacks are better than none.
            if now - search.since > NS_PER_S // 10 and "python" in os.path.basename(program):
                self._give_up(pid, "its interpreter does not export _PyRuntime")
            return
        try:
            interpreter = Interpreter(pid, runtime, self._journal.location)
        except Unsupported as error:
            self._give_up(pid, str(error))
        except PermissionError:
            self._give_up(pid, DENIED)
        except (OSError, Unreadable):
            pass
        else:
            self._processes[pid] = PythonProcess(pid, interpreter, now - _PERIOD_NS)
            del self._searches[pid]

    def _give_up(self, pid: int, reason: str) -> None:
        self.unreadable.add(pid)
        self._journal.caveat(
            "python_unreadable", f"A Python process has no Python stacks: {reason}."
        )
