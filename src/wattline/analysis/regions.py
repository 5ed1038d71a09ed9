"""What each marked region cost: its own thread's work, and a share of idle."""

from collections.abc import Callable, Mapping

import numpy as np

from wattline.analysis.marks import spans_of
from wattline.analysis.slices import Cumulative
from wattline.analysis.stacks import GPU_STACK
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import (
    Floats,
    Ints,
    distinct,
    grouped,
    latest_before,
    ratio,
    running_total,
)
from wattline.core.caveat import Caveat, listed
from wattline.core.recording import NodeRecording
from wattline.core.results import Costs, RegionCosts
from wattline.core.units import NS_PER_S
from wattline.regions.protocol import FAMILY, OPEN, WORKING

_TELLING_SPAN_S = 0.001


class Spans:
    def __init__(self, node: NodeRecording, tasks: Tasks, caveats: list[Caveat]) -> None:
        rows, self.names = spans_of(node, caveats)
        start, end = node.seconds(rows["start"]), node.seconds(rows["end"])
        rows = rows[inside := (end >= 0) & (start <= node.duration_s)]
        start, end = start[inside], end[inside]
        self._tasks = tasks
        self.region = rows["region"].astype(np.int64)
        self.thread = tasks.thread_at(rows["tid"], start)
        strangers = distinct(self.region[tasks.is_unknown(self.thread)])
        self._unfollowed = frozenset(self.names[one] for one in strangers)
        if self._unfollowed:
            message = (
                f"Marked by threads that were not seen, as in a container of the program's own, so "
                f"their work is missing from these rows: {listed(sorted(self._unfollowed))}."
            )
            caveats.append(Caveat("region_thread_unseen", message))
        self.calls = rows["calls"].astype(np.float64)
        # A region that was never closed ends with its thread.
        self.start = np.maximum(start, 0)
        self.end = np.clip(tasks.lifetimes(node.duration_s)[1][self.thread], self.start, end)
        self.end = np.maximum(self.end, self.start)
        # Less than 1 where many short calls were folded into one span.
        self.density = np.minimum(ratio(rows["open_ns"] / NS_PER_S, end - start), 1.0)
        self._open_s = self.density * (self.end - self.start)
        self.is_open = rows["kind"] & OPEN > 0
        self.is_working = rows["kind"] & WORKING > 0
        self.is_family = rows["kind"] & FAMILY > 0

    def boundaries(self) -> tuple[Ints, Floats, Ints]:
        """Where longer spans begin and end: thread, time, and a number for the mark."""
        telling = self.is_working & (self.end - self.start > _TELLING_SPAN_S)
        thread = np.tile(self.thread[telling], 2)
        time = np.concatenate((self.end[telling], self.start[telling]))
        place = np.concatenate((2 * self.region[telling] + 1, 2 * self.region[telling]))
        order = np.lexsort((time, thread))
        return thread[order], time[order], place[order]

    def costs(self, costs: Costs, edges: Floats, idle_j: Floats) -> RegionCosts:
        """`idle_j` is the job's idle energy between `edges`."""
        cpu_s, active_j = self._parts(costs, [costs.cpu_s, costs.joules])
        opened, shared_idle_j = np.flatnonzero(self.is_open), np.zeros(len(self.thread))
        if len(opened):
            idle = running_total(idle_j)
            shared_idle_j[opened] = self._split(lambda at: np.interp(at, edges, idle), opened)
        place = (self.region, self.thread, self.start, self.end)
        amounts = (self.calls, self._open_s * self.is_open, cpu_s, active_j, shared_idle_j)
        return RegionCosts(self.names, *place, *amounts, unfollowed=self._unfollowed)

    def during(self, costs: Costs, amounts: Mapping[str, Floats]) -> dict[str, Floats]:
        """Each span's part of further amounts of the costs, shared as their energy is."""
        return dict(zip(amounts, self._parts(costs, list(amounts.values())), strict=True))

    def _parts(self, costs: Costs, amounts: list[Floats]) -> Floats:
        """For each amount, a row of each span's part. Costs on a GPU must follow all others."""
        parts = np.zeros((len(amounts), len(self.thread)))
        if not parts.size:
            return parts
        on_gpu = np.flatnonzero(costs.stack == GPU_STACK)
        if on_cpu := len(costs.stack) - len(on_gpu):
            own = self._own(Costs._make(column[:on_cpu] for column in costs))
            # Folded calls are too short to have slept in, so they are all CPU time, if any.
            folded = np.minimum(ratio(self._open_s, own(costs.cpu_s)), 1.0)
            share = np.where(self.density < 0.999, folded, 1.0) * self.is_working
            for part, amount in zip(parts, amounts, strict=True):
                part += own(amount) * share

        def totals(chosen: Ints) -> list[Cumulative]:
            start, end = costs.start[chosen], costs.end[chosen]
            return [Cumulative(start, end, amount[chosen]) for amount in amounts]

        process_of = self._tasks.process_of
        if len(on_gpu):
            opened = np.flatnonzero(self.is_open)
            spans_of = grouped(process_of(self.thread[opened]))
            costs_of = grouped(process_of(costs.thread[on_gpu]))
            for process in spans_of.keys() & costs_of.keys():
                spans = opened[spans_of[process]]
                for part, total in zip(parts, totals(on_gpu[costs_of[process]]), strict=True):
                    part[spans] += self._split(total.at, spans)
        if len(whole := np.flatnonzero(self.is_family)):
            costs_of, none = grouped(process_of(costs.thread)), np.zeros(0, np.int64)
            for process, mine in grouped(process_of(self.thread[whole])).items():
                spans = whole[mine]
                members = [costs_of.get(one, none) for one in self._tasks.family(process)]
                start, end = self.start[spans], self.end[spans]
                share = self.density[spans] * self.is_working[spans]
                for part, total in zip(parts, totals(np.concatenate(members)), strict=True):
                    part[spans] = (total.at(end) - total.at(start)) * share
        return parts

    def _own(self, costs: Costs) -> Callable[[Floats], Floats]:
        """Gives, for an amount of the costs, how much each span's thread ran up during it."""
        first = np.searchsorted(costs.thread, self.thread)

        def place(time: Floats) -> tuple[Ints, Floats]:
            """A cost, and how far into it."""
            index = latest_before(costs.thread, costs.start, self.thread, time)
            share = ratio(time - costs.start[index], costs.end[index] - costs.start[index])
            return np.where(index >= 0, index, first), np.clip(share, 0, 1) * (index >= 0)

        places = place(self.start), place(self.end)

        def during(amount: Floats) -> Floats:
            before = running_total(amount)
            began, ended = (before[at] + amount.take(at, mode="clip") * into for at, into in places)
            return np.maximum(ended - began, 0)

        return during

    def _split(self, total_at: Callable[[Floats], Floats], spans: Ints) -> Floats:
        """Threads with an open region split a running total equally, however many each has open."""
        start, end, density = self.start[spans], self.end[spans], self.density[spans]
        time = np.concatenate((start, end))
        order = np.lexsort((time, np.tile(self.thread[spans], 2)))
        change = np.concatenate((density, -density))[order]
        change = np.diff(np.clip(np.cumsum(change), 0, 1), prepend=0.0)
        time = time[order]
        order = np.argsort(time, kind="stable")
        time, threads_open = time[order], np.cumsum(change[order])
        each = running_total(np.diff(total_at(time)) / np.maximum(threads_open[:-1], 1))
        return (np.interp(end, time, each) - np.interp(start, time, each)) * density
