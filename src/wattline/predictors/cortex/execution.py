"""What a run of firmware did, and the protocol by which a power model prices it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from wattline.core.caveat import Caveat
from wattline.predictors.cortex.instruction import Instruction


class Clocking(NamedTuple):
    """The settings that decide how long an instruction takes and what the chip draws."""

    hz: float
    wait_states: int = 0
    cache: bool = True
    prefetch: bool = True


class Step(NamedTuple):
    """Every time that one instruction was followed by one other."""

    instruction: Instruction
    following: Instruction | None  # None at the end of the run, and before an exception
    times: int
    cycles: int  # of `instruction`, over all those times


class Stretch(NamedTuple):
    """Steps under one call stack and one clocking."""

    callers: tuple[int, ...]  # addresses of the calls, outermost first
    clocking: Clocking
    steps: Sequence[Step]


@dataclass
class Execution:
    stretches: list[Stretch]
    ending: str  # `exit`, `return`, `halt`, `breakpoint`, `until`, `duration`, `trace` or `static`
    output: bytes = b""  # through semihosting, the UARTs and the ITM
    exit_status: int | None = None  # given to semihosting, or returned by `main`
    return_value: int | float | None = None  # of one function; r0 if its type is not known
    ended_at: int | None = None  # an address
    variables: dict[str, bytes] = field(default_factory=dict)
    # Cycles in which no instruction runs.
    exception_cycles: dict[Clocking, int] = field(default_factory=dict)
    sleep_cycles: dict[Clocking, int] = field(default_factory=dict)
    deep_sleep_cycles: dict[Clocking, int] = field(default_factory=dict)
    caveats: list[Caveat] = field(default_factory=list)

    @cached_property
    def steps(self) -> list[Step]:
        """One for each pair of neighbours, whatever the call stack."""
        merged: dict[tuple[Instruction, Instruction | None], tuple[int, int]] = {}
        for stretch in self.stretches:
            for step in stretch.steps:
                times, cycles = merged.get(step[:2], (0, 0))
                merged[step[:2]] = times + step.times, cycles + step.cycles
        return [Step(*pair, *totals) for pair, totals in merged.items()]

    @property
    def instructions(self) -> int:
        """Those whose condition failed count too, as they do in QEMU."""
        return sum(step.times for one in self.stretches for step in one.steps)

    @property
    def cycles(self) -> int:
        """While awake."""
        in_steps = sum(step.cycles for one in self.stretches for step in one.steps)
        return in_steps + sum(self.exception_cycles.values())


class Pricing(NamedTuple):
    watts: Sequence[float]  # of the whole chip during each step, overhead included
    facts: Mapping[str, Any]  # added to the prediction's summary
    headlines: Sequence[tuple[str, str]] = ()
    caveats: Sequence[Caveat] = ()


class PowerModel(Protocol):
    """Fitted at the clock that its board file gives."""

    def price(self, steps: Sequence[Step]) -> Pricing: ...
