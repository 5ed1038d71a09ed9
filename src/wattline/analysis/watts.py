"""Learns how many watts each kind of work draws, and how late the sensor reports them.

Power in each interval is regressed on the CPU time of each kind, with one more term for other
processes. The fit is used only if it predicts intervals that it has not seen better than one
figure for all does.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from wattline.analysis.energy import overlaps
from wattline.analysis.segments import Segments
from wattline.analysis.slices import Cumulative
from wattline.core.arrays import (
    Flags,
    Floats,
    Ints,
    blocks,
    blockwise,
    distinct,
    evenly,
    quantile,
    sums,
)

_MOST_KINDS = 40
_LEAST_SHARE = 0.003  # of the program's CPU time, for a kind to get a figure of its own
_LEAST_INTERVALS = 30
_FIT_INTERVALS, _LAG_INTERVALS = 60_000, 4_000
_LAG_INTERVALS_PER_KIND = 300
_FOLDS = 5
_BLOCK = 10  # neighbouring intervals share their errors, so they are held out together
_SHRINKAGES = (0.002, 0.01, 0.05, 0.25)
# Other processes' load is known to about 0.02 CPUs. Ten times that variance keeps the noise from
# passing for evidence that they draw nothing.
_OTHERS_NOISE = 0.004
# They are also a mixture: what a ripple of small tasks draws says little of a steady neighbour.
_OTHERS_SHRINKAGE = 0.1
_LEAST_GAIN, _LEAST_T = 0.03, 2.5
_LEAST_DIFFERENCE = 0.02
_LAG_STEPS = np.arange(0, 16) / 5  # in intervals
_FLOOR = 0.01


class Weights(NamedTuple):
    """Relative watts: 1 is the mean."""

    segment: Floats
    others: float = 1.0
    lag_s: float = 0.0
    fitted: bool = False
    inseparable: tuple[int, ...] = ()  # kinds that only ever ran side by side


def fit_weights(
    segments: Segments,
    kind: Ints,
    edges: Floats,
    joules: Floats,
    usable: Flags,
    others: Callable[[Floats], Floats],
) -> Weights:
    """`joules` is the energy above idle between `edges`; `others` gives their CPU time likewise."""
    plain = Weights(np.ones(len(kind)))
    seconds = np.diff(edges)
    usual_s = quantile(seconds, 0.5)
    stalled = seconds > 3 * usual_s
    stalled[1:] |= stalled[:-1].copy()  # the interval after a stall often holds its energy
    rows = np.flatnonzero(usable & ~stalled & (seconds > usual_s / 2))
    if len(rows) < _LEAST_INTERVALS or not len(kind) or joules[rows].sum() <= 0:
        return plain

    cpu_s = sums(kind, segments.cpu_s)
    kinds = np.argsort(-cpu_s)[:_MOST_KINDS]
    kinds = kinds[cpu_s[kinds] > _LEAST_SHARE * cpu_s.sum()]
    column_of = np.full(len(cpu_s), len(kinds))  # the minor kinds share the last
    column_of[kinds] = np.arange(len(kinds))
    rows, lags = _thinned(rows, _FIT_INTERVALS), _LAG_STEPS * usual_s
    read = np.column_stack((edges[rows] - lags[-1], edges[rows + 1]))
    near = np.flatnonzero(blockwise(partial(overlaps, spans=read), segments.start, segments.end))
    column = column_of[kind[near]]
    curves = [_curves(segments, near[column == index]) for index in range(len(kinds) + 1)]

    def design(rows: Ints, lags: Floats, others_s: Floats) -> Floats:
        """By lag, column and row."""
        used = distinct(np.concatenate((rows, rows + 1)))
        times, place = edges[used] - lags[:, None], np.searchsorted(used, rows)
        x = np.empty((len(lags), len(curves) + 1, len(rows)))
        for index, parts in enumerate(curves):
            x[:, index] = np.diff(sum(part.at(times) for part in parts)).take(place, axis=1)
        x[:, -1] = others_s[rows]
        x /= usual_s
        return x

    watts = joules / usual_s
    others_s = others(edges)
    rows = rows[~_glitches(design(rows, np.zeros(1), others_s)[0], watts[rows])]
    few = _thinned(rows, min(_LAG_INTERVALS, _LAG_INTERVALS_PER_KIND * len(curves)))
    lag_s = float(lags[_earliest_good(_fit_errors(design(few, lags, others_s), watts[few]))])

    others_s = others(edges - lag_s) if lag_s else others_s
    x, y = design(rows, np.array([lag_s]), others_s)[0], watts[rows]
    by_kind, by_owner = _Fit(x, y), _Fit(np.array([x[:-1].sum(axis=0), x[-1]]), y)
    # Other processes need only predict better to get a figure of their own: were the bar higher,
    # the headline would jump between two like runs.
    baseline = by_owner.plain_errors
    if by_owner.errors.sum() < baseline.sum():
        baseline = by_owner.errors
        plain = Weights(plain.segment * by_owner.relative[0], float(by_owner.relative[1]))
    if not by_kind.clearly_beats(baseline):
        return plain._replace(lag_s=lag_s)
    relative, own_evidence = by_kind.relative, by_kind.own_evidence
    weight = relative[column_of]
    mean = np.average(weight, weights=cpu_s)
    if np.average(abs(weight - mean), weights=cpu_s) < _LEAST_DIFFERENCE * mean:
        return Weights(np.full(len(kind), mean), float(relative[-1]), lag_s)
    major = cpu_s[kinds] > 0.1 * cpu_s.sum()
    inseparable = tuple(kinds[major & (own_evidence[: len(kinds)] < 0.7)].tolist())
    return Weights(weight[kind], float(relative[-1]), lag_s, True, inseparable)


def _curves(segments: Segments, chosen: Ints) -> list[Cumulative]:
    """The CPU time of these segments, in parts that add up."""
    return [
        Cumulative(segments.start[part], segments.end[part], segments.cpu_s[part])
        for part in (chosen[block] for block in blocks(len(chosen)))
    ]


def _thinned(rows: Ints, most: int) -> Ints:
    """Whole blocks, from all over the run."""
    return rows[evenly(np.arange(len(rows)) // _BLOCK) < most / len(rows)]


def _glitches(x: Floats, y: Floats) -> Flags:
    """Readings that no fit explains, as when a counter is late. A few would drown all the rest."""
    watts, mean = _solve(x @ x.T, x @ y, len(y), _SHRINKAGES[0])
    error = np.minimum(abs(y - watts @ x), abs(y - mean * x.sum(axis=0)))
    return np.asarray(error > max(3 * quantile(error, 0.95), 0.5 * y.mean()))


def _earliest_good(errors: Floats) -> int:
    """A program that repeats itself fits as well a whole cycle later, so take the first dip."""
    if errors.min() > (1 - 2 * _LEAST_GAIN) * errors[0]:
        return 0
    dips = errors <= np.append(errors[1:], np.inf)
    return int(np.argmax(dips & (errors <= errors.min() + 0.1 * (errors.max() - errors.min()))))


def _penalty(gram: Floats, count: float | Floats, shrinkage: float | Floats) -> Floats:
    """Pulls every figure toward the mean, as a few intervals' worth of evidence would."""
    penalty: Floats = np.expand_dims(shrinkage, -1) * gram.diagonal(0, -2, -1) + 0.5
    penalty[..., -1] += _OTHERS_NOISE * count + _OTHERS_SHRINKAGE * gram[..., -1, -1]
    return penalty


def _solve(
    gram: Floats, moment: Floats, count: float | Floats, shrinkage: float | Floats
) -> tuple[Floats, Floats]:
    """Ridge regression toward the mean, with nothing below a floor. Also returns that mean.

    Leading axes hold separate problems, since a job of many nodes has thousands to solve.
    """
    mean = moment.sum(-1) / np.maximum(gram.sum((-2, -1)), 1e-12)
    mean = np.maximum(mean, 1e-12)[..., None]
    penalty, identity = _penalty(gram, count, shrinkage), np.eye(gram.shape[-1])
    system, target = gram + penalty[..., None] * identity, moment + penalty * mean
    floor, fixed = _FLOOR * mean, np.zeros(target.shape, bool)
    while True:
        pinned = np.where(fixed[..., None], identity, system)
        watts = np.linalg.solve(pinned, np.where(fixed, floor, target)[..., None])[..., 0]
        watts = np.where(fixed, floor, watts)
        lowest = (watts == watts.min(-1, keepdims=True)) & (watts < floor)
        if not lowest.any():
            return watts, mean
        fixed |= lowest


def _fit_errors(x: Floats, y: Floats) -> Floats:
    watts, _ = _solve(x @ x.swapaxes(1, 2), x @ y, len(y), _SHRINKAGES[0])
    return np.asarray(np.sum((y - (watts[:, None] @ x)[:, 0]) ** 2, axis=1))


class _Fit:
    """Relative watts per row of x, with the shrinkage that best predicts held-out intervals."""

    def __init__(self, x: Floats, y: Floats) -> None:
        self._block = np.arange(len(y)) // min(_BLOCK, max(len(y) // (4 * _FOLDS), 1))
        gram, moment, fold = x @ x.T, x @ y, self._block % _FOLDS
        folds = [np.flatnonzero(fold == number) for number in range(_FOLDS)]
        held = [(x.take(rows, axis=1), y[rows]) for rows in folds]
        watts, means = _solve(
            gram - np.array([[x_held @ x_held.T] for x_held, _ in held]),
            moment - np.array([[x_held @ y_held] for x_held, y_held in held]),
            len(y) - np.array([[len(rows)] for rows in folds], np.float64),
            np.array(_SHRINKAGES),
        )
        errors = np.zeros((len(_SHRINKAGES), len(y)))
        for rows, (x_held, y_held), fitted in zip(folds, held, watts, strict=True):
            errors[:, rows] = (y_held - fitted @ x_held) ** 2
        # With one figure for every kind.
        self.plain_errors: Floats = (y - means.ravel()[fold] * x.sum(axis=0)) ** 2

        best = int(np.argmin(errors.sum(axis=1)))
        self.errors: Floats = errors[best]
        watts, mean = _solve(gram, moment, len(y), _SHRINKAGES[best])
        self.relative = watts / mean
        # How much of each figure rests on the data, and not on the pull toward the mean.
        pull = np.diag(_penalty(gram, len(y), _SHRINKAGES[1]))
        self.own_evidence = np.diag(np.linalg.solve(gram + pull, gram))

    def clearly_beats(self, errors: Floats) -> bool:
        gains = sums(self._block, errors - self.errors)
        clear = gains.mean() > _LEAST_T * gains.std() / np.sqrt(len(gains))
        return bool(clear and gains.sum() >= _LEAST_GAIN * errors.sum())
