"""What the oracle needs to know of each firmware image."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.experiment.objectives import cost
from wattline.predictors.cortex.board import load_board
from wattline.predictors.cortex.firmware import price_firmware, require_emulator

_NOT_RUN = ("static", "trace")


class Results(NamedTuple):
    """What a run computed, as far as it can be seen."""

    output: bytes
    exit_status: int | None
    return_value: str | None  # as text, so that NaN equals NaN
    variables: Mapping[str, bytes]
    ending: str

    @property
    def are_telling(self) -> bool:
        """An exit status of 0 alone may be from a program that checks nothing."""
        return (
            bool(self.output or self.variables or self.exit_status) or self.return_value is not None
        )

    def difference(self, other: "Results") -> str | None:
        for name, value in self.variables.items():
            if other.variables.get(name) != value:
                return f"variable {name}"
        is_unseen = None in (self.exit_status, other.exit_status)  # as where main was inlined
        if is_unseen and self._replace(exit_status=None).are_telling:
            other = other._replace(exit_status=self.exit_status)
        differing = (name for name, a, b in zip(self._fields, self, other, strict=True) if a != b)
        return next((name.replace("_", " ") for name in differing), None)


class Estimate(NamedTuple):
    name: str
    board: str
    energy_j: float | None  # None on a board whose power is unknown
    duration_s: float
    cycles: int
    instructions: int
    power_model: Mapping[str, Any] | None  # with the shares that each tier priced
    results: Results | None  # None if it was not run
    caveats: Sequence[Caveat]
    origin: str = "predicted"

    @property
    def power_w(self) -> float | None:
        return self.energy_j / self.duration_s if self.energy_j and self.duration_s else None

    def cost(self, objective: str = "energy") -> float:
        """Where power is unknown, time stands in for energy."""
        found = cost(objective, self.energy_j or self.duration_s, self.duration_s)
        assert found is not None
        return found

    def figures(self) -> dict[str, Any]:
        names = ("name", "energy_j", "duration_s", "power_w", "cycles", "instructions")
        shares = self.power_model and self.power_model["shares"]
        return {name: getattr(self, name) for name in names} | {"shares": shares}


def refuse_options_of_one_image(options: Mapping[str, Any]) -> None:
    if options.keys() & {"trace", "battery_ah", "battery_wh", "duty", "period_s"}:
        raise WattlineError("a trace or a battery is for one image: give it to `wattline predict`")


def estimate(path: str | os.PathLike[str], board: Any, **options: Any) -> Estimate:
    """`options` are those of `price_firmware`."""
    bill = price_firmware(path, board, **options)
    run, total = bill.execution, bill.total
    returned = None if run.return_value is None else repr(run.return_value)
    results = Results(run.output, run.exit_status, returned, run.variables, run.ending)
    return Estimate(
        os.fspath(path),
        bill.board.name,
        total.energy_j,
        total.seconds,
        total.cycles,
        total.instructions,
        bill.fitted.facts["power_model"] if bill.fitted else None,
        None if run.ending in _NOT_RUN else results,
        [*(one for one in run.caveats if one.code != "stacks_truncated"), *bill.power_caveats()],
    )


def estimate_all(
    images: Sequence[str | os.PathLike[str]], board: Any, options: dict[str, Any]
) -> list[Estimate]:
    require_emulator()
    refuse_options_of_one_image(options)
    board, estimates = load_board(board), []
    for path in images:
        try:
            estimates.append(estimate(path, board, **options))
        except WattlineError as error:
            name = os.fspath(path)
            raise WattlineError(str(error) if name in str(error) else f"{name}: {error}") from None
    if len({one.energy_j is None for one in estimates}) > 1:
        unknown = next(one for one in estimates if one.energy_j is None)
        raise WattlineError(
            f"the board has no current for the clock or sleep of {unknown.name}, as it has for the "
            "others: give --current or --sleep-current"
        )
    return estimates


def caveats_of(estimates: Sequence[Estimate]) -> list[Caveat]:
    """Once if it holds for all, and else with the name of the first image that it holds for."""
    found: dict[str, Caveat] = {}
    for one in estimates:
        for caveat in one.caveats:
            if caveat.code not in found:
                is_common = all(caveat in other.caveats for other in estimates)
                named = caveat._replace(message=f"{one.name}: {caveat.message}")
                found[caveat.code] = caveat if is_common else named
    by_time = Caveat("ranked_by_time", "With the power unknown, time stands in for energy.")
    return [*found.values(), *[by_time] * (estimates[0].energy_j is None)]
