"""Predicts the cost of settings not yet tried: a Gaussian process on numpy's linear algebra.

benchmarks/tune.py sets it against scikit-learn's models, under the same search.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Protocol

import numpy as np

from wattline.core.arrays import Floats
from wattline.experiment.parameters import Parameter
from wattline.experiment.tuning.constraints import Points

# Normal priors on the logarithms of each axis's weight, of the signal and of the noise.
_TOTAL_WEIGHT, _LOG_NOISE = 11.0, -4.0
_SPREADS = (1.6, 1.0, 1.5)
_SHARE_OF_PAIRS, _MOST_PAIRED = 0.35, 8
_FIT_STEPS = 8
_BLOCK_CELLS = 12_000  # of a kernel: arrays that stay in the cache are several times quicker


class Surrogate(Protocol):
    def predict(self, tried: Points, costs: Floats, wanted: Points) -> tuple[Floats, Floats]:
        """A mean and a standard deviation for each of `wanted`. `costs` are standardised."""


class GaussianProcess:
    """Matérn 5/2, with a weight for each axis. Each fit starts from the last.

    The axes are the parameters and the differences between pairs of them, because what counts is
    often a proportion, such as the work for each thread.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        counts = np.array([len(one.values) for one in parameters])
        ordered = np.array([one.ordered for one in parameters])
        self._nominal = np.flatnonzero(~ordered & (counts > 2))  # values are equal or not
        scaled = np.diag(1 / np.maximum(counts - 1, 1))
        ranges = scaled[ordered & (counts > 2)]
        pairs = [a - b for a, b in combinations(ranges, 2)] if len(ranges) <= _MOST_PAIRED else []
        self._axes = np.array([*pairs, *ranges, *scaled[counts == 2]]).reshape(-1, len(counts)).T
        singles, paired = counts[counts > 1], _SHARE_OF_PAIRS if pairs else 0
        shares = [paired / len(pairs) for _ in pairs] + [
            (1 - paired) / len(singles) for _ in singles
        ]
        self._prior = np.append(np.log(_TOTAL_WEIGHT * np.array(shares)), [0.0, _LOG_NOISE])
        self._variances = np.repeat(_SPREADS, [len(shares), 1, 1]) ** 2
        self._logs = self._prior.copy()

    def predict(self, tried: Points, costs: Floats, wanted: Points) -> tuple[Floats, Floats]:
        # Far from all trials, expect the worst: or the search is drawn to the corners of the space.
        worst = costs.max()
        places, kinds = tried @ self._axes, tried[:, self._nominal]
        gaps = np.dstack([(places[:, None] - places) ** 2, kinds[:, None] != kinds])
        self._fit(gaps, costs - worst)
        scales = np.exp(self._logs)
        weights, signal = scales[:-2], scales[-2]
        inverse = _inverse(_matern(gaps @ weights)[0], scales)
        fitted, means, variances = inverse @ (costs - worst), [], []
        for block in np.array_split(wanted, len(wanted) * len(tried) // _BLOCK_CELLS + 1):
            cross = signal * _matern(self._distances(block, tried, weights))[0]
            means.append(worst + cross @ fitted)
            variances.append(signal - np.einsum("ij,ij->i", cross @ inverse, cross))
        return np.concatenate(means), np.sqrt(np.maximum(np.concatenate(variances), 1e-9))

    def _distances(self, a: Points, b: Points, weights: Floats) -> Floats:
        """Squared, and without an array of every pair's gap along every axis."""
        of_axes, of_nominal = np.split(weights, [self._axes.shape[1]])
        x, y = (points @ (self._axes * np.sqrt(of_axes)) for points in (a, b))
        squared: Floats = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T
        for column, weight in zip(self._nominal, of_nominal, strict=True):
            squared += weight * (a[:, column, None] != b[:, column])
        return squared

    def _fit(self, gaps: Floats, costs: Floats) -> None:
        """Climbs the posterior by resilient propagation, which needs no line search."""
        steps, previous = np.full(len(self._logs), 0.3), np.zeros(len(self._logs))
        for _ in range(_FIT_STEPS):
            scales = np.exp(self._logs)
            kernel, slope = _matern(gaps @ scales[:-2])
            inverse = _inverse(kernel, scales)
            fitted = inverse @ costs
            pull = (np.outer(fitted, fitted) - inverse) / 2
            by_weight = scales[-2] * np.tensordot(pull * slope, gaps, 2)
            gradient = scales * np.append(by_weight, [(pull * kernel).sum(), np.trace(pull)])
            gradient -= (self._logs - self._prior) / self._variances
            steps *= np.where(gradient * previous < 0, 0.5, 1.2)
            self._logs += steps * np.sign(gradient)
            previous = gradient


def _matern(squared: Floats) -> tuple[Floats, Floats]:
    """The kernel, and its slope against the squared distance."""
    distance = np.sqrt(5 * np.maximum(squared, 0))
    decay = np.exp(-distance)
    near = (1 + distance) * decay
    return near + distance * distance / 3 * decay, -5 / 6 * near


def _inverse(kernel: Floats, scales: Floats) -> Floats:
    signal, noise = scales[-2:]
    return np.linalg.inv(signal * kernel + (noise + 1e-6) * np.eye(len(kernel)))
