"""A flame chart: runs of costs that share a frame become one call."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints, running_total, sums
from wattline.views.export.activity import Activity
from wattline.views.export.stacks import Stacks

# A thread that is off its CPU for no longer than this is taken to be still in the same call.
_LONGEST_BREAK_US = 10_000
_CUT_OFF_RATIO, _CUT_OFFS = 1.1, 460  # their powers reach beyond any duration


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
        continues = (np.diff(work.lane, prepend=-1) == 0) & (
            self._start - np.roll(self._end, 1) <= _LONGEST_BREAK_US
        )
        shared = stacks.shared_depth(np.roll(work.stack, 1), work.stack) * continues
        # Each depth looks at every cost, so these are kept narrow.
        self._shared = np.append(shared, 0).astype(np.int16)  # frames, with the cost before
        self._depth = stacks.depth[work.stack].astype(np.int16)

    def extents(self) -> Iterator[tuple[Ints, Ints, Ints]]:
        """At each depth, outermost first: each call's first cost, last cost and duration."""
        for depth in range(self._depth.max(initial=-1) + 1):
            inside, breaks = self._depth >= depth, self._shared <= depth
            first, last = np.flatnonzero(inside & breaks[:-1]), np.flatnonzero(inside & breaks[1:])
            yield first, last, self._end[last] - self._start[first]

    def levels(self, shortest_us: int = 0) -> Iterator[Calls]:
        """The calls at each depth, outermost first. Inner ones that are too short are left out."""
        work, tree = self._work, self._stacks.tree
        joules, cpu_s = running_total(work.joules), running_total(work.cpu_s)
        for depth, (first, last, duration) in enumerate(self.extents()):
            kept = np.flatnonzero(duration >= (shortest_us if depth else 0))
            if not len(kept):
                return
            innermost = np.flatnonzero(self._depth == depth)
            call = np.searchsorted(first, innermost, "right") - 1
            self_j = sums(call, work.joules[innermost], len(first))[kept]
            first, beyond, level = first[kept], last[kept] + 1, np.sort(tree.levels[depth])
            yield Calls(
                work.lane[first],
                tree.frame[level[np.searchsorted(level, work.stack[first], "right") - 1]],
                self._start[first],
                duration[kept],
                np.maximum(joules[beyond] - joules[first], self_j),
                self_j,
                cpu_s[beyond] - cpu_s[first],
            )


def shortest_to_fit(charts: list[FlameChart], most_calls: int) -> int:
    """The duration, in microseconds, below which inner calls must go for the rest to fit."""
    counts = np.zeros(_CUT_OFFS, np.int64)
    for chart in charts:
        for _, _, duration_us in islice(chart.extents(), 1, None):
            power = np.log(duration_us) / math.log(_CUT_OFF_RATIO)
            counts += np.bincount(power.astype(np.int64), minlength=_CUT_OFFS)
    too_many = int(np.count_nonzero(np.cumsum(counts[::-1]) > most_calls))
    return math.ceil(_CUT_OFF_RATIO**too_many) if too_many else 0


def _without_overlap(work: Activity) -> tuple[Ints, Ints]:
    """Whole microseconds, at least one for each cost: viewers misplace slices that do not nest."""
    start, end = (np.round(times * 1e6).astype(np.int64) for times in (work.start, work.end))
    count = np.arange(len(start))
    offset = work.lane * (end.max(initial=0) + len(end) + 2)  # keeps the lanes apart
    end = np.maximum.accumulate(np.maximum(end, start + 1) + offset - count) + count
    return np.maximum(start + offset, np.append(0, end)[:-1]) - offset, end - offset
