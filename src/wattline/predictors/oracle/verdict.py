"""Which of several firmware images uses less energy."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.experiment.objectives import check_objective
from wattline.predictors.oracle.images import Estimate, caveats_of, estimate_all

DEFAULT_MARGIN = 0.02  # on a real board, smaller differences had the right sign by chance alone


class Judged(NamedTuple):
    image: Estimate
    ratio: float  # of its objective to the baseline's
    verdict: str  # `baseline`, `less`, `more` or `indistinguishable`
    differs_in: str | None  # which of its results is not the baseline's

    def to_dict(self) -> dict[str, Any]:
        judged = {"ratio": self.ratio, "verdict": self.verdict, "differs_in": self.differs_in}
        return self.image.figures() | judged


@dataclass
class Judgement:
    candidates: list[Judged]
    objective: str
    margin: float
    fail_above: float | None
    caveats: list[Caveat]

    @property
    def best(self) -> Judged:
        return min(self.candidates, key=lambda one: one.ratio)

    @property
    def passed(self) -> bool:
        limit = math.inf if self.fail_above is None else 1 + self.fail_above
        return all(one.ratio <= limit for one in self.candidates)

    def to_dict(self) -> dict[str, Any]:
        return {
            "origin": "predicted",
            "board": self.best.image.board,
            "objective": self.objective,
            "margin": self.margin,
            "best": self.best.image.name,
            "passed": self.passed,
            "candidates": [one.to_dict() for one in self.candidates],
            "caveats": [caveat._asdict() for caveat in self.caveats],
        }


def oracle(
    *images: str | os.PathLike[str],
    board: Any,
    objective: str = "energy",
    margin: float = DEFAULT_MARGIN,
    fail_above: float | None = None,
    same_output: bool = False,
    **options: Any,
) -> Judgement:
    """Tells whether each image uses less than the first. docs/oracle.md has the details.

        oracle("O2.elf", "Os.elf", board="stm32f407").candidates[1].verdict

    A difference within `margin` is `indistinguishable`. Other keywords, such as `function`, are
    those of `predict` for firmware.
    """
    if len(images) < 2:
        raise WattlineError("give two or more images to compare, or a table with --measured")
    check_objective(objective)
    if not (0 <= margin < math.inf and 0 <= (fail_above or 0) < math.inf):
        raise WattlineError("a margin or a limit cannot be below 0")
    estimates = estimate_all(images, board, options)
    baseline, *others = estimates
    candidates = [Judged(baseline, 1.0, "baseline", None)]
    for one in others:
        ratio = one.cost(objective) / baseline.cost(objective)
        verdict = "indistinguishable" if abs(ratio - 1) <= margin else ("less", "more")[ratio > 1]
        differs = one.results and baseline.results and baseline.results.difference(one.results)
        if differs and same_output:
            raise WattlineError(f"{one.name} and {baseline.name} differ in their {differs}")
        candidates.append(Judged(one, ratio, verdict, differs or None))
    if same_output and baseline.results is None:
        raise WattlineError("--same-output needs the images to be run in the emulator")
    caveats = [*_different_work(candidates), *caveats_of(estimates)]
    return Judgement(candidates, objective, margin, fail_above, caveats)


def _different_work(candidates: Sequence[Judged]) -> list[Caveat]:
    first = next((one for one in candidates if one.differs_in), None)
    if first is None:
        return []
    message = (
        f"{first.image.name} and the baseline differ in their {first.differs_in}, so they may not "
        "do the same work."
    )
    return [Caveat("different_output", message)]
