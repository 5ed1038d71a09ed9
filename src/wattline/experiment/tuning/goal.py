"""What a search minimises, and within which caps."""

import math
from typing import NamedTuple, Protocol

from wattline.core.errors import WattlineError
from wattline.experiment.objectives import check_objective, cost

_PENALTY = 6  # 1% over a cap counts as 6% more cost, which leads the search back under it


class Figures(Protocol):
    @property
    def energy_j(self) -> float | None: ...

    @property
    def duration_s(self) -> float | None: ...


class Goal(NamedTuple):
    objective: str = "energy"
    max_slowdown: float | None = None  # 0.05 allows 5% more time than the reference takes
    max_power_w: float | None = None  # on average over a run

    def validate(self) -> None:
        check_objective(self.objective)
        if self.max_slowdown is not None and not 0 <= self.max_slowdown < math.inf:
            raise WattlineError("the cap on slow-down must be 0 or more")
        if self.max_power_w is not None and not 0 < self.max_power_w < math.inf:
            raise WattlineError("the cap on power must be above 0 W")

    @property
    def needs_energy(self) -> bool:
        return self.objective != "delay" or self.max_power_w is not None

    @property
    def needs_duration(self) -> bool:
        return self != Goal()

    def cost(self, figures: Figures) -> float:
        """Infinite where a figure that the goal needs is missing."""
        energy_j, duration_s = figures.energy_j, figures.duration_s
        if (self.needs_energy and not energy_j) or (self.needs_duration and not duration_s):
            return math.inf
        return cost(self.objective, energy_j, duration_s) or math.inf

    def overshoot(self, figures: Figures, reference_s: float | None) -> float:
        """By what factor the worse cap is exceeded; 1 within both."""
        factors = [1.0]
        if self.max_slowdown is not None and figures.duration_s and reference_s:
            factors.append(figures.duration_s / (reference_s * (1 + self.max_slowdown)))
        if self.max_power_w is not None and figures.energy_j and figures.duration_s:
            factors.append(figures.energy_j / figures.duration_s / self.max_power_w)
        return round(max(factors), 12)

    def penalised(self, figures: Figures, reference_s: float | None) -> float:
        return self.cost(figures) * self.overshoot(figures, reference_s) ** _PENALTY
