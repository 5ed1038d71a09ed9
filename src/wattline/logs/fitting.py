"""Fits offset and drift to a fraction of a reading, once the run has been roughly placed."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from wattline.analysis.energy import Series
from wattline.core.arrays import Floats, quantile

LIKELY_DRIFT, _MOST_DRIFT = 1e-4, 1e-3
LEAST_BINS, _MOST_FITTED, _MOST_MOVES = 6, 60_000, 6
PERFECT = 0.9999
DISTINCT, _CLEAR = 2.0, 4.0  # in log likelihood
_LEAST_TILT = 0.55  # in readings: less is within what one reading leaves open


class Activity(NamedTuple):
    """A running total of whatever power should follow, on the run's clock."""

    times: Floats
    total: Floats

    def rates(self, starts: Floats, ends: Floats) -> Floats:
        return (np.interp(ends, *self) - np.interp(starts, *self)) / (ends - starts)


def pearson(first: Floats, second: Floats) -> float:
    if len(first) < 3:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    spread = math.sqrt((first @ first) * (second @ second))
    return min(float(first @ second / spread), PERFECT) if spread else 0.0


def dependence(expected: Floats, power: Floats, *, of_errors: bool = True) -> float:
    """How many successive bins amount to one independent error, by Bartlett's formula."""
    expected, power = expected - expected.mean(), power - power.mean()
    residual = power - expected * (expected @ power) / (expected @ expected or 1.0) * of_errors
    size = 1 << (2 * len(power)).bit_length()
    first, second = (np.fft.irfft(abs(np.fft.rfft(one, size)) ** 2) for one in (expected, residual))
    return float(first @ second / (first[0] * second[0])) if first[0] * second[0] > 0 else 1.0


def lead(scores: Floats, peak: int, dip: float = DISTINCT / 4) -> float:
    """Over the best score on either side that a real dip separates from the peak."""
    rivals = (
        side[side - np.minimum.accumulate(side) > dip].max(initial=0.0)
        for side in (scores[peak:], scores[peak::-1])
    )
    return max(float(scores[peak] - max(rivals)), 0.0)


def by_ends(
    power: Series,
    resolution_s: float,
    activity: Activity,
    offset_s: float,
    drift: float | None,
    cycle_s: float,
) -> tuple[float, float]:
    """The nearby offset at which the run's start and end fit best, and the evidence for it."""
    rate, step_s = 1 + (drift or 0.0), max(resolution_s, cycle_s / 100)
    around = np.arange(-4 * cycle_s, 4 * cycle_s, step_s)
    reach = int(5 * cycle_s / step_s) + 2
    shifts = np.arange(-reach, reach + 1) * step_s / 2
    for _ in range(_MOST_MOVES):
        starts = np.concatenate([offset_s + end * rate + around for end in activity.times[[1, -2]]])
        edges = np.column_stack((starts, starts + step_s)).ravel()
        joules, seen_s = (amounts[::2] for amounts in power.steps(edges))
        starts, joules = starts[seen_s > 0.99 * step_s], joules[seen_s > 0.99 * step_s]
        fits = [
            pearson(activity.rates(moved, moved + step_s), joules)
            for moved in ((starts - offset_s - shift_s) / rate for shift_s in shifts)
        ]
        # Neighbouring steps share a reading, so they count as half each.
        score = -len(joules) / 4 * np.log1p(-(np.maximum(fits, 0) ** 2))
        best, here = int(np.argmax(score)), reach - 2 + int(np.argmax(score[reach - 2 : reach + 3]))
        if score[best] < score[here] + _CLEAR:
            return offset_s, lead(score, here)
        offset_s += float(shifts[best])
    return offset_s, 0.0


def refined(
    power: Series, resolution_s: float, activity: Activity, offset_s: float, step_s: float
) -> tuple[float, float | None]:
    """Moves the run's two ends in ever smaller steps, over ever finer readings."""
    first, last = activity.times[[0, -1]]
    inside = power.times[(power.times >= first + offset_s) & (power.times <= last + offset_s)]
    if len(inside) < LEAST_BINS:
        return offset_s, None
    middle_s, half_s = (inside[-1] + inside[0]) / 2, (inside[-1] - inside[0]) / 2

    def readings(width_s: float) -> tuple[Floats, Floats, Floats]:
        edges = inside[:: max(round(width_s / quantile(np.diff(inside), 0.5)), 1)]
        joules, seen_s = power.steps(edges)
        seen = np.flatnonzero(seen_s > 0.99 * np.diff(edges))
        if len(seen) > _MOST_FITTED:  # a steady run tells its place only where it changes
            reach = 4 * max(width_s, resolution_s) + LIKELY_DRIFT * 2 * half_s
            at = edges[seen] - offset_s
            change = abs(activity.rates(at - reach, at) - activity.rates(at, at + reach))
            telling = seen[change > change.max() / 10]
            seen = np.union1d(
                *(one[:: 2 * len(one) // _MOST_FITTED + 1] for one in (seen, telling))
            )
        return edges[seen], edges[seen + 1], joules[seen] / seen_s[seen]

    def expected(starts: Floats, ends: Floats, shift_s: float, tilt_s: float) -> Floats:
        times = (t - offset_s - shift_s - tilt_s * (t - middle_s) / half_s for t in (starts, ends))
        return activity.rates(*times)

    def search(tilts: tuple[int, ...]) -> tuple[float, tuple[float, float]]:
        best, move_s = (0.0, (0.0, 0.0)), step_s
        while move_s > resolution_s / 20:
            starts, ends, watts = readings(move_s)
            tried: dict[tuple[float, float], float] = {}
            while len(tried) < 60:
                shift_s, tilt_s = best[1]
                for place in product(
                    [shift_s + way * move_s for way in (0, -1, 1)],
                    [tilt_s + way * move_s for way in tilts],
                ):
                    if place not in tried and abs(place[1]) <= _MOST_DRIFT * half_s:
                        tried[place] = pearson(expected(starts, ends, *place), watts)
                place = max(tried, key=tried.__getitem__)
                has_moved, best = place != best[1], (tried[place], place)
                if not has_moved:
                    break
            move_s /= 2
        return best

    (steady, (shift_s, _)), (drifting, place) = search((0,)), search((0, -1, 1))
    starts, ends, watts = readings(0.0)
    if drifting > max(steady, 0) and abs(place[1]) > _LEAST_TILT * resolution_s:
        independent = len(watts) / max(dependence(expected(starts, ends, *place), watts), 1.0)
        if independent / 2 * math.log((1 - max(steady, 0) ** 2) / (1 - drifting**2)) > _CLEAR:
            rate = 1 - place[1] / half_s  # run seconds in a log second
            return middle_s - (middle_s - offset_s - place[0]) / rate, 1 / rate - 1
    return offset_s + shift_s, None
