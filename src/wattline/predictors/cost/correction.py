"""The correction measured = k * predicted + c, judged on kernels that it was not fitted on."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Floats
from wattline.models.regression import held_out, least_squares, mape_pct, numbered
from wattline.predictors.cost.table import Correction

FEWEST_KERNELS = 3
_WORTHWHILE = 0.9  # of the error before


class Pair(NamedTuple):
    kernel: str
    predicted: float
    measured: float


def mean_ratios(pairs: Sequence[Pair]) -> dict[str, float]:
    """PSim's k, for each kernel."""
    ratios = defaultdict(list)
    for kernel, predicted, measured in pairs:
        ratios[kernel].append(measured / predicted)
    return {kernel: fmean(some) for kernel, some in ratios.items()}


def corrected(fit: Correction, predicted: Any) -> Any:
    """Of a number or an array. Below the fitted range c shrinks, so that it cannot swamp it."""
    return fit.k * predicted + fit.c_s * np.minimum(predicted / fit.least_s, 1)


def fit_correction(pairs: Sequence[Pair]) -> Correction | None:
    """With or without c, whichever does better on kernels held out. None if there are too few."""
    count = len({one.kernel for one in pairs})
    if count < FEWEST_KERNELS:
        return None
    kernels = numbered(one.kernel for one in pairs)
    predicted, measured = np.array([one[1:] for one in pairs], float).T

    def judged(with_constant: bool) -> Correction:
        def tried(known: Flags, held: Flags) -> Any:
            return corrected(
                _fit(predicted[known], measured[known], with_constant), predicted[held]
            )

        return _fit(predicted, measured, with_constant)._replace(
            kernels=count,
            error_before_pct=mape_pct(predicted, measured),
            error_held_out_pct=mape_pct(held_out(kernels, tried, count), measured),
        )

    plain, full = judged(False), judged(True)
    return full if full.error_held_out_pct < _WORTHWHILE * plain.error_held_out_pct else plain


def helps(fit: Correction) -> bool:
    return fit.error_held_out_pct < _WORTHWHILE * fit.error_before_pct


def _fit(predicted: Floats, measured: Floats, with_constant: bool) -> Correction:
    """By least squares on errors relative to the prediction. Without c, that is the mean ratio."""
    k, c, least = float(np.mean(measured / predicted)), 0.0, float(predicted.min())
    if with_constant:
        terms = np.column_stack([predicted, np.ones(len(predicted))])
        slope, constant = least_squares(terms, measured, predicted**-2.0).coefficients.tolist()
        if slope > 0 and slope * least + constant > 0:
            k, c = slope, constant
    return Correction(k, c, 0, 0.0, 0.0, least)
