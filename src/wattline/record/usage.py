"""Writes the timelines of CPU, memory, disk and network use."""

import math
from collections.abc import Callable

from wattline.core.schema import USAGE
from wattline.record.journal import Journal
from wattline.record.tree import ProcessTree
from wattline.sensors.usage import MachineUsage

PERIOD_S = 0.1
_TURNS_PER_FULL_READ = 5
_NOT_READ = (math.nan,) * 5


class UsageLog:
    def __init__(self, journal: Journal, machine: MachineUsage, tree: ProcessTree) -> None:
        self.reaped_cpu_s: Callable[[], float] = lambda: 0.0
        self._journal = journal
        self._machine = machine
        self._tree = tree
        self._turn = 0

    def begin(self, now: int) -> None:
        self._add(now, self._machine.cpu_s(), everything=True)

    def poll(self, now: int, *, everything: bool = False) -> None:
        machine_cpu_s = self._machine.cpu_s()
        self._turn += 1
        everything |= self._turn % _TURNS_PER_FULL_READ == 0
        if everything or self._tree.has_newcomers:
            self._tree.refresh(now)
        self._add(now, machine_cpu_s, everything=everything)

    def _add(self, now: int, machine_cpu_s: tuple[float, float], *, everything: bool) -> None:
        program = (self._tree.cpu_s + self.reaped_cpu_s(), self._tree.memory_bytes)
        slower = self._machine.memory_disk_network_bytes() if everything else _NOT_READ
        self._journal.add(USAGE, now, *machine_cpu_s, self._machine.stolen_s, *program, *slower)
