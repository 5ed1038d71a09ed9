"""Ratios of predictions. They have no runs to show the noise, so their own ranges stand for it."""

import math

from wattline.analysis.predicted import PredictedProfile
from wattline.experiment.objectives import OBJECTIVES
from wattline.experiment.statistics import Estimate

_POWERS = OBJECTIVES | {"power": (1, -1)}


def predicted_ratio(baseline: PredictedProfile, other: PredictedProfile, metric: str) -> Estimate:
    """On one machine, an error in its power or speed moves both alike, and so is left out."""
    of_energy, of_time = _POWERS[metric]
    sides = (baseline, other)
    if not all(one.duration_s and (one.energy_j or not of_energy) for one in sides):
        return Estimate(None)
    a, b = ((one.energy_j or 1.0) ** of_energy * one.duration_s**of_time for one in sides)
    of_power = of_energy * (baseline.target != other.target)
    doubts = [_doubts(one, baseline.target == other.target) for one in sides]
    reach = math.hypot(
        *((of_energy + of_time) * time for time, _ in doubts),
        *(of_power * power for _, power in doubts),
    )
    return Estimate(b / a, b / a / math.exp(reach), b / a * math.exp(reach))


def _doubts(profile: PredictedProfile, one_machine: bool) -> tuple[float, float]:
    """Half the width of the ranges of time and of power, on a log scale."""
    time, energy = (
        math.log(bounds[1] / max(bounds[0], 1e-6 * bounds[1])) / 2 if bounds and bounds[1] else 0.0
        for bounds in (profile.duration_range_s, profile.energy_range_j)
    )
    own = profile.facts.get("own_doubt") if one_machine else None
    return math.log(own) if own else time, max(energy - time, 0.0)
