"""The default model for C: each loop takes the largest of throughput, latency and memory time."""

import math
from collections.abc import Mapping
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.prediction import Prediction
from wattline.predictors.c.flow import Call, Flow
from wattline.predictors.cost import doubts
from wattline.predictors.cost.correction import corrected
from wattline.predictors.cost.estimate import BOUNDS, Estimate
from wattline.predictors.cost.placing import Placing
from wattline.predictors.cost.static import estimate
from wattline.predictors.cost.table import MachineTable
from wattline.predictors.cost.toolchain import Build
from wattline.predictors.source import CSource
from wattline.predictors.tables import Tabulated, spread, tabulate


def predict_costs(
    source: CSource, flow: Flow, table: MachineTable, build: Build, probe: bool, title: str
) -> Prediction:
    """Only `probe` runs code."""
    program = source.program
    if probe:  # the probes meet the core's other users themselves
        table = table._replace(mean_slowdown=1.0)
    found = estimate(program, flow, table, build)
    name = build.with_flags(program.flags[program.files[0]]).name
    caveats = [*flow.caveats, *doubts.caveats(found, table)]
    basis = "the source" if found.obstacle else f"the code of {name}"
    facts = _facts(found, flow, table)
    facts |= {"build": name, "uncorrected_s": found.seconds}
    factor, probe_spread = 1.0, None
    if probe:
        from wattline.predictors.cost.probes import run_probes

        probed = run_probes(source, flow, found, table, build)
        factor, probe_spread, facts["probes"] = probed.factor, probed.spread, probed.rows
        caveats += probed.caveats
        basis += f", and {len(probed.rows)} timed probe{'s' * (len(probed.rows) != 1)}"
    if probe_spread is None and (fit := table.corrections.get(name)) and found.seconds:
        factor = float(corrected(fit, found.seconds)) / found.seconds
        facts["correction"] = fit._asdict()
        message = (
            f"The time is {factor:.2f} times the model's, by the correction that `wattline "
            f"validate` fitted on {fit.kernels} kernels built with {name}."
        )
        caveats.append(Caveat("corrected", message))
    low, high, facts["own_doubt"] = doubts.time_range(found, flow, table, probe_spread)
    power = table.power
    pieces, tables = _tabulated(found, factor, flow, table)
    return Prediction(
        title=title,
        target=table.name,
        pieces=pieces,
        idle_w=power.idle_w,
        time_range=(low, high),
        energy_range=(_together(low, power.low), _together(high, power.high)),
        facts=facts,
        headlines=[("basis", basis), ("bound", _bounds_text(facts["bounds"]))],
        tables=tables,
        caveats=caveats,
    )


def _tabulated(found: Estimate, factor: float, flow: Flow, table: MachineTable) -> Tabulated:
    placing, power = Placing(flow, table.opcode_s), table.power
    costs = [one for one in found.costs if one.seconds]
    extra_w = power.memory_w - power.compute_w
    seconds = placing.shares((one, factor) for one in costs)
    joules = placing.shares(
        (one, factor * (power.compute_w + extra_w * one.by_bound.get("memory", 0) / one.seconds))
        for one in costs
    )
    remarks = {
        loop: {"bound": max(one.by_bound, key=one.by_bound.__getitem__)}
        for one in costs
        for loop in one.nodes
    }
    spent = {
        node: spread(node, seconds[node], joules[node], table.opcode_s)
        for node in flow.walk()
        if node.operations or seconds[node]
    }
    return tabulate(flow, spent, power.idle_w, remarks)


def _facts(found: Estimate, flow: Flow, table: MachineTable) -> dict[str, Any]:
    operations = flow.work
    calls = (node for node in flow.walk() if isinstance(node, Call))
    unpriced = sum(node.work for node in calls if node.name in found.unpriced)
    whole = found.seconds or 1.0
    return {
        "model": "bottleneck",
        "basis": "source" if found.obstacle else "compiled",
        "calibrated": table.calibrated,
        "power_origin": table.power.origin,
        "characterised_pct": 100 * (1 - unpriced / operations) if operations else 100.0,
        "bounds": {
            bound: sum(cost.by_bound.get(bound, 0) for cost in found.costs) / whole
            for bound in BOUNDS
        },
        "irregular": doubts.irregular_places(found),
    }


def _bounds_text(shares: Mapping[str, float]) -> str:
    largest = sorted(shares.items(), key=lambda one: -one[1])
    return (
        ", ".join(f"{name} {share:.0%}" for name, share in largest if share >= 0.005) or "nothing"
    )


def _together(first: float, second: float) -> float:
    """Two independent factors, both on the same side of 1."""
    if not first:
        return 0.0
    logs = math.log(first), math.log(second)
    return math.exp(math.copysign(math.hypot(*logs), sum(logs)))
