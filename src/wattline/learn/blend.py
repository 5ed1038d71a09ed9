"""Fits the ranked counters in every size, form and shrinkage, and blends the fits that hold up.

The one best of many fits owes much of its lead to chance, above all with few workloads. So those
within chance of it are averaged, which is still one formula. Rows are reweighted round by round
until the error that is least is the absolute one, which is the one reported.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from wattline.core.arrays import Flags, Floats, Ints, quantile
from wattline.learn.design import Design
from wattline.models.power_model import Formula
from wattline.models.student import t_critical

_SHRINKAGES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1)
_CURVE_SHRINKAGE = 3.0  # times a straight line's
_ROUNDS = 5
_CHANCE, _MOST_CHANCE = 0.5, 0.06  # in standard errors; as a share of the least error
_LEAST_GAIN = 0.02  # for another counter or a curve to earn its place
_EXACT = 1e-6  # an error that is only rounding
_RISK = 0.05
_BLOCK_ROWS = 192


class _Part:
    """One formula's rows. Its arrays have a row for each fold left out, then one for all."""

    def __init__(self, design: Design, fold: Ints, folds: int, counters: int) -> None:
        self.design = design
        self._held = [design.x[fold == number] for number in range(folds)]
        self._known = fold != np.arange(folds + 1)[:, None]
        self._weights = self._known.astype(np.float64)
        # For each column: its counter's rank and its shape. Static terms go with the first.
        own = np.pad(np.arange(design.x.shape[1] - design.fixed), (design.fixed, 0))
        self.rank, self.shape = np.divmod(own, (design.x.shape[1] - design.fixed) // counters)
        self._in_size = self.rank <= np.arange(counters)[:, None]

    def fit_all(self, forms: Flags) -> Floats:
        """Returns the summed error in each fold of each fit: by form, shrinkage and size."""
        x = self.design.x
        grams = self.design.steadied(_weighted_grams(x, self._weights))
        moments = self._weights @ x
        units = self.design.penalties(grams[-1]) * np.where(self.shape, _CURVE_SHRINKAGE, 1)
        fits = np.zeros((len(grams), len(forms), len(_SHRINKAGES), *self._in_size.shape))
        for number, form in enumerate(forms):
            used = np.flatnonzero(form[self.shape])
            penalties = np.multiply.outer(_SHRINKAGES, np.diag(units[used]))
            systems = grams[:, None, used[:, None], used] + penalties
            # The leading block of a Cholesky factor is that of the smaller problem.
            inverses = np.linalg.inv(np.linalg.cholesky(systems))
            steps = (inverses @ moments[:, None, used, None]).swapaxes(-1, -2)
            fits[:, number][..., used] = (steps * self._in_size[:, used]) @ inverses
        self._fits = fits.reshape(len(grams), -1, x.shape[1])
        return np.array([*map(_summed_errors, self._held, self._fits)])

    def blend(self, shares: Floats) -> None:
        self._blended = shares @ self._fits
        residuals = abs(self._blended @ self.design.x.T - 1)
        least = max(quantile(residuals[-1], 0.5), _EXACT)  # or a few rows would get all the weight
        self._weights = self._known / np.maximum(residuals, least)

    def formula(self, used: Flags) -> Formula:
        """Its intervals are the jackknife's, over the folds."""
        without = self._blended[:-1][[len(held) > 0 for held in self._held]]
        freedom = len(without) - 1
        reach = t_critical(_RISK, freedom) * np.sqrt(freedom * without.var(axis=0))
        return self.design.formula(self._blended[-1] * used, reach)


def blended(
    designs: Sequence[Design], folds: Sequence[Ints], counters: int, shapes: int
) -> list[Formula]:
    """`folds` numbers each design's rows. All formulas get the same counters and form."""
    count = max(fold.max() for fold in folds) + 1
    forms = np.array([(True, *curves) for curves in product((False, True), repeat=shapes - 1)])
    parts = [_Part(one, fold, count, counters) for one, fold in zip(designs, folds, strict=True)]
    rows = np.sum([np.bincount(fold, minlength=count) for fold in folds], axis=0)
    for _ in range(_ROUNDS):
        errors = np.sum([part.fit_all(forms) for part in parts], axis=0)
        shares = _shares(errors, rows)
        for part in parts:
            part.blend(shares / shares.sum())
    # Only now that the weights have settled can it be told what is not needed.
    form, size = _simplest(errors.sum(axis=0).reshape(len(forms), -1, counters) / rows.sum(), forms)
    allowed = np.all(forms <= forms[form], axis=1)[:, None, None] & (np.arange(counters) <= size)
    shares *= np.repeat(allowed, len(_SHRINKAGES), axis=1).ravel()
    for part in parts:
        part.blend(shares / shares.sum())
    return [part.formula(forms[form][part.shape] & (part.rank <= size)) for part in parts]


def _blocks(rows: Floats) -> Iterator[slice]:
    """Products of so few rows stay in the cache, which makes them several times quicker."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, len(rows), _BLOCK_ROWS))


def _weighted_grams(x: Floats, weights: Floats) -> Floats:
    return np.asarray(sum((x[at].T * weights[:, None, at]) @ x[at] for at in _blocks(x)))


def _summed_errors(x: Floats, fits: Floats) -> Floats:
    errors = (abs(x[at] @ fits.T - 1).sum(axis=0) for at in _blocks(x))
    return sum(errors, np.zeros(len(fits)))


def _shares(errors: Floats, rows: Ints) -> Floats:
    means = errors.sum(axis=0) / rows.sum()
    by_fold = errors[rows > 0, np.argmin(means)] / rows[rows > 0]
    chance = min(_CHANCE * by_fold.std() / np.sqrt(len(by_fold)), _MOST_CHANCE * means.min())
    chance = max(chance, _LEAST_GAIN / 10 * means.min(), _EXACT)
    return np.asarray(np.exp((means.min() - means) / chance))


def _simplest(errors: Floats, forms: Flags) -> tuple[int, int]:
    """The form and size with the fewest terms that are about as good as any."""
    best = errors.min(axis=1)
    terms = forms.sum(axis=1)[:, None] * np.arange(1, best.shape[1] + 1)
    good = best <= best.min() * (1 + _LEAST_GAIN) + _EXACT
    form, size = np.unravel_index(np.argmin(np.where(good, terms, np.inf)), best.shape)
    return int(form), int(size)
