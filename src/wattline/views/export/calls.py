"""A flame chart: runs of costs that share a frame become one call."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Floats, Ints
from wattline.views.export.activity import Activity
from wattline.views.export.stacks import Stacks

# A thread that is off its CPU for no longer than this is taken to be still in the same call.
_LONGEST_BREAK_US = 10_000
_DURATION_STEPS_US = np.unique(np.round(1.1 ** np.arange(330)).astype(np.int64))


class Calls(NamedTuple):
    lane: Ints
    frame: Ints
    start_us: Ints
    duration_us: Ints
    inclusive_j: Floats
    self_j: Floats
    cpu_s: Floats


class FlameChart:
    def __init__(self, stacks: Stacks, work: Activity) -> None:
        self._stacks, self._work = stacks, work
        self._start, self._end = _without_overlap(work)
        self._follows: Flags = (np.diff(work.lane, prepend=-1) == 0) & (
            self._start - np.roll(self._end, 1) <= _LONGEST_BREAK_US
        )

    def levels(self, shortest_us: int = 0) -> Iterator[Calls]:
        """The calls at each depth, outermost first. Inner ones that are too short are left out."""
        work, tree = self._work, self._stacks.tree
        depth_of = self._stacks.depth[work.stack]
        costs = np.arange(len(work.stack))
        for depth, level in enumerate(tree.levels):
            if not len(costs):
                return
            level = np.sort(level)
            stack = level[np.searchsorted(level, work.stack[costs], "right") - 1]
            continues = self._follows[costs] & (np.diff(costs, prepend=-2) == 1)
            first = np.flatnonzero(~continues | (np.diff(stack, prepend=-1) != 0))
            lengths = np.diff(first, append=len(costs))
            start = self._start[costs[first]]
            duration = self._end[costs[first + lengths - 1]] - start
            joules, innermost = work.joules[costs], depth_of[costs] == depth
            amounts = (joules, joules * innermost, work.cpu_s[costs])
            columns = (work.lane[costs[first]], tree.frame[stack[first]], start, duration)
            kept = duration >= (shortest_us if depth else 0)
            yield Calls._make(
                column[kept]
                for column in (*columns, *(np.add.reduceat(one, first) for one in amounts))
            )
            costs = costs[~innermost & np.repeat(kept, lengths)]


def shortest_to_fit(charts: list[FlameChart], most_calls: int) -> int:
    """The duration, in microseconds, below which inner calls must go for the rest to fit."""
    counts = np.zeros(len(_DURATION_STEPS_US), np.int64)
    for chart in charts:
        for depth, calls in enumerate(chart.levels()):
            if depth:
                step = np.searchsorted(_DURATION_STEPS_US, calls.duration_us, "right") - 1
                counts += np.bincount(step, minlength=len(counts))
    too_many = int(np.count_nonzero(np.cumsum(counts[::-1]) > most_calls))
    return int(_DURATION_STEPS_US[min(too_many, len(counts) - 1)]) if too_many else 0


def _without_overlap(work: Activity) -> tuple[Ints, Ints]:
    """Whole microseconds, at least one for each cost: viewers misplace slices that do not nest."""
    start, end = (np.round(times * 1e6).astype(np.int64) for times in (work.start, work.end))
    count = np.arange(len(start))
    offset = work.lane * (end.max(initial=0) + len(end) + 2)  # keeps the lanes apart
    end = np.maximum.accumulate(np.maximum(end, start + 1) + offset - count) + count
    return np.maximum(start + offset, np.append(0, end)[:-1]) - offset, end - offset
