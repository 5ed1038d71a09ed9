"""What a node's threads did: the stacks that they ran, and the regions that they had open."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wattline.analysis.sharing import idle_rates, mean_over
from wattline.analysis.slices import spread
from wattline.core.arrays import Floats, Ints, quantile, ratio, running_total
from wattline.core.results import NodeProfile
from wattline.views.report.curves import Clock, cause_j
from wattline.views.report.stretches import Stretches
from wattline.views.trees import on_gpu

_NEVER_OPEN = -1
_LONG_READINGS = 4
_LEAST_BUSY_CPUS = 0.05  # or a moment's work would seem to draw megawatts


def _numbered(counts: Mapping[str, Floats], names: Sequence[str]) -> dict[str, Floats]:
    return {f"counter{index}": counts[name] for index, name in enumerate(names) if name in counts}


class Work:
    def __init__(self, node: NodeProfile, clock: Clock, most_stretches: int) -> None:
        self._node, self._clock, self._most = node, clock, most_stretches
        idle = cause_j(node, "idle")
        self._idle_j = np.zeros(len(node.edges) - 1) if idle is None else np.diff(idle)
        self._cpu_s = spread(node.costs.start, node.costs.end, node.costs.cpu_s, node.edges)
        self._running_w, self._asleep_w = idle_rates(
            node.edges, self._idle_j, self._cpu_s, *node.thread_lifetimes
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
        amounts |= self._unseen(costs.start, costs.end, costs.cpu_s)
        stretches = Stretches(track, stack_of[costs.stack], costs.start, costs.end, amounts)
        packed = stretches.packed(self._clock, self._most, 2 * len(node.threads))
        packed["amounts"]["idle_j"]["by_label"] = None  # code bears no idle
        if node.is_thinned and len(track):  # some were joined before they came here
            packed["window_s"] = max(packed["window_s"], quantile(costs.end - costs.start, 0.5))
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
        amounts |= self._unseen(spans.start, spans.end, spans.duration_s)
        stretches = Stretches(track, label, spans.start, spans.end, amounts)
        packed = stretches.packed(self._clock, self._most // 10, len(lanes))
        return packed | {"thread": lanes // depths, "depth": lanes % depths - 1}

    def curves(self) -> dict[str, Floats]:
        """Running totals at the node's edges, which tell what part of an amount is in a range."""
        steps = self._idle_shares() | self._weights()
        return {name: running_total(each) for name, each in steps.items()}

    def _idle_shares(self) -> dict[str, Floats]:
        """The idle that a thread bears while all threads sleep, and while it has a region open."""
        edges, spans, outer = self._node.edges, self._node.regions, self._depth == 0
        shares = {"asleep": self._asleep_w * np.diff(edges)}
        if outer.any():
            open_s = spread(spans.start[outer], spans.end[outer], spans.duration_s[outer], edges)
            shares["open"] = self._idle_j / np.maximum(ratio(open_s, np.diff(edges)), 1)
        return shares

    def _weights(self) -> dict[str, Floats]:
        """What one busy CPU adds to each amount. Without stacks, a stretch may span many readings,
        and its power is not steady."""
        node, costs, seconds = self._node, self._node.costs, np.diff(self._node.edges)
        active, gpu = cause_j(node, "active"), on_gpu(node)
        is_long = costs.end - costs.start > _LONG_READINGS * seconds.mean()
        if active is None or not is_long.any():
            return {}
        gpu_j = spread(costs.start[gpu], costs.end[gpu], costs.joules[gpu], node.edges)
        cpus = np.maximum(ratio(self._cpu_s, seconds), _LEAST_BUSY_CPUS)
        weights = {
            "joules": np.maximum(np.diff(active) - gpu_j, 0) / cpus,
            "idle_j": self._idle_j / cpus,
            **self._unseen(node.edges[:-1], node.edges[1:], seconds),
        }
        return {f"weight_of_{name}": steps for name, steps in weights.items()}

    def _unseen(self, start: Floats, end: Floats, seconds: Floats) -> dict[str, Floats]:
        """The time in a sensor's gaps, where energy is unknown and not zero."""
        node = self._node
        return {"unseen_s": seconds * node.unseen(start, end)} if len(node.gaps) else {}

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
