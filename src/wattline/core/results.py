"""The parts that a profile is made of. Times are seconds since the node's run began."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints, part_within
from wattline.core.calltree import CallTree
from wattline.core.caveat import Caveat
from wattline.core.domain import ORIGINS_STRONGEST_FIRST, Origin

IDLE_ORIGINS_STRONGEST_FIRST = ("calibration", "idle_intervals", "model", "prior")
NETWORK = "(network)"  # the node, process and thread that stand for it
COMPUTING, UNTOLD = -1, -2  # in place of an MPI call
_NO_AMOUNTS: Mapping[str, Floats] = {}


class Split(NamedTuple):
    """Where a total went. The last four add up to the first; None is unknown."""

    total_j: float | None = None
    idle_j: float | None = None
    active_j: float | None = None
    others_j: float | None = None
    unattributed_j: float | None = None

    @property
    def energy_j(self) -> float | None:
        if self.idle_j is None or self.active_j is None:
            return self.total_j
        return self.idle_j + self.active_j

    def fields(self) -> dict[str, float | None]:
        return {"energy_j": self.energy_j, **self._asdict()}


def add_splits(splits: Iterable[Split]) -> Split:
    columns = zip(*(split for split in splits if split.total_j is not None), strict=True)
    return Split(*(None if None in column else sum(column) for column in columns))


class DomainResult(NamedTuple):
    name: str
    component: str
    origin: Origin
    method: str
    inside: str | None
    counted: bool  # whether it is one of the non-overlapping domains that make the total
    split: Split
    times: Floats
    cumulative_j: Floats
    cumulative_seen_s: Floats  # rises more slowly than `times` across a gap
    # At the node's `edges`. What the three leave of the total is unattributed.
    cumulative_idle_j: Floats
    cumulative_active_j: Floats
    cumulative_others_j: Floats
    idle_w: float | None = None
    idle_origin: str | None = None
    error_range: tuple[float, float] | None = None  # multipliers, for an estimate


def weakest_origin(domains: Iterable[DomainResult]) -> Origin:
    origins = {domain.origin for domain in domains}
    return max(origins, key=ORIGINS_STRONGEST_FIRST.index, default="modelled")


def weakest_idle_origin(origins: Iterable[str | None]) -> str | None:
    return max(filter(None, origins), key=IDLE_ORIGINS_STRONGEST_FIRST.index, default=None)


class Process(NamedTuple):
    pid: int | None
    name: str
    parent_pid: int | None = None
    command: str | None = None
    rank: int | None = None


class Thread(NamedTuple):
    tid: int | None
    name: str
    process: int  # an index into the node's processes


class Costs(NamedTuple):
    """The program's active energy, in pieces that each belong to one thread and one stack."""

    thread: Ints
    stack: Ints
    start: Floats
    end: Floats
    cpu_s: Floats
    joules: Floats


class RegionCosts(NamedTuple):
    """Stretches in which a thread had a region open. A stretch may fold many short calls."""

    names: list[str]
    region: Ints
    thread: Ints
    start: Floats
    end: Floats
    calls: Floats
    duration_s: Floats
    cpu_s: Floats
    active_j: Floats
    idle_j: Floats
    counters: Mapping[str, Floats] = _NO_AMOUNTS
    mpi: Mapping[str, Floats] = _NO_AMOUNTS  # the amounts of `MpiCalls`
    unfollowed: frozenset[str] = frozenset()  # marked by threads whose work was not seen


class MpiCalls(NamedTuple):
    names: list[str]
    call: Ints  # for each of the costs: an index into the names, COMPUTING or UNTOLD

    def amounts(self, costs: Costs) -> dict[str, Floats]:
        inside = self.call >= 0
        return {
            "mpi_j": costs.joules * inside,
            "mpi_s": costs.cpu_s * inside,
            "told_s": costs.cpu_s * (self.call != UNTOLD),
        }


class Placing(NamedTuple):
    """Where a node's run lies on its job's timeline."""

    offset_s: float = 0.0
    start_unix_s: float | None = None
    method: str | None = None
    uncertainty_s: float | None = None


class NodeProfile(NamedTuple):
    name: str
    duration_s: float
    edges: Floats  # the times between which energy was shared out
    domains: list[DomainResult]
    processes: list[Process]
    threads: list[Thread]
    thread_idle_j: Floats
    thread_lifetimes: tuple[Floats, Floats]
    tree: CallTree
    costs: Costs
    counters: Mapping[str, Floats]  # each counter's counts in each of the costs
    regions: RegionCosts
    sources: Mapping[str, Mapping[int, str]]  # file, then line number
    source_lengths: Mapping[str, int]
    usage: Mapping[str, Floats]  # `time_s`, and rates over the interval that ends at each time
    method: str  # how active energy was shared: `regression` or `time_shares`
    lag_s: float
    caveats: list[Caveat]
    mpi: MpiCalls | None = None
    gaps: Floats = np.empty((0, 2))  # start and end of each time that a counted sensor missed
    placing: Placing = Placing()
    is_network: bool = False  # it stands for the switches between a job's nodes
    is_thinned: bool = False  # coarsened over time, to fit a large job in memory

    @property
    def end_s(self) -> float:
        return self.placing.offset_s + self.duration_s

    def unseen(self, start: Floats, end: Floats) -> Floats:
        """The part of the time from each start to its end that lies in gaps."""
        return part_within(start, end, self.gaps)

    @property
    def counted(self) -> list[DomainResult]:
        """The domains that make up the total."""
        return [one for one in self.domains if one.counted and one.split.total_j is not None]

    @property
    def origin(self) -> Origin:
        return weakest_origin(self.counted)

    @property
    def split(self) -> Split:
        return add_splits(domain.split for domain in self.domains if domain.counted)
