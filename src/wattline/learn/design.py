"""The columns of a regression of power on counters, scaled so that errors are relative."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from wattline.core.arrays import Floats, quantile
from wattline.learn.observations import Rows
from wattline.models.formula import scale, shaped, static_column
from wattline.models.power_model import FREQUENCY, POWER, SHAPES, VOLTAGE, Formula, Term

_KNEE_SHARE = 0.25
_LEAST_SPREAD = 1.05  # a supply droops by less under load, which would give the power away
_JITTER = 1e-10


def varies(values: Floats) -> bool:
    return bool(quantile(values, 0.95) > _LEAST_SPREAD * quantile(values, 0.05))


class Design:
    """The static terms, then each counter's shapes. A perfect fit gives 1 in every row."""

    def __init__(
        self,
        rows: Rows,
        counters: Sequence[str],
        scaling: str,
        *,
        static: bool = True,
        shapes: Sequence[str] = SHAPES,
    ) -> None:
        self._rows, self._scaling = rows, scaling
        activity = rows.activity
        kinds = ["constant"]
        if static and scaling != "none":
            kinds += ["voltage", "voltage_squared"] + ["clock"] * varies(activity.frequency_hz)
        self.fixed = len(kinds)
        self.terms = [Term(kind, 0.0) for kind in kinds]
        x = np.empty((len(kinds) + len(counters) * len(shapes), len(rows.power_w)))
        x[: self.fixed] = [static_column(kind, activity) for kind in kinds]
        factor = scale(scaling, activity)
        for column, (counter, shape) in enumerate(product(counters, shapes), self.fixed):
            rate = activity.rates[counter]
            knee = _knee(shape, rate)
            self.terms.append(Term(shape, 0.0, counter, knee))
            x[column] = shaped(shape, rate, knee) * factor
        x /= rows.power_w
        self._sizes = np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[1])
        self._sizes[self._sizes == 0] = 1.0
        x /= self._sizes[:, None]
        self.x: Floats = x.T

    def penalties(self, gram: Floats) -> Floats:
        """What each column adds to the static terms: the unit in which it is shrunk."""
        fixed = self.fixed
        explained = gram[:fixed] * (np.linalg.pinv(gram[:fixed, :fixed]) @ gram[:fixed])
        own: Floats = np.maximum(np.diag(gram) - explained.sum(axis=0), 0)
        own[:fixed] = 0
        return own

    def steadied(self, gram: Floats) -> Floats:
        return np.asarray(gram + _JITTER * gram[..., :1, :1] * np.eye(gram.shape[-1]))

    def formula(self, coefficients: Floats, reach: Floats) -> Formula:
        """Leaves out the terms whose coefficient is 0. `reach` is half of each interval."""
        terms = [
            Term(term.kind, _rounded(value), term.counter, term.knee, *_interval(value, half))
            for term, value, half in zip(
                self.terms, coefficients / self._sizes, reach / self._sizes, strict=True
            )
            if value
        ]
        rates, frequency, voltage = self._rows.activity
        conditions = {POWER: self._rows.power_w, FREQUENCY: frequency, VOLTAGE: voltage}
        return Formula(
            terms,
            self._scaling,
            {term.counter: _span(rates[term.counter]) for term in terms if term.counter},
            {name: _span(one) for name, one in conditions.items() if np.isfinite(one).all()},
        )


def _knee(shape: str, rate: Floats) -> float | None:
    if shape == "linear":
        return None
    if not rate.any():
        return 1.0
    if shape == "square":
        return _rounded(rate.max())
    return _rounded(max(quantile(rate[rate > 0], _KNEE_SHARE), 1e-3 * rate.mean()))


def _interval(value: float, half: float) -> tuple[float | None, float | None]:
    return (_rounded(value - half), _rounded(value + half)) if np.isfinite(half) else (None, None)


def _span(values: Floats) -> tuple[float, float]:
    return _rounded(values.min()), _rounded(values.max())


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")
