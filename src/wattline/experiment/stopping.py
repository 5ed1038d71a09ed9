"""Repeats rounds until the answer is clear or the budget is spent."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.experiment.footing import aligned
from wattline.experiment.gate import Gate
from wattline.experiment.objectives import check_objective
from wattline.experiment.samples import Sample
from wattline.experiment.standings import Standing, failure_of, standings
from wattline.experiment.statistics import FINAL_RISK, LAST_RISK, Estimate, early_risk

DEFAULT_MAX_RUNS, DEFAULT_MAX_TIME_S = 100, 20.0
# Unless the user sets a time, slow programs get the rounds that it takes to see 5% at 2% noise.
_USUAL_LEAST_RUNS, _LEAST_RUNS = 10, 2
_NEGLIGIBLE = 0.01


class Plan(NamedTuple):
    objective: str = "energy"
    runs: int | None = None  # exactly this many rounds
    max_runs: int | None = None
    max_time_s: float | None = None
    gate: Gate = Gate()
    allow_failures: bool = False

    def validate(self) -> None:
        check_objective(self.objective)
        if self.runs is not None and (self.max_runs, self.max_time_s) != (None, None):
            raise WattlineError("give either an exact number of runs or limits on them, not both")
        for count in (self.runs, self.max_runs):
            if count is not None and count < 1:
                raise WattlineError(f"the number of runs must be 1 or more, not {count}")
        if self.max_time_s is not None and not 0 < self.max_time_s < math.inf:
            raise WattlineError(f"the time must be above 0 seconds, not {self.max_time_s:g}")
        self.gate.validate()

    def rounds_allowed(self, done: int, spent_s: float) -> tuple[int, str]:
        """How many rounds the budget allows at this pace, and which limit says so."""
        most = self.runs or self.max_runs or DEFAULT_MAX_RUNS
        if self.runs or (self.max_runs and not self.max_time_s) or not spent_s:
            return most, "runs"
        affordable = int((self.max_time_s or DEFAULT_MAX_TIME_S) / spent_s * done)
        affordable = max(affordable, _LEAST_RUNS if self.max_time_s else _USUAL_LEAST_RUNS)
        return min((most, "runs"), (affordable, "time"))

    def standings(self, samples: Sequence[Sample], risk: float) -> list[Standing]:
        return standings(aligned(samples), self.objective, risk, self.allow_failures)


def repeat(
    samples: Sequence[Sample], plan: Plan, run_round: Callable[[int], float]
) -> tuple[float, str]:
    """`run_round` is told how many rounds may be left, adds a trial to each sample still being
    run, and returns the seconds spent so far. Returns the risk to judge at, and why it stopped."""
    done, spent_s = 0, 0.0
    out = [failure_of(sample.trials, plan.allow_failures) for sample in samples]
    while True:
        allowed, limit = plan.rounds_allowed(done, spent_s)
        if done >= allowed:
            return (FINAL_RISK if plan.runs else LAST_RISK), limit
        if done and plan.runs is None and (risk := early_risk(done)):  # noqa: SIM102
            if _is_clear(plan.standings(samples, risk), plan.gate):
                return risk, "clear"
        spent_s = run_round(allowed - done)
        done += 1
        out = [
            earlier or failure_of(sample.trials[-1:], plan.allow_failures)
            for earlier, sample in zip(out, samples, strict=True)
        ]
        if out[0] or all(out[1:] or [None]):
            return LAST_RISK, "failure"


def _is_clear(found: Sequence[Standing], gate: Gate) -> bool:
    if not all(finding.certain for finding in gate.findings(found)):
        return False
    if gate.fail_above is not None or found[0].failure:
        return True
    if len(found) == 1:  # a baseline for later, or a budget
        mean = found[0].means[found[0].objective]
        return gate.is_set or _is_near(mean, mean.value or 0.0)
    return all(one.failure or one.ratio.is_clear_of(1) or _is_near(one.ratio, 1) for one in found)


def _is_near(estimate: Estimate, level: float) -> bool:
    low, high = level * (1 - _NEGLIGIBLE), level * (1 + _NEGLIGIBLE)
    return estimate.is_above(low) and estimate.is_below(high)
