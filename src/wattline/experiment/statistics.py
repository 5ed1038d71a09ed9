"""Ratios of means with their intervals, and when to look at them. docs/compare.md has the method.

Energy adds up, so means are compared: a rare, costly run is part of what a program costs. Errors
come from the jackknife on a log scale, which stays cautious when one run stands far out.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from wattline.core.arrays import Floats
from wattline.models.regression import least_squares
from wattline.models.student import t_critical

Verdict = Literal["baseline", "less", "more", "indistinguishable"]
Values = Sequence[float] | Floats

CONFIDENCE = 0.95
# The risk of a false alarm: at an only look, at the last of several, and at all early looks
# together. What they leave of 5% is a margin for runs that are not normally distributed.
FINAL_RISK, LAST_RISK, _EARLY_RISK = 0.03, 0.025, 0.01
_FIRST_LOOK, _LOOK_GROWTH = 6, 1.6
_LEAST_ERROR = 1e-9  # rounding must not pass for a difference
_MOST_CORRELATION = 0.8
_TREND_RISK = 0.01


class Estimate(NamedTuple):
    """A mean or a ratio. It has no bounds where there were too few runs to know the noise."""

    value: float | None
    low: float | None = None
    high: float | None = None

    def is_above(self, level: float) -> bool:
        return self.low is not None and self.low > level

    def is_below(self, level: float) -> bool:
        return self.high is not None and self.high < level

    def is_clear_of(self, level: float) -> bool:
        return self.is_above(level) or self.is_below(level)

    @property
    def verdict(self) -> Verdict:
        return "more" if self.is_above(1) else "less" if self.is_below(1) else "indistinguishable"


def early_risk(rounds: int) -> float | None:
    """The risk that may be spent on stopping after this many rounds; None between looks.

    Each look gets half of what is left, so there can be any number of them.
    """
    look, risk = _FIRST_LOOK, _EARLY_RISK / 2
    while look < rounds:
        look, risk = 2 * round(look * _LOOK_GROWTH / 2), risk / 2
    return risk if look == rounds else None


def paired_ratio(baseline: Values, other: Values, risk: float = FINAL_RISK) -> Estimate:
    """For runs from the same rounds, in which drift moves both alike."""
    a, b = np.asarray(baseline, float), np.asarray(other, float)
    if len(a) < 2 or not (_is_positive(a) and _is_positive(b)):
        return _bare_ratio(a, b)
    variance = _jackknife_variance(_left_out(b) - _left_out(a))
    return _around(b.mean() / a.mean(), variance, len(a) - 1, risk)


def unpaired_ratio(baseline: Values, other: Values, risk: float = FINAL_RISK) -> Estimate:
    """For runs made at different times, each in the order in which they ran.

    Where neighbouring runs resemble each other, the machine drifts, and each run counts for less.
    A lone run is taken to be as noisy as those on the other side.
    """
    a, b = np.asarray(baseline, float), np.asarray(other, float)
    repeated = [values for values in (a, b) if len(values) > 1]
    if not repeated or not (_is_positive(a) and _is_positive(b)):
        return _bare_ratio(a, b)
    variances = np.array([_jackknife_variance(_left_out(values)) for values in repeated])
    variances = np.maximum(variances, _LEAST_ERROR**2)
    counts = np.array([len(values) for values in repeated])
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()  # Welch's
    variance = variances.sum() * (counts[0] + 1 if len(repeated) == 1 else 1)
    likeness = _serial_correlation(repeated)
    return _around(b.mean() / a.mean(), variance * (1 + likeness) / (1 - likeness), freedom, risk)


def mean_estimate(values: Values, risk: float = FINAL_RISK) -> Estimate:
    runs = np.asarray(values, float)
    if len(runs) < 2 or not _is_positive(runs):
        return Estimate(float(runs.mean()) if len(runs) else None)
    return _around(runs.mean(), _jackknife_variance(_left_out(runs)), len(runs) - 1, risk)


def count_margin(amounts: Values, steps: Values, comparisons: int = 1) -> float:
    """By how much chance may set two amounts apart, if each was counted in random `steps`."""
    deviations = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / comparisons / 2)
    return deviations * math.sqrt(np.dot(amounts, steps))


def envelope(first: Estimate, *others: Estimate) -> Estimate:
    """The first's value, with bounds that hold them all."""
    bounds = [bound for one in (first, *others) for bound in one[1:] if bound is not None]
    return first if first.low is None else Estimate(first.value, min(bounds), max(bounds))


def deviation(values: Values) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def trend(values: Values) -> float:
    """The change from the first run to the last, as a share of the mean; 0 unless it is clear."""
    runs = np.asarray(values, float)
    if len(runs) < 5 or not runs.any():
        return 0.0
    place = np.linspace(-0.5, 0.5, len(runs))
    fit = least_squares(np.column_stack((np.ones(len(runs)), place)), runs)
    return float(fit.coefficients[1] / runs.mean()) if fit.p_values[1] < _TREND_RISK else 0.0


def _is_positive(values: Floats) -> bool:
    """Even with any one of them left out. A very short run can read as no energy."""
    return bool(np.count_nonzero(values > 0) >= min(max(len(values), 1), 2))


def _bare_ratio(a: Floats, b: Floats) -> Estimate:
    return Estimate(float(b.mean() / a.mean()) if len(b) and a.sum() > 0 else None)


def _left_out(values: Floats) -> Floats:
    """The log of the sum without each value in turn."""
    logs: Floats = np.log(np.maximum(values.sum() - values, values.sum() * 1e-15))
    return logs


def _jackknife_variance(left_out: Floats) -> float:
    return float((len(left_out) - 1) * left_out.var())


def _around(value: float, log_variance: float, freedom: float, risk: float) -> Estimate:
    reach = t_critical(risk, freedom) * max(math.sqrt(log_variance), _LEAST_ERROR)
    factor = math.exp(min(reach, 50.0))
    return Estimate(float(value), float(value / factor), float(value * factor))


def _serial_correlation(samples: Sequence[Floats]) -> float:
    """From successive differences (von Neumann's ratio), which is 0 on average without drift."""
    found = [
        1 - np.mean(np.diff(values) ** 2) / (2 * values.var(ddof=1))
        for values in samples
        if values.var() > 0
    ]
    return float(np.clip(max(found, default=0.0), 0, _MOST_CORRELATION))
