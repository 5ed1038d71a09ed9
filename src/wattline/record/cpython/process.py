"""One Python process: which of its threads are running, and their stacks."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from wattline.core.units import NS_PER_S
from wattline.record import procfs
from wattline.record.cpython.reader import Interpreter
from wattline.record.memory import Unreadable

SLEEPERS_A_TURN = 16
_NEWEST = 8  # always looked at, since a brief thread would be gone by its turn
_AWAKE_NS = NS_PER_S
_TRIES = 3


class PythonProcess:
    """Asking whether a thread runs is what a sample costs, so long sleepers are asked less."""

    def __init__(self, pid: int, interpreter: Interpreter, now: int) -> None:
        self.pid = pid
        self.interpreter = interpreter
        self.ran_at = self._looked_at = self._listed_at = now
        self.in_python: set[int] = set()  # threads that were, when last seen running; by our ids
        self._listed: dict[int, list[int]] = {}  # the states of all its threads
        self._awake: dict[int, int] = {}  # when each last ran
        self._turns_to_listing = 0
        self._outside_ids: dict[int, int] = {}

    def is_asleep(self, now: int) -> bool:
        return now - self.ran_at > _AWAKE_NS

    def notice_running(self, tid: int, now: int) -> None:
        self.ran_at = self._awake[tid] = now

    def running(self, now: int) -> Iterator[tuple[int, int, int, list[int]]]:
        """The time, id and stack of each running thread, and how long ago it was last asked."""
        since_look, since_listing = now - self._looked_at, now - self._listed_at
        self._looked_at = now
        is_listing = self._turns_to_listing <= 0
        found = self._states(None if is_listing else _NEWEST)
        self._turns_to_listing -= 1
        if is_listing:
            self._keep_listing(found, now)
        usual = {*islice(found, _NEWEST), *self._awake}
        for tid in found if is_listing else usual:
            states = dict.fromkeys(found.get(tid, []) + self._listed.get(tid, []))
            if states and (outside := self._id_if_running(tid)):
                self.notice_running(tid, now)
                when, stack = time.monotonic_ns(), self._stack(tid, states)
                (self.in_python.add if stack else self.in_python.discard)(outside)
                if stack is not None:
                    yield when, outside, since_look if tid in usual else since_listing, stack

    def _states(self, most: int | None) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        try:
            for tid, state in islice(self.interpreter.threads(), most):
                found.setdefault(tid, []).append(state)
        except Unreadable:  # a thread ended under us, unless the whole process has
            if not found:
                raise
        return found

    def _keep_listing(self, found: dict[int, list[int]], now: int) -> None:
        self._listed, self._listed_at = found, now
        self._turns_to_listing = len(found) // SLEEPERS_A_TURN
        self._awake = {tid: at for tid, at in self._awake.items() if now - at < _AWAKE_NS}
        self._outside_ids = {tid: ours for tid, ours in self._outside_ids.items() if tid in found}
        self.in_python &= {*found, *self._outside_ids.values()}

    def _stack(self, tid: int, states: Iterable[int]) -> list[int] | None:
        """A thread has a state in each interpreter, and lends its id to one that it is starting."""
        stack = None
        for state in states:
            for _ in range(_TRIES):
                with suppress(Unreadable):
                    stack = self.interpreter.stack(tid, state)
                    break
            if stack:
                break
        return stack

    def _id_if_running(self, tid: int) -> int | None:
        """Its id as we see it. Its process may see another, as in a container."""
        outside = self._outside_ids.get(tid, tid)
        state = procfs.state(self.pid, outside)
        if state is None and self._learn_outside_ids(tid):
            outside = self._outside_ids[tid]
            state = procfs.state(self.pid, outside)
        return outside if state == procfs.RUNNING else None

    def _learn_outside_ids(self, wanted: int) -> bool:
        pid, known = self.pid, self._outside_ids
        if len(procfs.ids_inward(pid, pid)) > 1:
            for tid in set(procfs.tids(pid)).difference(known.values()):
                known.update((inside, tid) for inside in procfs.ids_inward(pid, tid)[-1:])
        elif os.path.exists(f"/proc/{wanted}") and procfs.tids(pid) == [pid]:
            known[wanted] = pid  # early 3.11 releases leave the parent's id in a forked child
        return wanted in known
