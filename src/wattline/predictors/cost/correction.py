"""The correction measured = k * predicted + c, judged on kernels that it was not fitted on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattline.models.regression import least_squares, mape_pct
from wattline.predictors.cost.table import Correction

FEWEST_KERNELS = 3
_WORTHWHILE = 0.9  # of the error before


class Pair(NamedTuple):
    kernel: str
    predicted: float
    measured: float


def mean_ratio(pairs: Sequence[Pair]) -> float:
    """PSim's k. It is also the least-squares k for errors relative to the prediction."""
    return sum(one.measured / one.predicted for one in pairs) / len(pairs)


def corrected(fit: Correction, predicted: float) -> float:
    """Below the fitted range c shrinks with the prediction, so that it cannot swamp it."""
    return fit.k * predicted + fit.c_s * min(predicted / fit.least_s, 1)


def fit_correction(pairs: Sequence[Pair]) -> Correction | None:
    """With or without c, whichever does better on kernels held out. None if there are too few."""
    kernels = {one.kernel for one in pairs}
    if len(kernels) < FEWEST_KERNELS:
        return None
    before = error_pct([(one.predicted, one.measured) for one in pairs])
    fits = []
    for with_constant in (False, True):
        tried = []
        for kernel in kernels:
            rest = _fit([one for one in pairs if one.kernel != kernel], with_constant)
            tried += [(corrected(rest, p), m) for name, p, m in pairs if name == kernel]
        errors = {"error_before_pct": before, "error_held_out_pct": error_pct(tried)}
        fits.append(_fit(pairs, with_constant)._replace(kernels=len(kernels), **errors))
    plain, full = fits
    return full if full.error_held_out_pct < _WORTHWHILE * plain.error_held_out_pct else plain


def helps(fit: Correction) -> bool:
    return fit.error_held_out_pct < _WORTHWHILE * fit.error_before_pct


def _fit(pairs: Sequence[Pair], with_constant: bool) -> Correction:
    k, c, least = mean_ratio(pairs), 0.0, min(one.predicted for one in pairs)
    if with_constant:
        predicted, measured = np.array([one[1:] for one in pairs]).T
        terms = np.column_stack([predicted, np.ones(len(pairs))])
        slope, constant = map(float, least_squares(terms, measured, predicted**-2.0).coefficients)
        if slope > 0 and slope * least + constant > 0:
            k, c = slope, constant
    return Correction(k, c, 0, 0.0, 0.0, least)


def error_pct(pairs: Sequence[tuple[float, float]]) -> float:
    predicted, measured = np.array(pairs).T
    return mape_pct(predicted, measured)
