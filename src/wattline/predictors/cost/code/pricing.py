"""Prices each loop of the compiled code by the largest of throughput, latency and memory time."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wattline.predictors.c.syntax import Place
from wattline.predictors.cost.caches import Level
from wattline.predictors.cost.code.counts import SourceCounts, SourceLoop
from wattline.predictors.cost.code.footprint import IRREGULAR, Footprints
from wattline.predictors.cost.code.heap import Heap
from wattline.predictors.cost.code.pipeline import Chains, Link, Pipeline
from wattline.predictors.cost.code.trace import Pass, Run, Sample, Visit
from wattline.predictors.cost.code.traffic import Traffic, Work
from wattline.predictors.cost.code.values import Guess
from wattline.predictors.cost.estimate import LoopCost
from wattline.predictors.cost.table import MachineTable

_DELAY = 1e6  # cycles added to an instruction, to see whether it lies on a chain
_FORESEEN_TRIPS = 64  # branch predictors foresee the end of a loop up to about this long
_MEMORY_BOUND = 1.3  # times the core's own time


class _Waits(NamedTuple):
    chains: Chains
    chased: float  # irregular loads on the chain between iterations
    serial: frozenset[object]  # inner loops whose chain goes on from one entry to the next


class _Entry(NamedTuple):
    """How a loop is reached."""

    times: float = 1.0
    levels: tuple[Level, ...] = ()
    owner: SourceLoop | None = None  # which bears the loops that the compiler made
    guessed: bool = False  # data decide how often
    sampled: bool = False  # a few of an outer loop's iterations stand for others that differ
    joined: float = 1.0  # the entries that one chain runs through
    new_shares: tuple[Mapping[int, float], ...] = ()  # of the blocks that each outer loop allocates


class Pricing:
    def __init__(self, table: MachineTable, counts: SourceCounts) -> None:
        self._table, self._counts = table, counts
        self._pipeline, self._footprints = Pipeline(table), Footprints(counts)
        self._traffic, self._heap = Traffic(table, self._footprints), Heap()
        self._costs: dict[SourceLoop | None, LoopCost] = defaultdict(LoopCost)
        self._iterations: dict[SourceLoop | None, float] = defaultdict(float)
        self._guessed: set[SourceLoop | None] = set()
        self._sampled: set[SourceLoop | None] = set()
        self._waits: dict[object, _Waits] = {}

    def price(self, body: Pass) -> list[LoopCost]:
        self._run(Run(None, None, [Sample(0, 1, body)]), _Entry())
        for source, cost in self._costs.items():
            cost.nodes = source.nodes if source else []
            if source and self._iterations[source]:
                missing = source.iterations / self._iterations[source]
                # A compiler may merge a few iterations into one, but it never adds any.
                is_off = source in self._sampled and not 0.8 < missing < 5
                cost.scale(missing if is_off or source in self._guessed else 1)
        return list(self._costs.values())

    def _run(self, run: Run, entry: _Entry) -> None:
        owner, trips = run.source or (entry.owner if run.loop else None), run.trips
        if not trips:
            return
        guessed = entry.guessed or not run.counted or run.weight != 1
        if run.source:
            last = run.samples[-1].body
            only_tests = len(last.visits) < len(run.typical.body.visits) and not last.runs
            rounds = trips - (run.counted and only_tests)
            self._iterations[owner] += entry.times * rounds * run.unrolling
            self._guessed.update([owner] if guessed else [])
            self._sampled.update([owner] if entry.sampled else [])
        cost, sampled = self._costs[owner], entry.sampled or not run.exhaustive
        shares = (*entry.new_shares, self._heap.new_shares(run))
        for _, stands_for, body in (one for one in run.samples if one.stands_for):
            times, levels = entry.times * stands_for, entry.levels
            if body.runs or body.transfers:
                distance = self._footprints.total_bytes(self._footprints.of_pass(body))
                levels = (*levels, Level(distance, self._fresh(run), self._footprints.gapped(run)))
            for one in body.transfers:
                cost.add_memory(
                    one.site[1].place, times * one.weight * self._traffic.transfer_s(one, levels)
                )
            for one in body.allocations:
                new = math.prod(share.get(one.target, 1) for share in shares)
                cost.add_memory(
                    one.site[1].place, self._traffic.page_faults_s(one, times * one.weight, new)
                )
            serial = self._waits_of(run).serial if body.runs else ()
            for inner in body.runs:
                joined = trips if inner.loop in serial else 1
                entries = times * inner.weight
                self._run(inner, _Entry(entries, levels, owner, guessed, sampled, joined, shares))
        self._own_time(run, entry.times, entry.levels, entry.joined, cost)

    def _fresh(self, run: Run) -> dict[object, float]:
        asked = self._footprints.asked_lines(run.typical.body)
        whole = self._footprints.lines_by_array(self._footprints.of_run(run))
        return {
            array: min(lines / (asked[array] * run.trips), 1)
            for array, lines in whole.items()
            if asked[array]
        }

    def _own_time(
        self, run: Run, entries: float, levels: Sequence[Level], joined: float, cost: LoopCost
    ) -> None:
        table, trips, waits = self._table, run.trips, self._waits_of(run)
        units, effort, instructions, surprises = self._demand(run)
        units["jump"] = max(units["jump"], trips * table.short_loop_cycles[0])
        units["instruction"] = trips * self._pipeline.intake(units["instruction"] / trips)
        throughput = max(units.values())
        # The core starts on what follows a chain as soon as that is within its window.
        window, each = table.window_instructions, instructions / trips
        chain = trips * waits.chains.carried
        latency = chain * instructions / (instructions + window / joined)
        if run.loop and trips > 1 and (not run.counted or trips > _FORESEEN_TRIPS):
            throughput += table.mispredict_cycles
            latency = min(latency + table.mispredict_cycles, chain)  # the chain goes on meanwhile
        size = run.typical.body.size if run.typical.body.runs else each
        latency = max(latency, trips * waits.chains.longest * size / (size + window))
        work = Work(
            instructions,
            throughput / table.clock_hz,
            latency / table.clock_hz,
            waits.chased,
            surprises,
        )
        seconds, irregular = self._traffic.loop_s(run, levels, work)
        bounds = {"throughput": work.throughput_s, "latency": work.latency_s}
        is_memory = seconds > _MEMORY_BOUND * max(bounds.values())
        lost_s = surprises * table.mispredict_cycles / table.clock_hz
        cost.by_bound["memory" if is_memory else max(bounds, key=bounds.__getitem__)] += (
            entries * seconds
        )
        cost.by_bound["branches"] += entries * lost_s
        total_s, whole = entries * (seconds + lost_s), sum(effort.values())
        for place, share in effort.items() if whole else [(None, whole := 1.0)]:
            cost.by_place[place] += total_s * share / whole
        for place in irregular:
            cost.irregular[place] += total_s / len(irregular)
        cost.irregular_misses_s += entries * sum(irregular.values())

    def _demand(self, run: Run) -> tuple[dict[str, float], dict[Place | None, float], float, float]:
        """In one entry: cycles by unit and by line, instructions, and mispredictions."""
        units: dict[str, float] = defaultdict(float)
        effort: dict[Place | None, float] = defaultdict(float)
        instructions = surprises = 0.0
        for _, stands_for, body in run.samples:
            surprises += stands_for * body.surprises
            for block, weight, _, _ in body.own if stands_for else ():
                demand, times = self._pipeline.demand(block), stands_for * weight
                instructions += times * len(block.instructions)
                for unit, cycles in demand.units.items():
                    units[unit] += times * cycles
                for place, cycles in demand.by_place.items():
                    effort[place] += times * cycles
        return units, effort, instructions, surprises

    def _waits_of(self, run: Run) -> _Waits:
        body = run.typical.body
        path = (one.block if isinstance(one, Visit) else one.loop for one in body.visits)
        moving = sum(bool(one.stride) for one in self._footprints.movements(run).values())
        key = (moving, *path)  # a single iteration shows no strides
        if key not in self._waits:
            links, irregular = self._links(run, body.own)
            chains = self._pipeline.chains(links)
            if not run.loop:
                chains = chains._replace(carried=0.0)
            chased = self._pipeline.chains(links, irregular, _DELAY).carried if irregular else 0
            serial = frozenset(
                one.loop for one in body.runs if run.loop and self._is_serial(run, one)
            )
            self._waits[key] = _Waits(chains, chased / _DELAY, serial)
        return self._waits[key]

    def _links(self, run: Run, visits: Sequence[Visit]) -> tuple[list[Link], set[int]]:
        movements, links, irregular = self._footprints.movements(run), list[Link](), set()
        for block, weight, reached, callers in visits:
            addresses = iter(reached)
            for one in block.instructions:
                if not one.memory:
                    links.append(Link(one, weight))
                    continue
                movement = movements.get((callers, one))
                if movement and movement.pattern in IRREGULAR and one.loads:
                    irregular.add(len(links))
                # An inner loop's element of an array is another in each outer iteration.
                moving = 1 << 20 if one.memory.base not in ("rsp", "rbp", "") else 0
                address, stride = next(addresses), movement.stride if movement else moving
                if movement and abs(stride) < 1:
                    stride = movement.first_step
                if type(address) is Guess and self._counts.scatters(one.place):
                    stride = moving  # data seldom choose the same element twice running
                links.append(Link(one, weight, address, stride))
        return links, irregular

    def _is_serial(self, outer: Run, inner: Run) -> bool:
        if inner.typical.body.runs or not inner.loop:
            return False
        visits: list[Visit] = []
        slowest = self._waits_of(inner).chains.slowest
        for one in outer.typical.body.visits:
            if isinstance(one, Visit):
                visits.append(one)
            elif one is inner:
                slowest += sum(len(visit.block.instructions) for visit in visits)
                visits += inner.typical.body.own
        links, _ = self._links(outer, visits)
        return self._pipeline.chains(links, {slowest}, _DELAY).carried > _DELAY / 2
