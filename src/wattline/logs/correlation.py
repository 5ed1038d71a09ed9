"""Finds where in a log a run lies, by correlating the log's power with the run's activity.

A match is judged by likelihood: how much more of the power it explains than its best rival does,
counted in readings whose errors are independent.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from wattline.analysis.energy import Series
from wattline.core.arrays import Floats, quantile

_LIKELY_DRIFT, _MOST_DRIFT = 1e-4, 1e-3
_MOST_BINS, _MOST_FITTED = 2**20, 100_000
_LEAST_BINS = 6
_LEAST_OVERLAP = 0.5
_PERFECT = 0.9999
_DISTINCT, _CLEAR_DRIFT = 2.0, 4.0  # in log likelihood


class Activity(NamedTuple):
    """A running total of whatever power should follow, on the run's clock."""

    times: Floats
    total: Floats

    def rates(self, starts: Floats, ends: Floats) -> Floats:
        return (np.interp(ends, *self) - np.interp(starts, *self)) / (ends - starts)


class Match(NamedTuple):
    offset_s: float  # the log's time when the run began
    drift: float | None  # how much faster the log's clock runs; None if too little to tell
    correlation: float
    evidence: float  # the log of how much likelier it is than any other place
    strength: float  # the same, against there being no match at all
    uncertainty_s: float

    @property
    def confidence(self) -> float:
        return 1 - math.exp(-self.evidence)


def best_match(power: Series, resolution_s: float, activity: Activity) -> Match | None:
    """None if the log or the activity is flat, or if they are too short."""
    run_s, log_s = np.ptp(activity.times), np.ptp(power.times)
    shorter_s = min(run_s, log_s)
    # Bins finer than the drift over the run would only blur the peak.
    step_s = max(resolution_s / 2, shorter_s * _LIKELY_DRIFT, (run_s + log_s) / _MOST_BINS)
    width_s = max(step_s, resolution_s)
    if shorter_s < _LEAST_BINS * width_s:
        return None
    middles = np.arange(activity.times[0] + width_s / 2, activity.times[-1] - width_s / 2, step_s)
    expected = activity.rates(middles - width_s / 2, middles + width_s / 2)
    edges = np.arange(power.times[0], power.times[-1], step_s)
    joules, seen_s = power.steps(edges)
    seen = seen_s > 0.99 * step_s
    if not seen.any() or np.ptp(expected) <= 1e-6 * abs(expected).max():
        return None
    correlation, overlap = _correlations(joules, seen.astype(np.float64), expected)
    score = -overlap / 2 * np.log1p(-(correlation**2))
    peak = int(np.argmax(score))
    if score[peak] <= 0:
        return None

    shift = peak - (len(expected) - 1)
    both = np.arange(max(-shift, 0), min(len(expected), len(joules) - shift))
    both = both[seen[both + shift]]
    score /= max(_dependence(expected[both], joules[both + shift]), width_s / step_s)
    offset_s = edges[0] + (shift + 0.5) * step_s - middles[0]
    offset_s, drift = _refined(power, resolution_s, activity, offset_s, width_s)
    near = np.flatnonzero(score > score[peak] - _DISTINCT)
    return Match(
        offset_s,
        drift,
        float(correlation[peak]),
        float(score[peak] - max(_rival(score[peak:]), _rival(score[peak::-1]))),
        float(score[peak]),
        max(float(np.ptp(near)) * step_s / 2, resolution_s / 2),
    )


def correlation_at(power: Series, step_s: float, activity: Activity, offset_s: float) -> float:
    """Over fewer and longer bins, so that a clock that is a little off still agrees."""
    step_s = max(step_s, np.ptp(activity.times) / 200)
    edges = np.arange(activity.times[0], activity.times[-1], step_s)
    joules, seen_s = power.steps(edges + offset_s)
    seen = seen_s > 0.99 * step_s
    return _pearson(activity.rates(edges[:-1], edges[1:])[seen], joules[seen])


def _correlations(power: Floats, seen: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """Pearson's r, and how many bins it rests on, for every shift of `expected` along `power`."""
    count = len(power) + len(expected) - 1
    size = 1 << count.bit_length()
    power = _standardised(power, seen)
    expected = _standardised(expected, np.ones(len(expected)))
    of_log = [np.fft.rfft(values, size) for values in (seen, power, power**2)]
    of_run = [np.fft.rfft(expected[::-1] ** exponent, size) for exponent in range(3)]

    def summed(log_exponent: int, run_exponent: int) -> Floats:
        return np.fft.irfft(of_log[log_exponent] * of_run[run_exponent], size)[:count]

    overlap = np.maximum(np.round(summed(0, 0)), 1)
    log_sum, run_sum = summed(1, 0), summed(0, 1)
    log_spread, run_spread = (
        summed(2, 0) - log_sum**2 / overlap,
        summed(0, 2) - run_sum**2 / overlap,
    )
    is_fit = overlap >= _LEAST_OVERLAP * min(seen.sum(), len(expected))
    is_fit &= np.minimum(log_spread, run_spread) > 1e-6 * overlap
    spread = np.sqrt(np.where(is_fit, log_spread * run_spread, np.inf))
    return np.clip((summed(1, 1) - log_sum * run_sum / overlap) / spread, 0, _PERFECT), overlap


def _standardised(values: Floats, weights: Floats) -> Floats:
    mean = np.average(values, weights=weights)
    centred = (values - mean) * weights
    deviation = math.sqrt(centred @ centred / weights.sum())
    return np.asarray(centred / deviation if deviation > 1e-7 * abs(mean) else 0 * centred)


def _pearson(first: Floats, second: Floats) -> float:
    if len(first) < 3:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    spread = math.sqrt((first @ first) * (second @ second))
    return min(float(first @ second / spread), _PERFECT) if spread else 0.0


def _dependence(expected: Floats, power: Floats) -> float:
    """How many successive bins amount to one independent error, by Bartlett's formula."""
    expected, power = expected - expected.mean(), power - power.mean()
    residual = power - expected * (expected @ power) / (expected @ expected)
    size = 1 << (2 * len(power)).bit_length()
    first, second = (np.fft.irfft(abs(np.fft.rfft(one, size)) ** 2) for one in (expected, residual))
    return float(first @ second / (first[0] * second[0])) if second[0] > 0 else 1.0


def _rival(scores: Floats) -> float:
    """The best score, going away from the peak, that a real dip separates from it."""
    apart = scores - np.minimum.accumulate(scores) > _DISTINCT / 4
    return float(scores[apart].max(initial=0.0))


def _refined(
    power: Series, resolution_s: float, activity: Activity, offset_s: float, step_s: float
) -> tuple[float, float | None]:
    """Moves the run's two ends in ever smaller steps, over ever finer readings."""
    first, last = activity.times[[0, -1]]
    inside = power.times[(power.times >= first + offset_s) & (power.times <= last + offset_s)]
    if len(inside) < _LEAST_BINS:
        return offset_s, None
    middle_s, half_s = (inside[-1] + inside[0]) / 2, (inside[-1] - inside[0]) / 2

    def readings(width_s: float) -> tuple[Floats, Floats, Floats]:
        edges = inside[:: max(round(width_s / quantile(np.diff(inside), 0.5)), 1)]
        joules, seen_s = power.steps(edges)
        seen = np.flatnonzero(seen_s > 0.99 * np.diff(edges))
        seen = seen[:: len(seen) // _MOST_FITTED + 1]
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
                        tried[place] = _pearson(expected(starts, ends, *place), watts)
                place = max(tried, key=tried.__getitem__)
                has_moved, best = place != best[1], (tried[place], place)
                if not has_moved:
                    break
            move_s /= 2
        return best

    (steady, (shift_s, _)), (drifting, place) = search((0,)), search((0, -1, 1))
    starts, ends, watts = readings(0.0)
    if drifting > max(steady, 0):
        independent = len(watts) / max(_dependence(expected(starts, ends, *place), watts), 1.0)
        if independent / 2 * math.log((1 - max(steady, 0) ** 2) / (1 - drifting**2)) > _CLEAR_DRIFT:
            rate = 1 - place[1] / half_s  # run seconds in a log second
            return middle_s - (middle_s - offset_s - place[0]) / rate, 1 / rate - 1
    return offset_s + shift_s, None
