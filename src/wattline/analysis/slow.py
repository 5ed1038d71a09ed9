"""Meters that update about once a second, and report late."""

import numpy as np

from wattline.analysis.energy import Series
from wattline.analysis.load import Load
from wattline.core.arrays import Floats, ratio, running_total, sums
from wattline.models.regression import non_negative

SLOW_S = 0.25
_LAGS = np.arange(0, 31) / 10  # in updates
_LEAST_UPDATES = 8
_CLEARLY_BETTER = 0.7  # of the error with no lag
_EVEN_SHARE = 1e-9


def without_lag(series: Series, resolution_s: float, inner: list[Series], load: Load) -> Series:
    """Moves readings back to when the inner sensors, or else the load, say that they were due.

    What moves out before the start stands in for the end, so the total stays what was read.
    """
    times = series.times
    if len(times) <= _LEAST_UPDATES:
        return series
    busy_s = running_total((load.program_cpus + load.others_cpus) * np.diff(load.times))
    causes = [(one.times, one.joules) for one in inner] or [(load.times, busy_s)]

    def error(lag_s: float) -> float:
        cause = np.diff(sum(np.interp(times - lag_s, *one) for one in causes))
        design = np.column_stack((cause, np.diff(times)))
        fit = non_negative(design, np.diff(series.joules))
        return float(np.sum((np.diff(series.joules) - design @ fit) ** 2))

    lags = _LAGS[_LAGS * resolution_s < times[-1] / 4] * resolution_s
    errors = np.array([error(lag_s) for lag_s in lags])
    if not errors.min() < _CLEARLY_BETTER * errors[0] or errors[0] < 1e-12 * series.total_j**2:
        return series
    lag_s = float(lags[np.argmin(errors)])
    moved = np.concatenate(([0.0], times[times > lag_s + 1e-9] - lag_s))
    joules = np.interp(moved + lag_s, times, series.joules)
    moved = np.append(moved, times[-1])
    return Series(moved, np.append(joules - joules[0], series.total_j), moved)


def shaped(joules: Floats, pattern: Floats, edges: Floats, updates: Floats) -> Floats:
    """The joules between `edges`, shared out again within each update as the pattern is."""
    update = np.searchsorted(updates, (edges[1:] + edges[:-1]) / 2)
    weights = (np.maximum(pattern, 0) + _EVEN_SHARE * np.diff(edges)) * (joules > 0)
    return weights * ratio(sums(update, joules), sums(update, weights))[update]
