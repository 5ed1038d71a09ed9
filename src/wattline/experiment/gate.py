"""Passes or fails candidates, for continuous integration."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.core.units import quantity
from wattline.experiment.standings import METRICS, Standing


class Finding(NamedTuple):
    letter: str
    rule: str  # fail_above, budget or runs
    passed: bool
    certain: bool  # the whole interval is on one side of the limit
    message: str


class Gate(NamedTuple):
    fail_above: float | None = None  # a share of the baseline: 0.05 for 5%
    budget_j: float | None = None

    @property
    def is_set(self) -> bool:
        return self != Gate()

    def validate(self) -> None:
        if self.fail_above is not None and not 0 <= self.fail_above < math.inf:
            raise WattlineError(f"the limit must be 0% or more, not {self.fail_above:.0%}")
        if self.budget_j is not None and not 0 < self.budget_j < math.inf:
            raise WattlineError(f"the budget must be above 0 J, not {self.budget_j:g}")

    def findings(self, standings: Sequence[Standing]) -> Iterator[Finding]:
        """The baseline is what was, so it is judged only when it stands alone."""
        for one in (standings[1:] or standings) if self.is_set else ():
            if one.failure:
                message = f"{one.letter} did not run correctly: {one.failure.error}."
                yield Finding(one.letter, "runs", False, True, message)
                continue
            if self.fail_above is not None:
                yield _against_baseline(one, self.fail_above)
            if self.budget_j is not None:
                yield _against_budget(one, self.budget_j)


def _against_baseline(one: Standing, limit: float) -> Finding:
    ratio, title = one.ratio, METRICS[one.objective].title
    if ratio.value is None:
        message = f"{one.letter} cannot be judged, as the baseline's {title} reads as nothing."
        return Finding(one.letter, "fail_above", False, False, message)
    over = ratio.value > 1 + limit
    certain = ratio.is_clear_of(1 + limit)
    # Noise alone must not fail a build. With single runs it is unknown, and the figures decide.
    excused = over and ratio.low is not None and ratio.verdict != "more"
    message = (
        f"{one.letter}'s {title} is {ratio.value - 1:+.1%} against the baseline, "
        f"{'above' if over else 'within'} the limit of {limit * 100:+g}%"
    )
    if excused:
        message += ", but cannot be told from noise. Allow more runs"
    elif ratio.low is None:
        message += ", with too few runs to know the noise"
    elif not certain:
        message += ", though its interval spans the limit"
    return Finding(one.letter, "fail_above", not over or excused, certain, f"{message}.")


def _against_budget(one: Standing, budget_j: float) -> Finding:
    energy = one.means["energy"]
    assert energy.value is not None and one.sample.basis
    over = energy.value > budget_j
    message = (
        f"{one.letter} uses {quantity(energy.value, 'J')}, {one.sample.basis.origin}, "
        f"{'above' if over else 'within'} the budget of {quantity(budget_j, 'J')}."
    )
    return Finding(one.letter, "budget", not over, energy.is_clear_of(budget_j), message)
