"""Times the function at small sizes, or on a slice, to see how far off the model is for it.

The model then carries that ratio to the full size, so what grows with size still grows.
"""

import math
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.predictors.c.flow import Flow, Step
from wattline.predictors.c.program import Program
from wattline.predictors.cost.code.counts import is_indirect
from wattline.predictors.cost.estimate import Estimate, LoopCost
from wattline.predictors.cost.slices import Slice, height, slices_of
from wattline.predictors.cost.static import estimate
from wattline.predictors.cost.table import MachineTable
from wattline.predictors.cost.timing import MISLED, Call, Plan, is_misled, timed_program, times_at
from wattline.predictors.cost.toolchain import Build
from wattline.predictors.source import CSource
from wattline.sensors.machine import describe_machine

Values = Mapping[str, float]
_SHORT_S, _LONGEST_S, _SHARE = 0.02, 0.25, 1 / 8  # a probe's predicted time
_MOST_PROBES, _MOST_NAMES, _SMALLEST = 2, 8, 3
_ENOUGH_S, _LIMIT_S, _MOST_STARTS = 1.0, 60, 7
_MOST_CALLS, _UNDISTURBED = 1000, 1.2
_LIKE = 0.1  # a probe this unlike the full run counts a quarter as much as a perfect one


class Probed(NamedTuple):
    factor: float  # on the model's time
    spread: float | None  # of the estimates, on a log scale; None if there were no probes
    rows: list[dict[str, Any]]
    caveats: list[Caveat]


class _Candidate(NamedTuple):
    unlikeness: float
    values: Values
    seconds: float  # predicted
    seen: float  # the share of the full run's time that its error speaks for
    slices: Sequence[Slice] = ()


def run_probes(
    source: CSource, flow: Flow, full: Estimate, table: MachineTable, build: Build
) -> Probed:
    if not table.is_of(describe_machine()):
        raise WattlineError(f"probes run on this machine, and the machine file is of {table.name}")
    probe = partial(_probe, source, flow, full, table, build)
    first = probe(_budget_s(full.seconds))
    # Where the model was far too slow, there is time for a probe that is more like the full run.
    wider_s = _budget_s(full.seconds * first.factor) / first.factor
    is_worth_it = 2 * _budget_s(full.seconds) < min(wider_s, 2 * full.seconds)
    return probe(wider_s) if is_worth_it else first


def _budget_s(seconds: float) -> float:
    return min(max(seconds * _SHARE, _SHORT_S), _LONGEST_S)


def _probe(
    source: CSource, flow: Flow, full: Estimate, table: MachineTable, build: Build, budget_s: float
) -> Probed:
    program, arguments = source.program, source.arguments
    # Indices that are read from memory reach as far in a slice of the work as in all of it.
    accesses = (one for node in flow.walk() if isinstance(node, Step) for one in node.accesses)
    # Under the program's own main, only a parameter can be made smaller than its data.
    entry = program.entry
    is_passed = any(one.name in flow.values for one in entry.parameters)
    can_slice = entry.name != "main" and (arguments is None or is_passed)
    data = flow.values if can_slice and any(map(is_indirect, accesses)) else None
    plan = Plan(arguments, _ENOUGH_S, data, _MOST_CALLS)
    whole = _Candidate(0.0, flow.values, full.seconds, 1.0)
    candidates = [whole]
    if full.seconds > budget_s:
        candidates = []
        if arguments is None and not _depends_on_data(full):
            slices = slices_of(flow, full, program.file_of(program.entry), budget_s)
            candidates += [whole._replace(slices=slices)] if slices else []
        share = budget_s / full.seconds
        for smaller in _smaller(source, flow, share, None if data else arguments):
            small = estimate(program, smaller, table, build, data)
            candidates.append(
                _Candidate(
                    _unlikeness(full, small), smaller.values, small.seconds, _seen(full, small)
                )
            )
    chosen = sorted((one for one in candidates if one.seconds), key=lambda one: one.unlikeness)
    if not chosen:
        message = f"Nothing was probed: no parameter makes {flow.root.name} short enough."
        return Probed(1.0, None, [], [Caveat("not_probed", message)])
    rows: list[dict[str, Any]] = []
    votes: list[float] = []
    alike = [one for one in chosen if one.unlikeness <= 2 * chosen[0].unlikeness + _LIKE]
    for one in (chosen := alike[:_MOST_PROBES]):
        calls = _calls(program, one.values, build, plan._replace(slices=one.slices))
        if is_misled(calls, flow, plan):
            return Probed(1.0, None, [], [MISLED])
        measured_s = _usual_s(times_at(calls, one.values))
        rows.append(
            {"values": dict(one.values), "predicted_s": one.seconds, "measured_s": measured_s}
        )
        if one.slices:
            rows[-1]["sliced_loops"] = [{"line": it.line, "share": it.share} for it in one.slices]
        votes.append(math.log(1 + one.seen * (measured_s / one.seconds - 1)))
    weights = [(_LIKE + one.unlikeness) ** -2 for one in chosen]
    mean = statistics.fmean(votes, weights)
    scatter = statistics.fmean([(vote - mean) ** 2 for vote in votes], weights)
    caveats = [] if arguments is not None or not _depends_on_data(full) else [_RANDOM_DATA]
    # The less a probe is like the full run, the less of its error need carry over.
    spread = math.hypot(math.sqrt(scatter), mean * min(chosen[0].unlikeness, 1) / 2)
    return Probed(math.exp(mean), spread, rows, caveats)


def _calls(program: Program, values: Values, build: Build, plan: Plan) -> list[Call]:
    """A main that ends before enough was timed is started again."""
    if plan.arguments is not None and plan.data not in (None, values):
        plan = plan._replace(enough_s=0)  # a second call would find its slice in the caches
    with timed_program(program, values, build, plan) as timed:
        began, calls = time.monotonic(), timed.run(_LIMIT_S)
        for _ in range(_MOST_STARTS - 1):
            if time.monotonic() - began > _ENOUGH_S or len(calls) >= _MOST_CALLS:
                break
            calls += timed.run(_LIMIT_S)
    return calls


def _usual_s(times: list[float]) -> float:
    """Of the calls that others left alone, as the table is. `times` are shortest first."""
    return statistics.median(one for one in times if one <= _UNDISTURBED * times[len(times) // 20])


_RANDOM_DATA = Caveat(
    "random_data",
    "The probes ran on random data, and this code's time depends on its data. With --learn ARGS "
    "they run the program's own main.",
)


def _depends_on_data(found: Estimate) -> bool:
    lost = sum(cost.by_bound.get("branches", 0) for cost in found.costs)
    return lost > 0.05 * found.seconds or any(cost.irregular for cost in found.costs)


def _smaller(source: CSource, flow: Flow, share: float, arguments: str | None) -> Iterator[Flow]:
    """Each size alone, and all together. They are halved, so a power of two stays one."""
    sizes = [name for name, value in flow.values.items() if value % 1 == 0 and value > _SMALLEST]
    if arguments is not None:
        # main may derive one size from another, and then they move together.
        named = set(re.findall(r"\{([\w.>-]+)\}", arguments))
        groups = [[name] for name in sizes if named >= set(sizes)] + [sizes] * bool(named)
    else:
        groups = [[name] for name in sizes[:_MOST_NAMES]] + [sizes]
    most = flow.work * share
    for names in dict.fromkeys(map(tuple, groups)):
        values, work = dict(flow.values), flow.work
        while halved := {name: values[name] // 2 for name in names if values[name] > _SMALLEST}:
            try:
                smaller = source.flow(values := values | halved)
            except WattlineError:
                break
            if smaller.work <= most:
                yield smaller
            if not most < smaller.work < work:
                break
            work = smaller.work


def _unlikeness(full: Estimate, small: Estimate) -> float:
    """0 if the same loops take the same shares of the time, and run as at full size."""
    theirs = {_key(cost): cost for cost in small.costs}
    within: dict[object, float] = defaultdict(float)
    found = 0.0
    for cost in full.costs:
        share, other = cost.seconds / full.seconds, theirs.get(_key(cost))
        found += abs(share - (other.seconds / small.seconds if other and small.seconds else 0)) / 2
        if other and other.seconds and cost.seconds and cost.nodes:
            found += share * abs(math.log(_iteration_s(cost) / _iteration_s(other)))
        within[cost.nodes[0] if cost.nodes else None] = share
    for cost in full.costs:
        if cost.nodes and (other := theirs.get(_key(cost))) and other.nodes[0].trips:
            # A shorter inner loop changes what stays in the caches; an outer one hardly does.
            loop = cost.nodes[0]
            share = sum(within.get(one, 0) for one in loop.walk())
            found += (
                share
                * abs(math.log(loop.trips / other.nodes[0].trips or 1))
                * 0.2 ** (height(loop) + 1)
            )
    return found


def _seen(full: Estimate, small: Estimate) -> float:
    """An iteration of the full run may wait for misses that the small run does not have."""
    theirs = {_key(cost): _iteration_s(cost) for cost in small.costs}
    shares = (
        cost.seconds * min(theirs.get(_key(cost), 0) / _iteration_s(cost), 1)
        for cost in full.costs
        if cost.seconds
    )
    return sum(shares) / full.seconds


def _iteration_s(cost: LoopCost) -> float:
    return cost.seconds / (sum(one.iterations.value for one in cost.nodes) or 1)


def _key(cost: LoopCost) -> object:
    return (cost.nodes[0].place, height(cost.nodes[0])) if cost.nodes else None
