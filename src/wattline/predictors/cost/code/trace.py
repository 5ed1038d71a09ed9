"""What following the code finds: a few sampled iterations of every loop, with their addresses."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from wattline.predictors.cost.code.counts import SourceLoop
from wattline.predictors.cost.code.graph import Block, CodeLoop
from wattline.predictors.cost.code.x86 import Instruction

Callers = tuple[Instruction, ...]
Site = tuple[Callers, Instruction]  # one instruction on one call path


class Visit(NamedTuple):
    block: Block
    weight: float  # below 1 where data decide the path
    addresses: list[int]  # of the block's accesses
    callers: Callers


class Transfer(NamedTuple):
    """A call of memset, memcpy or malloc, or the like."""

    site: Site
    weight: float
    target: int
    source: int | None
    size: float


@dataclass(eq=False)
class Pass:
    """One iteration, with the functions that it calls, or the whole function."""

    visits: "list[Visit | Run]" = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    allocations: list[Transfer] = field(default_factory=list)
    frees: list[tuple[int, float]] = field(default_factory=list)  # addresses, with weights
    surprises: float = 0  # mispredicted branches
    size: float = 0  # instructions, with those of inner loops

    @property
    def runs(self) -> "list[Run]":
        return [one for one in self.visits if isinstance(one, Run)]

    @property
    def own(self) -> list[Visit]:
        return [one for one in self.visits if isinstance(one, Visit)]


class Sample(NamedTuple):
    iteration: int
    stands_for: float  # iterations
    body: Pass


@dataclass(eq=False)
class Run:
    """One entry into a loop, or with no `loop`, all the calls of a recursion. Its samples are
    complete before `trips` or `typical` is read."""

    loop: CodeLoop | None
    source: SourceLoop | None
    samples: list[Sample]
    weight: float = 1.0
    counted: bool = True  # false where the number of iterations came from the source's counts
    exhaustive: bool = True  # false where the iterations differ, and a few stand for the rest
    unrolling: float = 1.0  # of the source's iterations in one of these
    # Of every access within, where they are told and not found from samples. None is irregular.
    strides: dict[Site, float | None] | None = None

    def condense(self) -> None:
        """One of the iterations that are as long as the typical one stands for them all."""
        typical = self.typical
        alike = [one for one in self.samples if one.body.size == typical.body.size]
        others = [one for one in self.samples if one.body.size != typical.body.size]
        total = sum(one.stands_for for one in alike)
        alike = [one._replace(stands_for=total if one is typical else 0) for one in alike]
        self.samples = sorted(alike + others, key=lambda one: one.iteration)
        del self.trips, self.typical

    @cached_property
    def trips(self) -> float:
        return sum(one.stands_for for one in self.samples)

    @property
    def size(self) -> float:
        return sum(one.stands_for * one.body.size for one in self.samples)

    @cached_property
    def typical(self) -> Sample:
        middle = self.trips / 2
        return max(
            self.samples,
            key=lambda one: (one.stands_for, len(one.body.visits), -abs(one.iteration - middle)),
        )


def addresses(body: Pass) -> dict[Site, int]:
    return {
        (visit.callers, one): address
        for visit in body.own
        for one, address in zip(visit.block.accesses, visit.addresses, strict=True)
    }
