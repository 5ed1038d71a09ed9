"""What each marked region cost: its own thread's work, and a share of idle."""

import numpy as np

from wattline.analysis.slices import Cumulative
from wattline.analysis.stacks import GPU_STACK
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Flags, Floats, Ints, distinct, latest_before, ratio, running_total
from wattline.core.recording import NodeRecording
from wattline.core.results import Costs, RegionCosts
from wattline.core.schema import SPAN_OPEN, SPAN_WORKING, SPANS
from wattline.core.units import NS_PER_S

_TELLING_SPAN_S = 0.001


class Spans:
    def __init__(self, node: NodeRecording, tasks: Tasks) -> None:
        rows = node.table(SPANS)
        start, end = node.seconds(rows["start"]), node.seconds(rows["end"])
        rows = rows[inside := (end >= 0) & (start <= node.duration_s)]
        start, end = start[inside], end[inside]
        self.names = [str(name) for name in node.lists["regions"]]
        self.region = rows["region"].astype(np.int64)
        self.thread = tasks.thread_at(rows["tid"], start)
        self.calls = rows["calls"].astype(np.float64)
        self.start, self.end = np.maximum(start, 0), np.minimum(end, node.duration_s)
        # Less than 1 where many short calls were folded into one span.
        self.density = np.minimum(ratio(rows["open_ns"] / NS_PER_S, end - start), 1.0)
        self.is_open = rows["kind"] & SPAN_OPEN > 0
        self.is_working = rows["kind"] & SPAN_WORKING > 0

    def boundaries(self) -> tuple[Ints, Floats, Ints]:
        """Where longer spans begin and end: thread, time, and a number for the mark."""
        telling = self.is_working & (self.end - self.start > _TELLING_SPAN_S)
        thread = np.tile(self.thread[telling], 2)
        time = np.concatenate((self.end[telling], self.start[telling]))
        place = np.concatenate((2 * self.region[telling] + 1, 2 * self.region[telling]))
        order = np.lexsort((time, thread))
        return thread[order], time[order], place[order]

    def costs(self, costs: Costs, process_of: Ints, edges: Floats, idle_j: Floats) -> RegionCosts:
        """`idle_j` is the job's idle energy between `edges`."""
        on_gpu = costs.stack == GPU_STACK
        on_cpu = Costs._make(column[~on_gpu] for column in costs)
        cpu_s = self._own(on_cpu, on_cpu.cpu_s)
        open_s = self.density * (self.end - self.start)
        # Folded calls are too short to have slept in, so they are all CPU time, if there is any.
        part = np.where(self.density < 0.999, np.minimum(ratio(open_s, cpu_s), 1.0), 1.0)
        part *= self.is_working
        active_j = self._own(on_cpu, on_cpu.joules) * part
        if len(self.thread):
            for process in distinct(process_of[costs.thread[on_gpu]]):
                mine = on_gpu & (process_of[costs.thread] == process)
                energy = Cumulative(costs.start[mine], costs.end[mine], costs.joules[mine])
                active_j += self._split_among_open(energy, process_of[self.thread] == process)
        idle = Cumulative(edges[:-1], edges[1:], idle_j) if len(self.thread) else None
        return RegionCosts(
            self.names,
            *(self.region, self.thread, self.start, self.end, self.calls),
            open_s * self.is_open,
            cpu_s * part,
            active_j,
            self._split_among_open(idle, self.is_open) if idle else np.empty(0),
        )

    def _own(self, costs: Costs, amount: Floats) -> Floats:
        """How much of `amount` each span's thread ran up during it."""
        if not len(amount) or not len(self.thread):
            return np.zeros(len(self.thread))
        before = running_total(amount)
        first = np.searchsorted(costs.thread, self.thread)

        def until(time: Floats) -> Floats:
            index = latest_before(costs.thread, costs.start, self.thread, time)
            share = ratio(time - costs.start[index], costs.end[index] - costs.start[index])
            partial = before[:-1][index] + amount[index] * np.clip(share, 0, 1)
            return np.where(index >= 0, partial, before[first])

        return np.maximum(until(self.end) - until(self.start), 0)

    def _split_among_open(self, energy: Cumulative, chosen: Flags) -> Floats:
        """Threads with an open region split `energy` equally, however many each has open."""
        chosen = chosen & self.is_open
        if not chosen.any():
            return np.zeros(len(chosen))
        thread = np.tile(self.thread[chosen], 2)
        time = np.concatenate((self.start[chosen], self.end[chosen]))
        change = np.concatenate((self.density[chosen], -self.density[chosen]))
        order = np.lexsort((time, thread))
        change = np.diff(np.clip(np.cumsum(change[order]), 0, 1), prepend=0.0)
        time = time[order]
        order = np.argsort(time, kind="stable")
        time, threads_open = time[order], np.cumsum(change[order])
        each = running_total(energy.between(time) / np.maximum(threads_open[:-1], 1))
        during = np.interp(self.end, time, each) - np.interp(self.start, time, each)
        return np.where(chosen, during * self.density, 0.0)
