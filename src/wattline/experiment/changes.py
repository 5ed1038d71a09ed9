"""Which functions account for the difference between profiles."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wattline.core.arrays import distinct
from wattline.core.profile import Profile
from wattline.core.schema import SAMPLES
from wattline.core.units import NS_PER_S
from wattline.experiment.figures import figures_of
from wattline.experiment.statistics import Estimate, count_margin, unpaired_ratio

_MOST_KEPT = 300
# A smaller change, of all active energy or of the function's own, is not worth naming.
_LEAST_OF_ALL, _LEAST_OF_ITSELF = 0.02, 0.10
_ENOUGH_PROFILES = 4  # to judge by their spread


class FunctionCosts(NamedTuple):
    """Of one profile, by name, since two versions seldom share paths or lines."""

    self_j: dict[str, float]
    places: dict[str, str]
    sample_j: float  # what one stack sample stands for

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "FunctionCosts":
        self_j = {str(name): float(joules) for name, joules in fields["self_j"].items()}
        places = {name: str(fields["places"][name]) for name in self_j}
        sample_j = float(fields["sample_j"])
        if not all(0 <= joules < math.inf for joules in (sample_j, *self_j.values())):
            raise ValueError("a function's energy is negative or not finite")
        return cls(self_j, places, sample_j)


class Change(NamedTuple):
    name: str
    place: str
    baseline_j: float
    self_j: float
    ratio: Estimate

    @property
    def change_j(self) -> float:
        return self.self_j - self.baseline_j


def function_costs(profile: Profile) -> FunctionCosts:
    active_j = max((figures_of(profile)["energy_j"] or 0.0) - (profile.idle_j or 0.0), 0.0)
    scale = active_j / profile.active_j if profile.active_j else 1.0  # priced as trials are
    sample_j = _sampling_period_s(profile) * active_j / profile.cpu_s if profile.cpu_s else 0.0
    costs = FunctionCosts({}, {}, sample_j)
    for row in profile.rows("function")[:_MOST_KEPT]:
        if row["self_j"]:
            name, file = row["name"], os.path.basename(row["file"] or row["module"] or "")
            costs.self_j[name] = costs.self_j.get(name, 0.0) + row["self_j"] * scale
            costs.places.setdefault(name, f"{file}:{row['line']}" if row["line"] else file)
    return costs


def _sampling_period_s(profile: Profile) -> float:
    """Of the slowest sampler."""
    samples = profile.recording.nodes[0].table(SAMPLES)
    clocks = distinct(samples["clock"].astype(np.int64))
    periods = (samples["period_ns"][samples["clock"] == one] for one in clocks)
    return max((float(np.median(period)) for period in periods), default=0.0) / NS_PER_S


def changed_functions(
    before: Sequence[FunctionCosts], after: Sequence[FunctionCosts]
) -> list[Change]:
    """Those whose change is more than sampling error and noise explain, the largest first."""
    if not before or not after:
        return []
    sides = (before, after)
    places = {name: place for run in (*before, *after) for name, place in run.places.items()}
    whole_j = max(np.mean([sum(run.self_j.values()) for run in runs]) for runs in sides)
    sizeable = []
    for name, place in places.items():
        a, b = (np.array([run.self_j.get(name, 0.0) for run in runs]) for runs in sides)
        if max(a.mean(), b.mean()) > _LEAST_OF_ALL * whole_j:
            means = float(a.mean()), float(b.mean())
            sizeable.append(Change(name, place, *means, unpaired_ratio(a, b)))
    steps_j = [max(run.sample_j for run in runs) / len(runs) for runs in sides]
    knows_noise = min(map(len, sides)) >= _ENOUGH_PROFILES

    def stands_out(change: Change) -> bool:
        means = change.baseline_j, change.self_j
        if knows_noise and change.ratio.low is not None and not change.ratio.is_clear_of(1):
            return False
        margin_j = count_margin(means, steps_j, comparisons=len(sizeable))
        least_j = max(margin_j, _LEAST_OF_ALL * whole_j, _LEAST_OF_ITSELF * max(means))
        return bool(abs(change.change_j) > least_j)

    return sorted(filter(stands_out, sizeable), key=lambda change: -abs(change.change_j))
