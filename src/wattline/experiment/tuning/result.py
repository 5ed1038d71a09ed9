"""What a search found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from wattline.core.caveat import Caveat
from wattline.experiment.parameters import Params
from wattline.experiment.statistics import Estimate
from wattline.experiment.trial_log import Trial
from wattline.experiment.tuning.goal import Goal


class Setting(NamedTuple):
    """Means over `runs`. A setting that failed has no figures."""

    params: Params
    energy_j: float | None = None
    duration_s: float | None = None
    runs: int = 1
    status: str = "ok"
    error: str | None = None

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Setting":
        params = dict(trials[0].params)
        if failed := next((trial for trial in trials if not trial.ok), None):
            return cls(params, None, None, len(trials), failed.status, failed.error)
        energies = [trial.energy_j for trial in trials if trial.energy_j is not None]
        durations = [trial.duration_s for trial in trials if trial.duration_s is not None]
        means = (fmean(values) if values else None for values in (energies, durations))
        return cls(params, next(means), next(means), len(trials))

    @property
    def power_w(self) -> float | None:
        return self.energy_j / self.duration_s if self.energy_j and self.duration_s else None

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"power_w": self.power_w}


@dataclass
class Tuning:
    goal: Goal
    best: Setting
    settings: list[Setting]  # in the order tried; finalists have their later means
    finalists: list[Setting]
    default: Setting | None
    gain: Estimate | None  # the best's objective over the default's
    reference_s: float | None  # what a slow-down is counted from
    space_size: int | None  # None: too large to count
    exhaustive: bool
    origin: str = "measured"
    covers: list[str] | None = None
    caveats: list[Caveat] = field(default_factory=list)
    flags: list[str] | None = None  # from a search over compiler flags: those to keep
    skipped_builds: int | None = None  # and how many gave a binary that was known already

    @property
    def trials(self) -> int:
        return len(self.settings)

    @property
    def visited(self) -> list[Params]:
        return [setting.params for setting in self.settings]

    @property
    def verdict(self) -> str | None:
        """Of the best against the default. None without a default, or without an interval."""
        if self.best is self.default:
            return "baseline"
        return self.gain.verdict if self.gain and self.gain.low is not None else None

    @property
    def pareto(self) -> list[Setting]:
        """Those that no other beats in both time and energy, the fastest first."""
        # One that seems to beat the best lost to the finalists on equal terms, in a single run.
        least = self.goal.cost(self.best) if self.finalists else 0
        credible = [
            one
            for one in self.settings
            if self.goal.cost(one) >= least or one in self.finalists or not self.is_within_caps(one)
        ]
        front, least_j = [], math.inf
        for setting in sorted(credible, key=lambda one: (one.duration_s or 0, one.energy_j or 0)):
            if setting.duration_s and setting.energy_j and setting.energy_j < least_j:
                front.append(setting)
                least_j = setting.energy_j
        return front

    def is_within_caps(self, setting: Setting) -> bool:
        return self.goal.overshoot(setting, self.reference_s) <= 1

    def to_dict(self) -> dict[str, Any]:
        def full(setting: Setting) -> dict[str, Any]:
            within = self.is_within_caps(setting) if setting.status == "ok" else None
            return setting.to_dict() | {"within_caps": within}

        gain = self.gain and dict(zip(("ratio", "ratio_low", "ratio_high"), self.gain, strict=True))
        of_flags = {"flags": self.flags, "skipped_builds": self.skipped_builds}
        return {
            **self.goal._asdict(),
            "origin": self.origin,
            "covers": self.covers,
            "best": full(self.best),
            "default": self.default and full(self.default),
            "gain": gain and gain | {"verdict": self.verdict},
            **(of_flags if self.flags is not None else {}),
            "trials": self.trials,
            "space_size": self.space_size,
            "exhaustive": self.exhaustive,
            "visited": self.visited,
            "settings": [*map(full, self.settings)],
            "finalists": [*map(full, self.finalists)],
            "pareto": [*map(full, self.pareto)],
            "caveats": [caveat._asdict() for caveat in self.caveats],
        }
