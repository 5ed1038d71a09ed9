"""Finds where in a log a run lies, by correlating the log's power with the run's activity.

A match is judged by likelihood: how much more of the power it explains than its best rival does,
counted in readings whose errors are independent.
"""

import math
from typing import NamedTuple

import numpy as np

from wattline.analysis.energy import Series
from wattline.core.arrays import Floats
from wattline.logs.fitting import (
    DISTINCT,
    LEAST_BINS,
    LIKELY_DRIFT,
    PERFECT,
    Activity,
    by_ends,
    dependence,
    lead,
    pearson,
    refined,
)

_MOST_BINS = 2**20
_LEAST_OVERLAP, _WHOLE_OVERLAP = 0.5, 0.85
_LEAST_SWINGS, _LEAST_AGAINST_CHANCE = 8, 8.0
_DISTINCT_CORRELATION = 0.1
_ALIKE, _TIED = 0.7, 0.97  # of the best correlation


class Match(NamedTuple):
    offset_s: float  # the log's time when the run began
    drift: float | None  # how much faster the log's clock runs; None if too little to tell
    correlation: float
    evidence: float  # the log of how much likelier it is than any other place
    strength: float  # the same, against there being no match at all
    uncertainty_s: float
    cycle_s: float | None  # the distance to the nearest place that fits nearly as well
    is_simple: bool  # so few ups and downs that an unrelated log could have similar ones
    is_whole: bool  # the log holds nearly all of the run, with a rise and a fall
    rival_correlation: float

    @property
    def confidence(self) -> float:
        return 1 - math.exp(-self.evidence)


def best_match(power: Series, resolution_s: float, activity: Activity) -> Match | None:
    """None if the log or the activity is flat, or if they are too short."""
    run_s, log_s = np.ptp(activity.times), np.ptp(power.times)
    shorter_s = min(run_s, log_s)
    # Bins finer than the drift over the run would only blur the peak.
    step_s = max(resolution_s / 2, shorter_s * LIKELY_DRIFT, (run_s + log_s) / _MOST_BINS)
    width_s = max(step_s, resolution_s)
    if shorter_s < LEAST_BINS * width_s:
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
    swings = np.count_nonzero(np.diff(expected[both] > expected[both].mean()))
    matched = expected[both], joules[both + shift]
    by_chance = score[peak] / max(dependence(*matched, of_errors=False), width_s / step_s)
    score /= max(dependence(*matched), width_s / step_s)
    offset_s = edges[0] + (shift + 0.5) * step_s - middles[0]
    offset_s, drift = refined(power, resolution_s, activity, offset_s, width_s)
    evidence, cycle_s = lead(score, peak), _cycle_s(correlation, peak, step_s)
    rival = float(correlation[peak]) - lead(correlation, peak, _DISTINCT_CORRELATION)
    if cycle_s and rival > _TIED * correlation[peak]:
        offset_s, at_ends = by_ends(power, resolution_s, activity, offset_s, drift, cycle_s)
        evidence = min(evidence, at_ends)
    elif step_s > 2 * resolution_s:  # the bins may have hidden a cycle
        offset_s, _ = by_ends(power, resolution_s, activity, offset_s, drift, step_s)
    is_whole = bool(swings > 1) and len(both) > _WHOLE_OVERLAP * len(expected)
    near = np.flatnonzero(score > score[peak] - DISTINCT)
    return Match(
        offset_s=offset_s,
        drift=drift,
        correlation=float(correlation[peak]),
        evidence=evidence,
        strength=float(score[peak]),
        uncertainty_s=max(float(np.ptp(near)) * step_s, resolution_s) / 2,
        cycle_s=cycle_s,
        is_simple=bool(swings < (_LEAST_SWINGS if by_chance < _LEAST_AGAINST_CHANCE else 2)),
        is_whole=is_whole,
        rival_correlation=rival,
    )


def envelope_match(
    power: Series, resolution_s: float, activity: Activity, tied: Match
) -> Match | None:
    """Work that repeats fits equally well a cycle later, but averaged over whole cycles it is
    steady, and only its two ends are left to match."""
    if not tied.cycle_s or tied.correlation < _ALIKE:
        return None
    times = np.arange(power.times[0], power.times[-1], tied.cycle_s)
    cycles = Series(times, *(np.interp(times, power.times, one) for one in power[1:]))
    match = best_match(cycles, 2 * tied.cycle_s, activity) if len(times) > LEAST_BINS else None
    if not match or match.correlation < _ALIKE:
        return None
    offset_s, drift = refined(power, resolution_s, activity, match.offset_s, tied.cycle_s / 4)
    offset_s, evidence = by_ends(power, resolution_s, activity, offset_s, drift, tied.cycle_s)
    return tied._replace(
        offset_s=offset_s,
        drift=drift,
        evidence=min(match.evidence, evidence),
        uncertainty_s=resolution_s / 2,
    )


def correlation_at(power: Series, step_s: float, activity: Activity, offset_s: float) -> float:
    """Over fewer and longer bins, so that a clock that is a little off still agrees."""
    step_s = max(step_s, np.ptp(activity.times) / 200)
    edges = np.arange(activity.times[0], activity.times[-1], step_s)
    joules, seen_s = power.steps(edges + offset_s)
    seen = seen_s > 0.99 * step_s
    return pearson(activity.rates(edges[:-1], edges[1:])[seen], joules[seen])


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
    return np.clip((summed(1, 1) - log_sum * run_sum / overlap) / spread, 0, PERFECT), overlap


def _standardised(values: Floats, weights: Floats) -> Floats:
    mean = np.average(values, weights=weights)
    centred = (values - mean) * weights
    deviation = math.sqrt(centred @ centred / weights.sum())
    return np.asarray(centred / deviation if deviation > 1e-7 * abs(mean) else 0 * centred)


def _cycle_s(correlation: Floats, peak: int, step_s: float) -> float | None:
    """From a few peaks on either side, since one alone is only as exact as a bin."""
    is_high = correlation > _ALIKE * correlation[peak]
    bounds = np.flatnonzero(np.diff(is_high, prepend=False, append=False)).reshape(-1, 2)
    own = int(np.searchsorted(bounds[:, 0], peak, "right")) - 1
    spacings = np.diff(bounds[max(own - 20, 0) : own + 21].mean(axis=1))
    if not len(spacings):
        return None
    return float(spacings[spacings < 1.5 * spacings.min()].mean()) * step_s
