"""Processes and threads, from the events that began, renamed and ended them."""

import numpy as np

from wattline.core.arrays import Flags, Floats, Ints, distinct, latest_before
from wattline.core.recording import NodeRecording
from wattline.core.results import Process, Thread
from wattline.core.schema import NONE, TASK_EXEC, TASK_EXIT, TASK_RENAME, TASK_START, TASKS


class Tasks:
    """The kernel reuses ids, so a thread is known by an index, found from an id and a time."""

    def __init__(self, node: NodeRecording) -> None:
        self.processes: list[Process] = []
        self.threads: list[Thread] = []
        self._births: list[tuple[int, float]] = []  # each thread's id and start
        self._process_births: list[tuple[int, float]] = []
        self._thread_by_tid: dict[int, int] = {}
        self._process_by_pid: dict[int, int] = {}
        self._parents: dict[int, int] = {}
        self._live: dict[int, set[int]] = {}  # by process
        # Moments at which a thread is known to be on a CPU, and at which it left one for good.
        self.running: list[tuple[int, float]] = []
        self.exits: list[tuple[int, float]] = []

        events = node.table(TASKS)
        events = events[np.argsort(events["time"], kind="stable")]
        names = node.lists["names"]
        for time, (_, event, pid, tid, parent, name) in zip(
            node.seconds(events["time"]).tolist(), events.tolist(), strict=True
        ):
            self._apply(time, event, pid, tid, parent, None if name == NONE else str(names[name]))
        self._label_processes(node)

    def thread_at(self, tids: Ints, times: Floats) -> Ints:
        """A thread whose start went unrecorded is added, under its id."""
        known = np.array([tid for tid, _ in self._births], np.int64)
        for tid in set(distinct(tids.astype(np.int64)).tolist()) - set(known.tolist()):
            self._begin(-np.inf, tid, tid, NONE, f"(task {tid})")
        return _owner_at(self._births, tids, times)

    def is_unknown(self, threads: Ints) -> Flags:
        return np.take(np.isinf([start for _, start in self._births]), threads)

    def lifetimes(self, duration_s: float) -> tuple[Floats, Floats]:
        """When each thread began and ended; a placeholder never lived."""
        born = np.clip([start for _, start in self._births], 0, duration_s)
        died = np.where([bool(thread.tid) for thread in self.threads], duration_s, born)
        for thread, time in self.exits:
            died[thread] = time
        return born, np.clip(died, born, duration_s)

    def family(self, process: int) -> Flags:
        """For each process, whether it is this one or descends from it."""
        members = np.zeros(len(self.processes), bool)
        members[process] = True
        for index in range(process + 1, len(members)):  # a child is listed after its parent
            members[index] = index in self._parents and members[self._parents[index]]
        return members

    def add_placeholder(self, name: str) -> int:
        """A process of one thread that stands for work whose owner is unknown."""
        self.processes.append(Process(None, name))
        self._process_births.append((0, 0.0))
        self.threads.append(Thread(None, name, len(self.processes) - 1))
        self._births.append((0, 0.0))
        return len(self.threads) - 1

    def main_thread_of(self, pid: int) -> int | None:
        return self._thread_by_tid.get(pid) if pid in self._process_by_pid else None

    def _apply(
        self, time: float, event: int, pid: int, tid: int, parent: int, name: str | None
    ) -> None:
        thread = self._thread_by_tid.get(tid)
        process = self._process_by_pid.get(pid, NONE)
        if event == TASK_EXEC and thread is not None and self._live.get(process):
            # An exec ends every other thread, and its caller takes over the process's id.
            self.exits += [(other, time) for other in self._live[process] - {thread}]
            self._live[process] = {thread}
        if thread is None or thread not in self._live.get(process, ()):
            if event == TASK_EXIT:
                return
            thread = self._begin(time, pid, tid, parent, name)
        if event == TASK_EXIT:
            self._live[process].discard(thread)
            self.exits.append((thread, time))
        elif event not in (TASK_START, TASK_RENAME):
            self.running.append((thread, time))
        if name is not None:
            self.threads[thread] = self.threads[thread]._replace(name=name)
            if tid == pid:
                process = self.threads[thread].process
                self.processes[process] = self.processes[process]._replace(name=name)

    def _begin(self, time: float, pid: int, tid: int, parent: int, name: str | None) -> int:
        creator = (
            self.threads[self._thread_by_tid[parent]] if parent in self._thread_by_tid else None
        )
        name = name or (creator.name if creator else f"(task {tid})")
        process = self._process_by_pid.get(pid)
        if process is None or (tid == pid and not self._has_live_thread(process)):
            process = self._process_by_pid[pid] = len(self.processes)
            parent_pid = self.processes[creator.process].pid if creator else None
            self.processes.append(Process(pid, name, parent_pid))
            self._process_births.append((pid, time))
            if creator:
                self._parents[process] = creator.process
        thread = self._thread_by_tid[tid] = len(self.threads)
        self.threads.append(Thread(tid if tid > 0 else None, name, process))
        self._births.append((tid, time))
        self._live.setdefault(process, set()).add(thread)
        return thread

    def _has_live_thread(self, process: int) -> bool:
        return any(self.threads[thread].tid for thread in self._live.get(process, ()))

    def _label_processes(self, node: NodeRecording) -> None:
        def owners(entries: list[list[int]]) -> list[int]:
            pids = np.array([entry[1] for entry in entries], np.int64)
            times = node.seconds([entry[0] for entry in entries])
            return _owner_at(self._process_births, pids, times).tolist()  # type: ignore[no-any-return]

        commands, ranks = node.lists["commands"], node.lists["ranks"]
        for index, (_, _, name, command) in zip(owners(commands), commands, strict=True):
            if index >= 0 and self.processes[index].name == name:
                self.processes[index] = self.processes[index]._replace(command=str(command))
        for index, (_, _, rank) in zip(owners(ranks), ranks, strict=True):
            if index >= 0:
                self.processes[index] = self.processes[index]._replace(rank=int(rank))
        rank_by_pid: dict[int | None, int | None] = {}
        for index, process in enumerate(self.processes):  # a rank's children belong to it
            if process.rank is None and rank_by_pid.get(process.parent_pid) is not None:
                self.processes[index] = process._replace(rank=rank_by_pid[process.parent_pid])
            if process.pid:
                rank_by_pid[process.pid] = self.processes[index].rank


def _owner_at(births: list[tuple[int, float]], ids: Ints, times: Floats) -> Ints:
    if not births:
        return np.full(len(ids), -1)
    owner_ids = np.array([identity for identity, _ in births], np.int64)
    starts = np.array([start for _, start in births])
    order = np.lexsort((starts, owner_ids))
    owner_ids, starts = owner_ids[order], np.maximum(starts[order], -1e300)
    # An id's first owner also takes what was seen a moment before its start was.
    starts[np.append(True, owner_ids[1:] != owner_ids[:-1])] = -1e300
    found = latest_before(owner_ids, starts, ids, times)
    return np.where(found >= 0, order[found], -1)
