"""Processes and threads, from the events that began, renamed and ended them."""

import numpy as np

from wattline.core.arrays import Flags, Floats, Ints, blocks, changes, distinct, latest_before
from wattline.core.recording import NodeRecording
from wattline.core.results import Process, Thread
from wattline.core.schema import NONE, TASK_EXEC, TASK_EXIT, TASK_RENAME, TASK_START, TASKS


class _Owners:
    """Who held each id when. The kernel reuses ids, so an owner is known by its index here."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.starts: list[float] = []
        self._sorted: tuple[Ints, Ints, Floats] | None = None

    def add(self, identity: int, start: float) -> None:
        self.ids.append(identity)
        self.starts.append(start)
        self._sorted = None

    def at(self, ids: Ints, times: Floats) -> Ints:
        """-1 for an id that no one held."""
        if self._sorted is None:
            held, starts = np.array(self.ids, np.int64), np.maximum(self.starts, -1e300)
            order = np.lexsort((starts, held))
            held, starts = held[order], starts[order]
            # An id's first owner also takes what was seen a moment before its start was.
            starts[changes(held)] = -1e300
            self._sorted = np.append(order, -1), held, starts
        order, held, starts = self._sorted
        return order[latest_before(held, starts, ids, times)]


class Tasks:
    """A thread or process is known by its index, which is found from an id and a time."""

    def __init__(self, node: NodeRecording) -> None:
        self.processes: list[Process] = []
        self.threads: list[Thread] = []
        self._tids, self._pids = _Owners(), _Owners()
        self._thread_by_tid: dict[int, int] = {}
        self._process_by_pid: dict[int, int] = {}
        self._children: dict[int, list[int]] = {}
        self._live: dict[int, set[int]] = {}  # by process
        # Moments at which a thread is known to be on a CPU, and at which it left one for good.
        self.running: list[tuple[int, float]] = []
        self.exits: list[tuple[int, float]] = []

        events = node.table(TASKS)
        events = events[np.argsort(events["time"], kind="stable")]
        names = node.lists["names"]
        for block in blocks(len(events)):
            times = node.seconds(events["time"][block]).tolist()
            for time, (_, event, pid, tid, parent, name) in zip(
                times, events[block].tolist(), strict=True
            ):
                name = None if name == NONE else str(names[name])
                self._apply(time, event, pid, tid, parent, name)
        self._label_processes(node)

    def thread_at(self, tids: Ints, times: Floats) -> Ints:
        """A thread whose start went unrecorded is added, under its id."""
        threads = self._tids.at(tids, times)
        if len(unknown := np.flatnonzero(threads < 0)):
            for tid in distinct(tids[unknown]).tolist():
                self._begin(-np.inf, tid, tid, NONE, f"(task {tid})")
            threads[unknown] = self._tids.at(tids[unknown], times[unknown])
        return threads

    def main_thread_at(self, pids: Ints, times: Floats) -> Ints:
        """-1 for a process that is not the program's."""
        return np.where(
            (pids > 0) & (self._pids.at(pids, times) >= 0), self._tids.at(pids, times), -1
        )

    def process_of(self, threads: Ints) -> Ints:
        return np.array([thread.process for thread in self.threads], np.int64)[threads]

    def is_unknown(self, threads: Ints) -> Flags:
        return np.take(np.isinf(self._tids.starts), threads)

    def lifetimes(self, duration_s: float) -> tuple[Floats, Floats]:
        """When each thread began and ended; a placeholder never lived."""
        born = np.clip(self._tids.starts, 0, duration_s)
        died = np.where(np.array(self._tids.ids) > 0, duration_s, born)
        for thread, time in self.exits:
            died[thread] = time
        return born, np.clip(died, born, duration_s)

    def family(self, process: int) -> list[int]:
        """The process and its descendants."""
        members = [process]
        for member in members:
            members += self._children.get(member, ())
        return members

    def add_placeholder(self, name: str) -> int:
        """A process of one thread that stands for work whose owner is unknown."""
        self.processes.append(Process(None, name))
        self._pids.add(0, 0.0)
        self.threads.append(Thread(None, name, len(self.processes) - 1))
        self._tids.add(0, 0.0)
        return len(self.threads) - 1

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
        if name is None:
            return
        process = self.threads[thread].process
        if name != self.threads[thread].name:
            self.threads[thread] = self.threads[thread]._replace(name=name)
        if tid == pid and name != self.processes[process].name:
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
            self._pids.add(pid, time)
            if creator:
                self._children.setdefault(creator.process, []).append(process)
        thread = self._thread_by_tid[tid] = len(self.threads)
        self.threads.append(Thread(tid if tid > 0 else None, name, process))
        self._tids.add(tid, time)
        self._live.setdefault(process, set()).add(thread)
        return thread

    def _has_live_thread(self, process: int) -> bool:
        return any(self.threads[thread].tid for thread in self._live.get(process, ()))

    def _label_processes(self, node: NodeRecording) -> None:
        def owners(entries: list[list[int]]) -> list[int]:
            pids = np.array([entry[1] for entry in entries], np.int64)
            times = node.seconds([entry[0] for entry in entries])
            return self._pids.at(pids, times).tolist()  # type: ignore[no-any-return]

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
