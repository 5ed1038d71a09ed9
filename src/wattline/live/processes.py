"""How much CPU time each process used in a step, and its children that came and went."""

import heapq
from typing import NamedTuple

from wattline.core.units import NS_PER_S
from wattline.live.cgroups import Cgroup, Cgroups, Owner
from wattline.record import procfs

# A process's clock costs a twentieth of its files, so on a busy machine the files take turns.
_MOST_REREADS = 64
_PARENTS_HEAD_START_NS = NS_PER_S  # a parent needs little CPU time to start much work
_NO_CGROUP = Cgroup("/", Owner("cgroup", "/"), None)


class Process:
    __slots__ = ("cgroup", "children_s", "cpu_ns", "owner", "parent", "read_at_ns")

    def __init__(self, pid: int) -> None:
        self.owner = Owner("process", "?", pid)
        self.cgroup = _NO_CGROUP
        self.parent = 0
        self.cpu_ns = 0
        self.read_at_ns = 0  # its CPU time when its files were last read
        self.children_s = 0.0


class Ran(NamedTuple):
    """CPU-seconds."""

    own: dict[Process, float]
    children: dict[Process, float]  # what its ended children used without our seeing it


class ProcessTable:
    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self.living: dict[int, Process] = {}
        self.ended: dict[int, Process] = {}  # in the last step

    def step(self, most_s: float) -> Ran:
        """`most_s` is the CPU time that the machine had to give."""
        living, pids = self.living, procfs.pids()
        ended = self.ended = {pid: living.pop(pid) for pid in living.keys() - pids}
        own: dict[Process, float] = {}
        ran, urgent = [], set()
        for pid in pids:
            cpu_ns = procfs.process_cpu_ns(pid)
            process = living.get(pid)
            if process and cpu_ns == process.cpu_ns:
                continue
            if process and (cpu_ns is None or cpu_ns < process.cpu_ns):  # gone, or its id reused
                ended[pid], process = living.pop(pid), None
            if cpu_ns is None:
                continue
            if not process:
                process = living[pid] = Process(pid)
                urgent.add(pid)
            # More than the machine had is the past of a process that was hidden until now.
            if 0 < (cpu_s := (cpu_ns - process.cpu_ns) / NS_PER_S) <= most_s:
                own[process] = cpu_s
            process.cpu_ns = cpu_ns
            head_start_ns = _PARENTS_HEAD_START_NS if process.children_s else 0
            ran.append((cpu_ns - process.read_at_ns + head_start_ns, pid))
        urgent.update(pid for _, pid in heapq.nlargest(_MOST_REREADS, ran))
        if ended:
            urgent.update(self._heir(process) for process in ended.values())
            urgent.update(pid for pid, process in living.items() if process.parent in ended)
        reaped = {pid: cpu_s for pid in urgent & living.keys() if (cpu_s := self._reread(pid))}
        return Ran(own, self._unseen_children(reaped))

    def _reread(self, pid: int) -> float:
        """Returns the CPU time of the children that it has waited for since the last time."""
        process = self.living[pid]
        if not (stat := procfs.stat(pid)):
            return 0.0
        if not stat.ended or process.cgroup is _NO_CGROUP:  # v1 shows a zombie in the root
            process.cgroup = self._cgroups.of(pid) or process.cgroup
        # A kernel worker's name ends with its latest job, which would make it a new owner.
        name = stat.name.partition("-")[0] if stat.name.startswith("kworker/") else stat.name
        process.owner = Owner("process", name, pid, process.cgroup.owner.name)
        process.parent, process.read_at_ns = stat.parent, process.cpu_ns
        before, process.children_s = process.children_s, stat.children_cpu_s
        return max(process.children_s - before, 0.0)

    def _heir(self, process: Process) -> int:
        """The nearest living ancestor, to which the kernel has added its CPU time."""
        for _ in self.ended:  # bounded, since reused ids can make a loop
            if process.parent not in self.ended:
                break
            process = self.ended[process.parent]
        return process.parent

    def _unseen_children(self, reaped: dict[int, float]) -> dict[Process, float]:
        if not reaped:
            return {}
        parents = {pid: self.living[pid] for pid in reaped}
        # A child may have ended between the reading of its clock and that of its parent's files.
        for pid in [pid for pid, process in self.living.items() if process.parent in reaped]:
            if procfs.process_cpu_ns(pid) is None:
                self.ended[pid] = self.living.pop(pid)
        for process in self.ended.values():
            if (heir := self._heir(process)) in reaped:
                reaped[heir] -= process.cpu_ns / NS_PER_S + process.children_s
        return {parents[pid]: cpu_s for pid, cpu_s in reaped.items() if cpu_s > 0}
