"""How far off a prediction may be, and why."""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple

from wattline.core.caveat import Caveat, listed
from wattline.predictors.c.flow import Flow
from wattline.predictors.cost.estimate import Estimate
from wattline.predictors.cost.table import MachineTable

# Factors, either way. They are assumptions; benchmarks/predict.py reports how often they hold.
_BY_BOUND = {"throughput": 1.3, "latency": 1.2, "memory": 1.8, "branches": 3.0}
_IRREGULAR, _UNCALIBRATED, _FROM_SOURCE, _OTHER_ARCHITECTURE = 3.0, 2.0, 1.7, 1.4
_PROBED_SHARE = 0.6  # of the model's own doubt that remains after probes
_WORTH_NAMING = 0.01


class TimeRange(NamedTuple):
    """Multipliers."""

    low: float
    high: float
    own_factor: float  # either way, without the doubts that all code on this machine shares


def time_range(
    estimate: Estimate, flow: Flow, table: MachineTable, probe_spread: float | None
) -> TimeRange:
    """Independent doubts add in quadrature, on a log scale."""
    whole = estimate.seconds or 1.0
    causes = (one for cost in estimate.costs for one in cost.by_bound.items())
    irregular = sum(sum(cost.irregular.values()) for cost in estimate.costs) / whole
    own = math.hypot(
        sum(seconds / whole * math.log(_BY_BOUND[bound]) for bound, seconds in causes),
        irregular * math.log(_IRREGULAR),
        math.log(_FROM_SOURCE) * bool(estimate.obstacle),
    )
    unsteady = math.log(table.unsteadiness) * table.calibrated
    if probe_spread is None:
        shared = math.hypot(
            math.log(_UNCALIBRATED) * (not table.calibrated),
            math.log(_OTHER_ARCHITECTURE)
            * (not estimate.obstacle and table.machine.arch != "x86_64"),
        )
        below, above = shared, math.hypot(shared, unsteady)  # the table is of the core at its best
    else:
        own = math.hypot(_PROBED_SHARE * own, probe_spread)
        below = above = unsteady / 2
    low, high = _count_range(flow)
    # Data in order, or with a pattern, would spare all of these.
    avoidable = sum(
        one.irregular_misses_s + one.by_bound.get("branches", 0) for one in estimate.costs
    )
    avoidable *= probe_spread is None
    return TimeRange(
        low * min(math.exp(-math.hypot(own, below)), max(1 - avoidable / whole, 0.01)),
        high * math.exp(math.hypot(own, above)),
        math.exp(own) * math.sqrt(high / max(low, 1e-6)),
    )


def _count_range(flow: Flow) -> tuple[float, float]:
    sums = [0.0, 0.0, 0.0]
    for node in flow.walk():
        for at in range(3):
            sums[at] += sum(node.operations.values()) * float(node.times[at])
    value, low, high = sums
    return (min(low / value, 1), max(high / value, 1)) if value else (1, 1)


def table_caveats(table: MachineTable) -> list[Caveat]:
    caveats = []
    if not table.calibrated:
        message = (
            "This machine has not been calibrated, so the times are those of a reference machine, "
            f"an AMD Zen 5 at {table.clock_hz / 1e9:.1f} GHz. `wattline calibrate` learns its own."
        )
        caveats.append(Caveat("uncalibrated", message))
    if table.power.origin == "modelled":
        message = f"Power is modelled, not measured. It covers {table.power.covers}."
        caveats.append(Caveat("modelled_power", message))
    return caveats


def caveats(estimate: Estimate, table: MachineTable) -> Iterator[Caveat]:
    yield from table_caveats(table)
    if table.calibrated and table.unsteadiness > 1.2:
        yield Caveat(
            "unsteady_machine",
            f"The core's speed varied by {table.unsteadiness - 1:.0%} during calibration, as it "
            "does when others share it. The prediction is for its best moments.",
        )
    if estimate.obstacle:
        yield Caveat(
            "from_source",
            f"The loops were priced from the source, as plain scalar code: {estimate.obstacle}.",
        )
    elif table.machine.arch != "x86_64":
        yield Caveat(
            "other_architecture",
            f"The costs of this {table.machine.arch} machine were applied to x86-64 instructions.",
        )
    if places := irregular_places(estimate):
        yield Caveat(
            "irregular_access",
            f"Data decide the addresses at {listed(places)}. They are taken to be random, in "
            "arrays as long as the largest size unless declared. The range reaches down to "
            "addresses in order; --probe times them.",
        )
    lost = sum(cost.by_bound.get("branches", 0) for cost in estimate.costs)
    if lost > 0.2 * estimate.seconds:
        yield Caveat(
            "unpredictable_branches",
            f"{lost / estimate.seconds:.0%} of the time is for mispredicted branches. If the data "
            "follow a pattern, it will be less.",
        )
    if estimate.unpriced:
        names = listed(sorted(estimate.unpriced))
        yield Caveat("uncharacterised", f"The time inside {names} is unknown, and is left out.")


def irregular_places(estimate: Estimate) -> list[str]:
    places = (
        place
        for cost in estimate.costs
        for place, seconds in cost.irregular.items()
        if place and seconds > _WORTH_NAMING * estimate.seconds
    )
    return [f"{os.path.basename(file)}:{line}" for file, line in sorted(set(places))]
