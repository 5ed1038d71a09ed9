"""Fits time and power against the count, to predict counts that were not tried.

Time is Amdahl's serial and parallel parts plus an overhead that grows with the count. Power is a
fixed part, a part for each node or thread, and a part that follows the rate of work. Few points
cannot tell one law of overhead from another, so all are fitted, and where they part the range
widens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Floats
from wattline.experiment.statistics import Estimate
from wattline.models.regression import non_negative

FEWEST_COUNTS = 3
# As natural logarithms: the doubt that remains when the points lie on the curve exactly.
_LEAST_DOUBT = 0.02
_DOUBT_PER_DOUBLING = 0.2  # of the distance beyond the tried counts
_DOUBT_IN_A_GAP = 0.1  # for each doubling to the nearest tried count
_MOST_LEFT_OUT = 24


class Point(NamedTuple):
    n: int
    duration_s: Estimate
    energy_j: Estimate


def predict_counts(
    counts: Floats, seconds: Floats, joules: Floats, wanted: Sequence[int]
) -> list[Point]:
    """`counts` rise. The ranges are meant to hold nine cases of ten."""
    at = np.array(wanted, np.float64)
    logs = np.log([seconds, joules])
    curves = _curves(counts, logs, at)
    middle = np.median(curves, axis=0)
    above = np.searchsorted(counts, at)
    beside = counts.take([above - 1, above], mode="clip")
    doublings = np.abs(np.log2(at / beside)).min(axis=0)
    is_beyond = (at < counts[0]) | (at > counts[-1])
    unforeseen = np.where(is_beyond, _DOUBT_PER_DOUBLING, _DOUBT_IN_A_GAP) * doublings
    misses = 2 * _usual_miss(counts, logs)[:, None] * np.maximum(doublings, 1)
    doubt = np.sqrt(_LEAST_DOUBT**2 + unforeseen**2 + misses**2)
    bounds = np.exp([middle, curves.min(axis=0) - doubt, curves.max(axis=0) + doubt])
    return [
        Point(count, *(Estimate(*figure) for figure in bounds[:, :, index].T.tolist()))
        for index, count in enumerate(wanted)
    ]


def _curves(counts: Floats, logs: Floats, at: Floats) -> Floats:
    """The logs of time and energy at other counts, under each law of overhead."""
    every = np.concatenate([counts, at]) / counts[0]
    known = len(counts)
    curves = []
    for overhead in (np.log(every), np.sqrt(every) - 1, every - 1):
        time = _fitted([np.ones(len(every)), 1 / every, overhead], logs[0])
        time = _through(every, time, logs[0])
        power = _fitted([np.ones(len(every)), every, np.exp(-time)], logs[1] - logs[0])
        curves.append([time[known:], _through(every, time + power, logs[1])[known:]])
    return np.array(curves)


def _fitted(terms: list[Floats], logs: Floats) -> Floats:
    """On relative error. The first of the terms' values belong to the known points."""
    design, values = np.transpose(terms), np.exp(logs)
    found = non_negative(design[: len(logs)] / values[:, None], np.ones(len(logs)))
    fitted: Floats = np.log(np.maximum(design @ found, 1e-3 * values.min()))
    return fitted


def _through(every: Floats, curve: Floats, logs: Floats) -> Floats:
    """Bent to pass through the known points, which show what no law does: a socket, a cache."""
    known = len(logs)
    return curve + np.interp(np.log(every), np.log(every[:known]), logs - curve[:known])


def _usual_miss(counts: Floats, logs: Floats) -> Floats:
    """How far the fit misses a point that it was not given, but for the first."""
    left_out = np.unique(np.linspace(1, len(counts) - 1, _MOST_LEFT_OUT).astype(int))
    misses = []
    for index in left_out:
        others = np.arange(len(counts)) != index
        curves = _curves(counts[others], logs[:, others], counts[[index]])
        misses.append(np.median(curves, axis=0)[:, 0] - logs[:, index])
    usual: Floats = np.sqrt(np.mean(np.square(misses), axis=0))
    return usual
