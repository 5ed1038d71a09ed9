"""Who used the CPUs in a step, by process and by cgroup. Both add up to the same time."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from wattline.analysis.load import accounts_for_all
from wattline.live.cgroups import Cgroup, Cgroups, Owner
from wattline.live.processes import Process, ProcessTable, Ran
from wattline.sensors.usage import TICKS_PER_S, MachineUsage

UNSEEN = Owner("unseen", "(kernel and unseen processes)")


class ByView(NamedTuple):
    """One quantity, split in two ways."""

    process: dict[Owner, float]
    cgroup: dict[Owner, float]


class Activity:
    def __init__(self, cpus: int) -> None:
        self._cpus = cpus
        self._usage = MachineUsage()
        self._cgroups = Cgroups()
        self._table = ProcessTable(self._cgroups)
        self._cgroup_s: dict[str, float] = {}
        self._machine_s = math.nan, math.nan
        self._overdrawn_s = 0.0

    def step(self, seconds: float) -> ByView:
        """CPU-seconds since the last call. The first call only sets the starting point."""
        before, self._machine_s = self._machine_s, self._usage.cpu_s()
        ran = self._table.step(self._cpus * (seconds + 1))
        unseen_s = self._unseen_s(before, seconds, ran)
        processes: dict[Owner, float] = defaultdict(float)
        cgroups: dict[Owner, float] = defaultdict(float)
        by_path: dict[str, float] = defaultdict(float)
        for process, cpu_s in ran.own.items():
            processes[process.owner] += cpu_s
            cgroups[process.cgroup.owner] += cpu_s
            by_path[process.cgroup.path] += cpu_s

        children = [(_children_of(parent), cpu_s) for parent, cpu_s in ran.children.items()]
        _grant(processes, [(UNSEEN, math.inf)], _grant(processes, children, unseen_s))
        # A runtime or systemd starts children in other cgroups than its own, so a parent's
        # cgroup is charged for them only where the kernel keeps no count.
        unseen_s = _grant(cgroups, self._unseen_by_cgroup(by_path), unseen_s)
        children = [
            (parent.cgroup.owner, cpu_s)
            for parent, cpu_s in ran.children.items()
            if parent.cgroup.path not in self._cgroup_s
        ]
        _grant(cgroups, [(UNSEEN, math.inf)], _grant(cgroups, children, unseen_s))
        return ByView(processes, cgroups)

    def by_owner(self, by_pid: Mapping[int, float]) -> ByView:
        views = ByView(defaultdict(float), defaultdict(float))
        for pid, amount in by_pid.items():
            process = self._table.living.get(pid) or self._table.ended.get(pid)
            views.process[process.owner if process else UNSEEN] += amount
            views.cgroup[process.cgroup.owner if process else UNSEEN] += amount
        return views

    def living(self) -> set[Owner]:
        processes = self._table.living.values()
        return {one.owner for one in processes} | {one.cgroup.owner for one in processes}

    def close(self) -> None:
        self._usage.close()

    def _unseen_s(self, before: tuple[float, float], seconds: float, ran: Ran) -> float:
        """The machine's busy time beyond that of the processes that we saw."""
        busy_s, idle_s = (now - then for now, then in zip(self._machine_s, before, strict=True))
        capacity_s, seen_s = self._cpus * seconds, sum(ran.own.values())
        if not accounts_for_all(busy_s, idle_s, capacity_s):
            return max(min(sum(ran.children.values()), capacity_s), busy_s - seen_s)
        # The kernel times idleness exactly but only samples busy time. It rounds both to ticks,
        # so a step that comes out below zero is paid back by the next.
        balance_s = capacity_s - idle_s - seen_s - self._overdrawn_s
        self._overdrawn_s = min(max(-balance_s, 0.0), 2 / TICKS_PER_S)
        return max(balance_s, 0.0)

    def _unseen_by_cgroup(self, seen_s: dict[str, float]) -> list[tuple[Owner, float]]:
        used = {one.cgroup for one in (*self._table.living.values(), *self._table.ended.values())}
        self._cgroups.keep_only(used)
        groups: dict[str, Cgroup] = {group.path: group for group in used}
        before, self._cgroup_s = self._cgroup_s, {}
        unseen_s, inner_s = [], defaultdict[str, float](float)
        for path in sorted(groups, key=len, reverse=True):  # a count includes the cgroups below
            whole_s = seen_s[path] + inner_s[path]
            if (total_s := groups[path].cpu_s()) is not None:
                self._cgroup_s[path] = total_s
                if (more_s := total_s - before.get(path, total_s) - whole_s) > 0:
                    unseen_s.append((groups[path].owner, more_s))
                    whole_s += more_s
            while whole_s and (path := path.rpartition("/")[0]):
                if path in groups:
                    inner_s[path] += whole_s
                    break
        return unseen_s


def _children_of(parent: Process) -> Owner:
    return parent.owner._replace(kind="children")


def _grant(to: dict[Owner, float], claims: list[tuple[Owner, float]], available: float) -> float:
    """Meets the claims as far as there is enough, and returns what is left."""
    claims = [(owner, min(claim, available)) for owner, claim in claims]
    wanted = sum(claim for _, claim in claims)
    if wanted > 0:
        for owner, claim in claims:
            to[owner] += claim * min(available / wanted, 1.0)
    return max(available - wanted, 0.0)
