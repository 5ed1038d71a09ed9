"""What a node's threads did: the stacks that they ran, and the regions that they had open."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wattline.analysis.sharing import idle_rates, mean_over
from wattline.analysis.slices import Cumulative
from wattline.core.arrays import Floats, Ints, ratio, running_total
from wattline.core.results import NodeProfile
from wattline.views.report.curves import Clock, cause_j
from wattline.views.report.stretches import Stretches
from wattline.views.trees import on_gpu

_NEVER_OPEN = -1


def _numbered(counts: Mapping[str, Floats], names: Sequence[str]) -> dict[str, Floats]:
    return {f"counter{index}": counts[name] for index, name in enumerate(names) if name in counts}


class Work:
    def __init__(self, node: NodeProfile, clock: Clock, most_stretches: int) -> None:
        self._node, self._clock, self._most = node, clock, most_stretches
        idle = cause_j(node, "idle")
        self._idle_j = np.zeros(len(node.edges) - 1) if idle is None else np.diff(idle)
        cpu_s = self._between_edges(node.costs.start, node.costs.end, node.costs.cpu_s)
        self._running_w, self._asleep_w = idle_rates(
            node.edges, self._idle_j, cpu_s, *node.thread_lifetimes
        )
        self._depth = self._nesting()

    def costs(self, stack_of: Ints, counters: list[str]) -> dict[str, Any]:
        """Labelled by stack. Thread N has track 2N, and 2N + 1 for its work on a GPU."""
        node, costs = self._node, self._node.costs
        track = 2 * costs.thread + on_gpu(node)
        amounts = {
            "joules": costs.joules,
            "cpu_s": costs.cpu_s,
            "idle_j": costs.cpu_s * mean_over(costs.start, costs.end, node.edges, self._running_w),
        }
        amounts |= _numbered(node.counters, counters)
        stretches = Stretches(track, stack_of[costs.stack], costs.start, costs.end, amounts)
        packed = stretches.packed(self._clock, self._most, 2 * len(node.threads))
        packed["amounts"]["idle_j"]["by_label"] = None  # code bears no idle
        return packed

    def spans(self, number: Mapping[str, int], counters: Sequence[str]) -> dict[str, Any]:
        """Labelled by each region's `number`, with a track for each thread and depth of nesting."""
        spans = self._node.regions
        depths = int(self._depth.max(initial=0)) + 2
        lanes, track = np.unique(spans.thread * depths + self._depth + 1, return_inverse=True)
        label = np.array([number[name] for name in spans.names], np.int64)[spans.region]
        columns = ("calls", "duration_s", "cpu_s", "active_j", "idle_j")
        amounts = {column: getattr(spans, column) for column in columns}
        amounts |= _numbered(spans.counters, counters)
        stretches = Stretches(track, label, spans.start, spans.end, amounts)
        packed = stretches.packed(self._clock, self._most // 10, len(lanes))
        return packed | {"thread": lanes // depths, "depth": lanes % depths - 1}

    def idle_shares(self) -> dict[str, Floats]:
        """Running totals of the idle energy that one thread bears: while all threads sleep, and
        while it has a region open. They tell which part of its idle falls in a range."""
        seconds = np.diff(self._node.edges)
        shares = {"asleep": self._asleep_w * seconds}
        spans, outer = self._node.regions, self._depth == 0
        if outer.any():
            open_s = self._between_edges(
                *(c[outer] for c in (spans.start, spans.end, spans.duration_s))
            )
            shares["open"] = self._idle_j / np.maximum(ratio(open_s, seconds), 1)
        return {name: running_total(steps) for name, steps in shares.items()}

    def _between_edges(self, start: Floats, end: Floats, amount: Floats) -> Floats:
        return Cumulative(start, end, amount).between(self._node.edges)

    def _nesting(self) -> Ints:
        """For each span, how many others its thread had open when it began."""
        spans = self._node.regions
        depth = np.full(len(spans.start), _NEVER_OPEN)
        opened = np.flatnonzero((spans.duration_s > 0) & (spans.end > spans.start))
        thread, start, end = spans.thread[opened], spans.start[opened], spans.end[opened]
        order = np.lexsort((-end, start, thread))
        # Complex numbers sort by thread, then time.
        closed = np.searchsorted(np.sort(thread + 1j * end), (thread + 1j * start)[order], "right")
        depth[opened[order]] = np.arange(len(order)) - closed
        return depth
