"""What an execution costs in all. This needs no source lines, which are slow to read."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.units import quantity
from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.execution import Clocking, Execution, Step, Stretch
from wattline.predictors.cortex.image import Image

_EXCEPTIONS, _SLEEP, _DEEP_SLEEP = "(exceptions)", "(sleep)", "(deep sleep)"
Figures = tuple[int, int, float, float]  # those of a Cost


@dataclass(slots=True)
class Cost:
    instructions: int = 0
    cycles: int = 0
    seconds: float = 0.0
    joules: float = 0.0  # NaN if a part is unknown

    def add(self, instructions: int, cycles: int, seconds: float, joules: float) -> None:
        self.instructions += instructions
        self.cycles += cycles
        self.seconds += seconds
        self.joules += joules

    @property
    def figures(self) -> Figures:
        return self.instructions, self.cycles, self.seconds, self.joules

    @property
    def energy_j(self) -> float | None:
        return None if math.isnan(self.joules) else self.joules

    def row(self, name: str, **more: Any) -> dict[str, Any]:
        return {
            "name": name,
            "energy_j": self.energy_j,
            "duration_s": self.seconds,
            "instructions": self.instructions,
            "cycles": self.cycles,
            **more,
        }


class Bill:
    """An execution at the board's power: its fitted model's, or else its datasheet's."""

    def __init__(self, execution: Execution, image: Image, board: Board) -> None:
        self.execution, self.image, self.board = execution, image, board
        self.fitted = None
        self._run_w: dict[Clocking, float] = {}
        if board.power_model is not None:
            from wattline.predictors.oracle.model import power_model

            self.fitted = power_model(board.power_model).price(execution.steps)
            pairs = list(zip(execution.steps, self.fitted.watts, strict=True))
            self._fitted_w = {step[:2]: watts for step, watts in pairs}
            cycles = sum(step.cycles for step, _ in pairs) or 1
            self._mean_w = sum(step.cycles * watts for step, watts in pairs) / cycles
        self.by_clocking: dict[Clocking, Cost] = defaultdict(Cost)
        for stretch in execution.stretches:
            cost = self.by_clocking[stretch.clocking]
            for _, figures in self.priced(stretch):
                cost.add(*figures)
        self.between = self._between_instructions()
        self.total = Cost()
        for cost in (*self.by_clocking.values(), *self.between.values()):
            self.total.add(*cost.figures)
        if not self.total.instructions:
            raise WattlineError(f"no instruction of {image.path} ran")

    def priced(self, stretch: Stretch) -> Iterator[tuple[Step, Figures]]:
        is_fitted, watts = self._is_fitted(stretch.clocking), self._watts(stretch.clocking)
        for step in stretch.steps:
            seconds = step.cycles / stretch.clocking.hz
            joules = seconds * (self._fitted_w[step[:2]] if is_fitted else watts)
            yield step, (step.times, step.cycles, seconds, joules)

    @property
    def asleep_s(self) -> float:
        return sum(cost.seconds for name, cost in self.between.items() if name != _EXCEPTIONS)

    def power_caveats(self) -> Iterator[Caveat]:
        """The last says why the energy is unknown, if it is."""
        board = self.board
        if self.fitted:
            yield from self.fitted.caveats
            if not all(map(self._is_fitted, self.by_clocking)):
                hz = quantity(board.clock_hz, "Hz")
                yield Caveat("other_clock", f"the model holds at {hz}, and priced no other clock")
        elif board.supply or board.current_a is not None:
            yield Caveat(
                "datasheet_power" if board.current_a is None else "constant_power",
                f"power is from {board.source or 'the board file'}, not from a measurement of this "
                "code: every instruction draws the same, so energy follows cycles",
            )
        unknown = {name for name, cost in self.between.items() if cost.energy_j is None}
        if _EXCEPTIONS in unknown or any(c.energy_j is None for c in self.by_clocking.values()):
            lack = "no supply current for this clock: give --current and --voltage"
            yield Caveat("power_unknown", f"{board.name} has {lack}")
        elif unknown:
            lack = f"no figure for {min(unknown).strip('()')}: give --sleep-current"
            yield Caveat("power_unknown", f"{board.name} has {lack}")

    def _between_instructions(self) -> dict[str, Cost]:
        execution, costs = self.execution, defaultdict[str, Cost](Cost)
        for clocking, cycles in execution.exception_cycles.items():
            seconds = cycles / clocking.hz
            costs[_EXCEPTIONS].add(0, cycles, seconds, seconds * self._watts(clocking))
        slept = {_SLEEP: execution.sleep_cycles, _DEEP_SLEEP: execution.deep_sleep_cycles}
        for name, by_clocking in slept.items():
            for clocking, cycles in by_clocking.items():
                watts = _or_nan(self.board.sleep_w(clocking, deep=name == _DEEP_SLEEP))
                if seconds := cycles / clocking.hz:
                    costs[name].add(0, 0, seconds, seconds * watts)
        return costs

    def _watts(self, clocking: Clocking) -> float:
        """While running; of a fitted model, the mean."""
        if clocking not in self._run_w:
            self._run_w[clocking] = _or_nan(self.board.run_w(clocking))
        return self._mean_w if self._is_fitted(clocking) else self._run_w[clocking]

    def _is_fitted(self, clocking: Clocking) -> bool:
        return self.fitted is not None and clocking.hz == self.board.clock_hz


def _or_nan(watts: float | None) -> float:
    return math.nan if watts is None else watts
