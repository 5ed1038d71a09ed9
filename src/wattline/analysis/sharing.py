"""Shares the CPU side's energy above idle between the program's segments and other processes."""

from typing import NamedTuple

import numpy as np

from wattline.analysis.segments import Segments
from wattline.analysis.slices import spread
from wattline.analysis.watts import Weights
from wattline.core.arrays import Flags, Floats, blockwise, ratio, running_total

# A little of each interval's claim reaches its neighbours, so that energy reported a moment late
# still finds the work that caused it.
_SPILL = 0.1
# Energy far beyond what the work in an interval could draw stays unattributed.
_MOST_TIMES_USUAL = 10.0
MOST_W_PER_CPU = 500.0


class Shares(NamedTuple):
    program: Floats  # of each interval's energy, as is the next
    others: Floats
    segment_j: Floats


def share_out(
    segments: Segments,
    weights: Weights,
    edges: Floats,
    joules: Floats,
    others_s: Floats,
    seen: Flags,
    *,
    spill: bool,
) -> Shares:
    """Every interval's joules are conserved: the weights only decide who gets them. Work in an
    interval that was not `seen` gets none."""
    weighted = segments.cpu_s * weights.segment
    program = spread(segments.start, segments.end, weighted, edges) * seen
    others = others_s * weights.others * seen

    def spilt(values: Floats) -> Floats:
        padded: Floats = np.concatenate(([0.0], values, [0.0]))
        return values + (_SPILL if spill else 0.0) * (padded[:-2] + padded[2:])

    claims = spilt(program + others)
    price = ratio(joules, claims)
    if claims.sum() > 0:
        usual = np.average(np.minimum(price, MOST_W_PER_CPU), weights=claims)
        price = np.minimum(price, min(_MOST_TIMES_USUAL * usual, MOST_W_PER_CPU))
    program = np.minimum(ratio(price * spilt(program), joules), 1.0)
    others = np.minimum(ratio(price * spilt(others), joules), 1.0 - program)
    weighted *= mean_over(segments.start, segments.end, edges, spilt(price) * seen)
    return Shares(program, others, weighted)


def idle_rates(
    edges: Floats, idle_j: Floats, cpu_s: Floats, born: Floats, died: Floats
) -> tuple[Floats, Floats]:
    """Each interval's idle joules per CPU-second; where no thread ran, per thread-second."""
    ran = cpu_s > 1e-9
    living_s = spread(born, died, died - born, edges)
    return ratio(idle_j * ran, cpu_s), ratio(idle_j * ~ran, living_s)


def mean_over(start: Floats, end: Floats, edges: Floats, levels: Floats) -> Floats:
    """The mean, from each start to its end, of a level that is constant between edges."""
    area = running_total(levels * np.diff(edges))

    def mean(start: Floats, end: Floats) -> Floats:
        first_step = np.clip(np.searchsorted(edges, start, "right") - 1, 0, len(levels) - 1)
        means = levels[first_step]
        crossing = np.flatnonzero((end > edges[first_step + 1]) & (end > start))
        start, end = start[crossing], end[crossing]
        rise = np.interp(end, edges, area) - np.interp(start, edges, area)
        means[crossing] = rise / (end - start)
        return means

    return blockwise(mean, start, end)
