"""Follows a process and its descendants through /proc."""

import os
from collections.abc import Callable, Iterable, Mapping
from math import inf

from wattline.core.units import NS_PER_S
from wattline.record import procfs
from wattline.record.cluster.launcher import DAEMONS, RANKS_ELSEWHERE, find_placement
from wattline.record.command import describe_command
from wattline.record.journal import Journal


class ProcessTree:
    def __init__(self, journal: Journal, last_pid: Callable[[], bytes]) -> None:
        self._read_last_pid = last_pid
        self.members: dict[int, procfs.Stat] = {}
        self.adopted: Callable[[int, procfs.Stat], bool] = lambda pid, stat: False
        self.labels_ranks = True  # those of a launcher that is among the members
        self._journal = journal
        self._strangers: set[int] = set()
        self._described: dict[int, str] = {}
        self._last_pid = b""
        self._listed_at = 0
        self._list_again = False

    def exclude_existing(self) -> None:
        """Before a launch: nothing that runs now can be a descendant."""
        self._strangers = procfs.pids()

    def add(self, pid: int) -> None:
        if stat := procfs.stat(pid):
            self.members[pid] = stat

    def remove(self, pid: int) -> procfs.Stat | None:
        """Returns the last that is known of it."""
        known = self.members.pop(pid, None)
        self._described.pop(pid, None)
        self._strangers.add(pid)
        return procfs.stat(pid) or known

    def discover(self, now: int) -> None:
        """Lists /proc only when the kernel has handed out a new id, or now and then."""
        last_pid = self._read_last_pid()
        changed = last_pid != self._last_pid
        if not (changed or self._list_again or now - self._listed_at > 2 * NS_PER_S):
            return
        # An id is handed out a moment before its process can be seen.
        self._last_pid, self._list_again, self._listed_at = last_pid, changed, now
        pids = procfs.pids()
        self._strangers &= pids
        self.place(pids - self._strangers - {os.getpid()})

    def place(self, pids: Iterable[int]) -> None:
        """Takes in those of these new processes that descend from a member."""
        unplaced = {
            pid: stat
            for pid in sorted(pids)
            if pid not in self.members and (stat := procfs.stat(pid))
        }
        while placed := [
            pid
            for pid, stat in unplaced.items()
            if stat.parent in self.members or self.adopted(pid, stat)
        ]:
            self.members.update((pid, unplaced.pop(pid)) for pid in placed)
        self._strangers.update(unplaced)

    def refresh(self, now: int) -> None:
        for pid in list(self.members):
            stat = procfs.stat(pid)
            if stat is None:
                del self.members[pid]
                self._described.pop(pid, None)
                continue
            self.members[pid] = stat
            if self._described.get(pid) != stat.name:
                self._describe(now, pid, stat.name)

    @property
    def has_newcomers(self) -> bool:
        return len(self._described) < len(self.members)

    def name_of(self, pid: int) -> str:
        return self.members[pid].name if pid in self.members else "?"

    @property
    def cpu_s(self) -> float:
        return sum(stat.cpu_s + stat.children_cpu_s for stat in self.members.values())

    @property
    def memory_bytes(self) -> int:
        return sum(stat.memory_bytes for stat in self.members.values())

    def _describe(self, now: int, pid: int, name: str) -> None:
        self._described[pid] = name
        if line := procfs.read(f"/proc/{pid}/cmdline"):
            argv = os.fsdecode(line).removesuffix("\0").split("\0")
            command = describe_command(argv, f"/proc/{pid}/cwd")
            self._journal.append("commands", (now, pid, name, command))
        if name == "srun":
            self._journal.caveat(*RANKS_ELSEWHERE)
        if self.labels_ranks and self.name_of(self.members[pid].parent) in DAEMONS:
            self.label_rank(now, pid, procfs.environment(pid) or {})

    def label_rank(self, now: int, pid: int, environment: Mapping[str, str]) -> None:
        if placement := find_placement(environment, pid):
            self._journal.append("ranks", (now, pid, placement.rank))
            if placement.daemon in self.members and (placement.local_size or inf) < placement.size:
                self._journal.caveat(*RANKS_ELSEWHERE)
