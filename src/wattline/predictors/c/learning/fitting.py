"""Extrapolates a count from small sizes, by the law of growth that fits them best."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import exp, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from wattline.models.regression import least_squares
from wattline.predictors.c.tracing.supply import Estimate

Law = Callable[[float], float]
_MOST_POINTS = 7
_GENTLE: tuple[Law, ...] = (
    log,
    lambda n: 1 / n,
    lambda n: 1 / log(n),
    lambda n: 1 / sqrt(n),
    lambda n: log(n) / n,
)
_STEEP: tuple[Law, ...] = (
    lambda n: n,
    lambda n: n * log(n),
    lambda n: n * n,
    sqrt,
    lambda n: log(n) ** 2,
    lambda n: n**3,
)
# A law must fit so many times better than a constant, and a free exponent than a named law.
_NAMED, _FREE = 2.5, 5.0
_RIVAL = 1.5  # laws that fit nearly as well give the range
_EXACT = 1e-9
_LARGEST_EXPONENT = 230


class Point(NamedTuple):
    size: float
    value: float


@dataclass
class _Sum:
    shapes: Sequence[Law]
    coefficients: list[float]

    def __call__(self, size: float) -> float:
        return sum(w * shape(size) for shape, w in zip(self.shapes, self.coefficients, strict=True))


def extrapolate(points: Sequence[Point], size: float) -> Estimate:
    """`points` have different sizes, in ascending order."""
    if same := [one.value for one in points if one.size == size]:
        return Estimate(same[0], same[0], same[0])
    nearest = sorted(points, key=lambda one: abs(log(max(one.size, 2) / max(size, 2))))
    points = sorted(one._replace(size=max(one.size, 2)) for one in nearest[:_MOST_POINTS])
    size, scale = max(size, 2), max(one.value for one in points)
    if not scale:
        return Estimate(0, 0, 0)
    # Errors are relative, and larger runs have less noise and less of the lower-order terms.
    trust = [one.size / points[-1].size for one in points]
    weights = [
        t / max(one.value, scale * 1e-9) ** 2 if one.value else 0
        for t, one in zip(trust, points, strict=True)
    ]
    if not points[-1].value:
        weights = [t / scale**2 for t in trust]
    results = []
    for law, penalty in _laws(points, weights):
        squares = sum(
            w * (law(one.size) - one.value) ** 2 for w, one in zip(weights, points, strict=True)
        )
        error = sqrt(squares / sum(trust))
        if 0 <= (value := law(size)) < inf:
            results.append(((error + _EXACT) * penalty, error, value))
    score, error, value = min(results, key=lambda one: one[0])
    rivals = [one[2] for one in results if one[0] <= _RIVAL * score]
    margin = min(2 * error, 1) if len(points) > 2 else 0.5
    return Estimate(value, min(rivals) * (1 - margin), max(rivals) * (1 + margin))


def _laws(points: Sequence[Point], weights: Sequence[float]) -> Iterator[tuple[Law, float]]:
    """Each with the factor by which it must fit better than a constant."""
    sizes, values = zip(*points, strict=True)
    yield _fitted([_level], sizes, values, weights), 1
    if len(points) < 3:
        return
    for shape in (*_GENTLE, *_STEEP):
        law = _fitted([_level, shape], sizes, values, weights)
        # Noise must not be taken for the first sign of steep growth.
        if shape in _GENTLE or law.coefficients[1] * shape(sizes[-1]) > values[-1] / 2:
            yield law, _NAMED
        if shape in _GENTLE[1:]:  # a share that dwindles to nothing
            yield _fitted([shape], sizes, values, weights), _NAMED * 0.8
    if min(values) > 0:
        for axis in (log, float) if values[-1] > 5 * values[0] else (log,):
            exponent = _fitted([_level, axis], sizes, [*map(log, values)], sizes)
            yield partial(_grown, exponent), _FREE


def _level(size: float) -> float:
    return 1.0


def _grown(exponent: Law, size: float) -> float:
    return exp(min(exponent(size), _LARGEST_EXPONENT))


def _fitted(
    shapes: Sequence[Law], sizes: Sequence[float], values: Sequence[float], weights: Sequence[float]
) -> _Sum:
    terms = np.array([[shape(size) for shape in shapes] for size in sizes], float)
    fit = least_squares(terms, np.array(values, float), np.array(weights, float))
    return _Sum(shapes, fit.coefficients.tolist())
