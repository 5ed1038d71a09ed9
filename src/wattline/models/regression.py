"""Least squares: coefficients with intervals and p-values, and cross-validation by groups.

`x` has a row per observation and a column per term; add a column of ones for a constant.
`weights` multiply squared errors, so `1 / y**2` fits relative error.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Floats, Ints, ratio
from wattline.core.errors import WattlineError
from wattline.models.student import p_value, t_critical

_RANK_TOLERANCE = 1e-9


class LinearFit(NamedTuple):
    coefficients: Floats
    errors: Floats  # standard errors; NaN where the data cannot give one
    freedom: int
    r_squared: float
    determined: Flags  # False for a column that is zero, or a combination of others

    def intervals(self) -> tuple[Floats, Floats]:
        """At 95%."""
        reach = self.errors * t_critical(0.05, max(self.freedom, 1))
        return self.coefficients - reach, self.coefficients + reach

    @property
    def p_values(self) -> Floats:
        """For each coefficient, the chance of one so far from zero if it were truly zero."""
        t = self.coefficients / np.maximum(self.errors, 1e-150)
        return np.array([one if math.isnan(one) else p_value(one, self.freedom) for one in t])


def least_squares(
    x: Floats, y: Floats, weights: Floats | None = None, groups: Ints | None = None
) -> LinearFit:
    """Rows of one group may share their errors: each group then counts as one observation.

    That takes the jackknife over groups, which stays honest where there are few of them.
    """
    if len(y) < x.shape[1]:
        raise WattlineError(f"too few rows: {len(y)} cannot determine {x.shape[1]} coefficients")
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    design, sizes = _unit_columns(x * root[:, None])
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    kept = singular > _RANK_TOLERANCE * singular[0]
    basis, back = left[:, kept], right[kept].T / singular[kept] / sizes[:, None]
    coefficients = back @ (basis.T @ (y * root))
    residuals = (y - x @ coefficients) * root
    if groups is None:
        freedom = len(y) - int(kept.sum())
        variances = np.sum(back**2, axis=1) * (residuals @ residuals) / max(freedom, 1)
    else:
        shifts = _shifts_without_each(basis, residuals, groups) @ back.T
        freedom = len(shifts) - 1
        variances = np.sum(shifts**2, axis=0) * freedom / len(shifts)
    determined = np.sum(right[~kept] ** 2, axis=0) < _RANK_TOLERANCE
    errors = np.where(determined & (freedom > 0), np.sqrt(variances), np.nan)
    spread = np.sum(((y - np.average(y, weights=root**2)) * root) ** 2)
    r_squared = float(1 - residuals @ residuals / spread) if spread else 1.0
    return LinearFit(coefficients, errors, freedom, r_squared, determined)


def _shifts_without_each(basis: Floats, residuals: Floats, groups: Ints) -> Floats:
    """How the coefficients of an orthonormal basis move when each group is left out."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    rest = np.eye(basis.shape[1]) - np.array([basis[rows].T @ basis[rows] for rows in members])
    pulls = np.array([basis[rows].T @ residuals[rows] for rows in members])
    inverses = np.linalg.pinv(rest, _RANK_TOLERANCE, hermitian=True)
    return np.asarray(np.einsum("gij,gj->gi", inverses, pulls))


def _unit_columns(x: Floats) -> tuple[Floats, Floats]:
    sizes = np.linalg.norm(x, axis=0)
    sizes[sizes == 0] = 1.0
    return x / sizes, sizes


def non_negative(x: Floats, y: Floats) -> Floats:
    """The best coefficients with none below zero, by Lawson and Hanson's active sets."""
    design, sizes = _unit_columns(x)
    found, free = np.zeros(x.shape[1]), np.zeros(x.shape[1], bool)
    for _ in range(3 * x.shape[1]):
        pull = np.where(free, 0.0, design.T @ (y - design @ found))
        if pull.max() <= 1e-12 * np.linalg.norm(y):
            break
        free[np.argmax(pull)] = True
        while True:
            trial = np.zeros(len(found))
            trial[free] = np.linalg.lstsq(design[:, free], y, rcond=None)[0]
            falling = np.flatnonzero(trial < 0)
            if not len(falling):
                break
            steps = found[falling] / (found[falling] - trial[falling])
            found += steps.min() * (trial - found)
            free[falling[np.argmin(steps)]] = False
        found = trial
    return found / sizes


def variance_inflation(x: Floats) -> Floats:
    """How many times the other columns inflate each one's variance. Leave the constant out."""
    centred, _ = _unit_columns(x - x.mean(axis=0))
    return np.diag(np.linalg.inv(centred.T @ centred + 1e-12 * np.eye(x.shape[1])))


def numbered(labels: Iterable[Hashable]) -> Ints:
    """Each label's number, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)


def held_out(groups: Ints, predict: Callable[[Flags, Flags], Floats], folds: int) -> Floats:
    """A prediction for every row, made without its group. Groups are dealt into the folds.

    `predict(known, held)` learns from the first rows and returns figures for the second.
    """
    fold = groups % folds
    predicted = np.full(len(groups), np.nan)
    for number in np.flatnonzero(np.bincount(fold)):
        held = fold == number
        predicted[held] = predict(~held, held)
    return predicted


def mape_pct(predicted: Floats, measured: Floats) -> float:
    """Mean absolute percentage error."""
    return float(100 * np.mean(ratio(abs(predicted - measured), abs(measured))))
