"""The result of `scale`. The measures and types are PowerPack's (Feng, Ge and Cameron)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.experiment.objectives import OBJECTIVES, cost
from wattline.experiment.scaling.curve import FEWEST_COUNTS, predict_counts
from wattline.experiment.statistics import Estimate, mean_estimate, unpaired_ratio
from wattline.experiment.trial_log import Trial, cause_in

TYPES = {
    1: "energy stays level or falls, while speed grows",
    2: "energy grows, but speed grows faster",
    3: "energy grows faster than speed, or speed does not grow",
}
# Energy is level if it grows by no more than this, and by a quarter of what speed does at most.
_LEVEL, _LEVEL_SHARE = 0.2, 0.25
_LEAST_SPEEDUP = 1.05


class Size(NamedTuple):
    """One count. Its figures are unknown if it failed."""

    n: int
    energy_j: Estimate
    duration_s: Estimate
    trials: Sequence[Trial] = ()  # those that succeeded; none for a predicted count
    error: str | None = None

    @classmethod
    def of(cls, count: int, trials: Sequence[Trial]) -> "Size":
        good = [trial for trial in trials if trial.ok]
        energy = mean_estimate([one.energy_j for one in good if one.energy_j])
        duration = mean_estimate([one.duration_s for one in good if one.duration_s])
        return cls(count, energy, duration, good, None if good else trials[0].error)

    def cost(self, objective: str) -> float | None:
        return cost(objective, self.energy_j.value, self.duration_s.value)


class Scaling:
    """`sizes` were tried and `predictions` were not. Ratios are to `base`, the smallest count."""

    def __init__(
        self,
        trials: Mapping[int, Sequence[Trial]],
        origin: str,
        predict: Sequence[int] | None = None,
        caveats: Sequence[Caveat] = (),
        covers: Sequence[str] = (),
    ) -> None:
        self.sizes = [Size.of(count, trials[count]) for count in sorted(trials)]
        self.origin, self.covers, self.caveats = origin, list(covers), list(caveats)
        self._good = [size for size in self.sizes if size.trials]
        failed = [size for size in self.sizes if not size.trials]
        if len(self._good) < 2:
            raise WattlineError(_too_few(trials, failed))
        self.base = self._good[0]
        self._whole = [size for size in self._good if size.cost("edp")]
        self.best = {objective: _cheapest(self._good, objective) for objective in OBJECTIVES}
        self.type = self._type()
        untried = [2 * self.sizes[-1].n] if predict is None else sorted(set(predict))
        self.predictions = self.curve([count for count in untried if count not in trials])
        self.caveats += self._concerns(trials, unanswered=bool(predict) and not self.can_predict)

    def __repr__(self) -> str:
        return f"<Scaling: type {self.type}, {self.origin}, best {self.best}>"

    @property
    def can_predict(self) -> bool:
        return len(self._whole) >= FEWEST_COUNTS

    def curve(self, counts: Sequence[int]) -> list[Size]:
        """The fitted figures at any counts; nothing if too few were tried."""
        if not (self.can_predict and counts):
            return []
        known = [(one.n, one.duration_s.value, one.energy_j.value) for one in self._whole]
        tried, seconds, joules = np.array(known, np.float64).T
        points = predict_counts(tried, seconds, joules, counts)
        return [Size(point.n, point.energy_j, point.duration_s) for point in points]

    def as_good(self, objective: str) -> list[int]:
        """The other counts that repeated runs cannot tell from the best."""

        def costs(size: Size) -> list[float]:
            return [found for one in size.trials if 0 < (found := one.cost(objective)) < math.inf]

        runs = {size.n: costs(size) for size in self._good}
        best = runs.pop(self.best[objective] or 0, [])
        repeated = {count: own for count, own in runs.items() if own and len(best) + len(own) > 2}
        ratios = {count: unpaired_ratio(best, own) for count, own in repeated.items() if best}
        return [count for count, ratio in ratios.items() if ratio.low and not ratio.is_above(1)]

    def row(self, size: Size) -> dict[str, Any]:
        relative = {
            objective: _ratio(size.cost(objective), self.base.cost(objective))
            for objective in OBJECTIVES
        }
        speedup = _ratio(self.base.duration_s.value, size.duration_s.value)
        return {
            "name": str(size.n),
            "n": size.n,
            "origin": self.origin if size.trials or size.error else "predicted",
            **_fields("energy", "j", size.energy_j),
            **_fields("duration", "s", size.duration_s),
            "power_w": _ratio(size.energy_j.value, size.duration_s.value),
            "speedup": speedup,
            "efficiency": _ratio(speedup, size.n / self.base.n),
            "edp_js": size.cost("edp"),
            "ed2p_js2": size.cost("ed2p"),
            **{f"normalised_{name}": relative[name] for name in ("energy", "edp", "ed2p")},
            "runs": len(size.trials),
            "error": size.error,
        }

    def to_dict(self) -> dict[str, Any]:
        """What `wattline scale --json` prints."""
        everything = sorted(self._good + self.predictions, key=lambda size: size.n)
        return {
            "type": self.type,
            "best": self.best,
            "as_good": {objective: self.as_good(objective) for objective in OBJECTIVES},
            "best_with_predictions": {name: _cheapest(everything, name) for name in OBJECTIVES},
            "base": self.base.n,
            "origin": self.origin,
            "covers": self.covers,
            "rows": [self.row(size) for size in self.sizes],
            "predictions": [self.row(size) for size in self.predictions],
            "caveats": [caveat._asdict() for caveat in self.caveats],
        }

    def _type(self) -> int | None:
        """From the smallest count to the largest."""
        if len(self._whole) < 2:
            return None
        first, last = self._whole[0], self._whole[-1]
        speedup = _ratio(first.duration_s.value, last.duration_s.value) or 0.0
        growth = _ratio(last.energy_j.value, first.energy_j.value) or 0.0
        if speedup < _LEAST_SPEEDUP or growth > speedup:
            return 3
        return 1 if growth - 1 <= min(_LEVEL, _LEVEL_SHARE * (speedup - 1)) else 2

    def _concerns(self, trials: Mapping[int, Sequence[Trial]], unanswered: bool) -> list[Caveat]:
        caveats = []
        if failed := {n: one.error for n, some in trials.items() for one in some if not one.ok}:
            count, error = min(failed.items())
            message = f"Failed runs are left out, such as one at {count}: {error}."
            caveats.append(Caveat("failed_trials", message))
        if unanswered:
            message = f"A prediction needs time and energy at {FEWEST_COUNTS} counts or more."
            caveats.append(Caveat("too_few_counts", message))
        return caveats


def _fields(name: str, unit: str, figure: Estimate) -> dict[str, float | None]:
    keys = (f"{name}_{unit}", f"{name}_low_{unit}", f"{name}_high_{unit}")
    return dict(zip(keys, figure, strict=True))


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part and whole else None


def _cheapest(sizes: Sequence[Size], objective: str) -> int | None:
    """Of counts that cost the same, the smallest."""
    costs = [(float(f"{found:.12g}"), one.n) for one in sizes if (found := one.cost(objective))]
    return min(costs)[1] if costs else None


def _too_few(trials: Mapping[int, Sequence[Trial]], failed: Sequence[Size]) -> str:
    message = "scaling needs figures for two counts or more"
    if not failed:
        return message
    reasons = filter(None, (failed[0].error, cause_in(trials[failed[0].n][0].stderr)))
    return f"{message}; at {failed[0].n}, {': '.join(reasons)}"
