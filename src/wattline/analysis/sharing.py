"""Shares the CPU side's energy above idle between the program's segments and other processes."""

from typing import NamedTuple

import numpy as np

from wattline.analysis.segments import Segments
from wattline.analysis.slices import Cumulative
from wattline.analysis.watts import Weights
from wattline.core.arrays import Floats, ratio, running_total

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
    *,
    spill: bool,
) -> Shares:
    """Every interval's joules are conserved: the weights only decide who gets them."""
    weighted = segments.cpu_s * weights.segment
    program = Cumulative(segments.start, segments.end, weighted).between(edges)
    others = others_s * weights.others

    def spread(values: Floats) -> Floats:
        padded: Floats = np.concatenate(([0.0], values, [0.0]))
        return values + (_SPILL if spill else 0.0) * (padded[:-2] + padded[2:])

    claims = spread(program + others)
    price = ratio(joules, claims)
    if claims.sum() > 0:
        usual = np.average(np.minimum(price, MOST_W_PER_CPU), weights=claims)
        price = np.minimum(price, min(_MOST_TIMES_USUAL * usual, MOST_W_PER_CPU))
    program_share = np.minimum(ratio(price * spread(program), joules), 1.0)
    others_share = np.minimum(ratio(price * spread(others), joules), 1.0 - program_share)
    segment_j = weighted * mean_over(segments.start, segments.end, edges, spread(price))
    return Shares(program_share, others_share, segment_j)


def idle_rates(
    edges: Floats, idle_j: Floats, cpu_s: Floats, born: Floats, died: Floats
) -> tuple[Floats, Floats]:
    """Each interval's idle joules per CPU-second; where no thread ran, per thread-second."""
    ran = cpu_s > 1e-9
    living_s = Cumulative(born, died, died - born).between(edges)
    return ratio(idle_j * ran, cpu_s), ratio(idle_j * ~ran, living_s)


def mean_over(start: Floats, end: Floats, edges: Floats, levels: Floats) -> Floats:
    """The mean, from each start to its end, of a level that is constant between edges."""
    last = len(levels) - 1
    first_step = np.clip(np.searchsorted(edges, start, "right") - 1, 0, last)
    mean = levels[first_step]
    crossing = np.flatnonzero((end > edges[first_step + 1]) & (end > start))
    area = running_total(levels * np.diff(edges))
    start, end = start[crossing], end[crossing]
    mean[crossing] = (np.interp(end, edges, area) - np.interp(start, edges, area)) / (end - start)
    return mean
