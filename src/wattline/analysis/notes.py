"""Caveats about how a node's energy was shared out."""

from collections.abc import Iterator

import numpy as np

from wattline.analysis.stacks import UNSAMPLED_STACK
from wattline.analysis.tasks import Tasks
from wattline.analysis.watts import Weights
from wattline.core.arrays import numbered, sums
from wattline.core.caveat import Caveat, listed
from wattline.core.recording import NodeRecording
from wattline.core.results import Costs, DomainResult, NodeProfile, RegionCosts
from wattline.core.schema import USAGE
from wattline.core.units import duration

_LEAST_REGION_S = 0.02
_MOST_UNSAMPLED, _MOST_UNSEEN = 0.25, 0.05
_LEAST_NAMED = 0.1  # of the time without a stack
_BUSY_CPUS, _LEAST_BUSY_S = 0.5, 0.2


def unsampled_caveats(costs: Costs, tasks: Tasks) -> Iterator[Caveat]:
    unsampled = np.flatnonzero(costs.stack == UNSAMPLED_STACK)
    unsampled_s, cpu_s = costs.cpu_s[unsampled].sum(), costs.cpu_s.sum()
    if unsampled_s <= max(_MOST_UNSAMPLED * cpu_s, _LEAST_BUSY_S):
        return
    names, name_of = numbered(process.name for process in tasks.processes)
    each_s = sums(name_of[tasks.process_of(costs.thread[unsampled])], costs.cpu_s[unsampled])
    chief = sorted(names[one] for one in np.flatnonzero(each_s > _LEAST_NAMED * unsampled_s))
    where = f" Much of it is in {listed(chief)}." if chief and len(names) > 1 else ""
    yield Caveat(
        "unsampled",
        f"{unsampled_s / cpu_s:.0%} of CPU time has no stack, as when each thread or process "
        f"runs for less than the time between two samples.{where}",
    )


def gap_caveats(node: NodeProfile) -> Iterator[Caveat]:
    if not len(node.gaps):
        return
    spans, count = node.regions, len(node.regions.names)
    unseen_s = sums(spans.region, spans.duration_s * node.unseen(spans.start, spans.end), count)
    cut = np.flatnonzero(unseen_s > _MOST_UNSEEN * sums(spans.region, spans.duration_s, count))
    if len(cut):
        yield Caveat(
            "region_gap",
            "A sensor missed some or all of these regions, whose energy is only that of the time "
            f"it saw: {listed([spans.names[one] for one in cut])}.",
        )


def attribution_caveats(
    node: NodeRecording,
    domains: list[DomainResult],
    regions: RegionCosts,
    weights: Weights,
    inseparable: list[str],
    machine_share: float,
) -> Iterator[Caveat]:
    counted = [domain for domain in domains if domain.counted]
    if not node.facts.get("complete"):
        yield Caveat(
            "incomplete",
            f"The recording stops after {duration(node.duration_s)}, before its run had ended: "
            "the recorder was killed, ran out of disk, or is still running.",
        )
    if guessed := {domain.name for domain in counted if domain.idle_origin == "prior"}:
        is_imported = any(guessed & set(log["domains"]) for log in node.lists["imports"])
        remedy = "`import --idle LOG`" if is_imported else "`wattline calibrate`"
        yield Caveat(
            "idle_prior",
            "The machine was never idle, so idle power is a guess, and only its total is firm. "
            f"{remedy} measures idle.",
        )
    busy = node.table(USAGE)[[0, -1]]
    own_s, all_s = np.diff(busy["program_cpu_s"])[0], np.diff(busy["busy_s"])[0]
    if node.duration_s > _LEAST_BUSY_S and all_s - own_s > _BUSY_CPUS * node.duration_s:
        yield Caveat(
            "busy_machine",
            f"Other processes kept {(all_s - own_s) / node.duration_s:.1f} CPUs busy, so their "
            "share of the energy is an estimate.",
        )
    if machine_share < 1:
        yield Caveat(
            "confined",
            f"The job may use {machine_share:.0%} of the machine's CPUs, so it bears that part of "
            "idle; the remainder counts as others'.",
        )
    if node.facts.get("stacks") and not weights.fitted:
        modelled = any(domain.origin == "modelled" for domain in counted)
        why = (
            "the model knows only CPU load"
            if modelled
            else "the readings cannot tell their watts apart"
        )
        yield Caveat(
            "time_shares",
            f"Functions and lines show time shares of the energy, as {why}.",
        )
    elif len(inseparable) > 1:
        yield Caveat(
            "time_shares",
            f"{listed(inseparable)} only ran side by side, so between them these are time shares.",
        )
    open_s = sums(regions.region, regions.duration_s, len(regions.names))
    calls = sums(regions.region, regions.calls, len(regions.names))
    short = [
        name
        for name, s, n in zip(regions.names, open_s, calls, strict=True)
        if n and 1e-9 < s < _LEAST_REGION_S  # one that was wholly paused has no time
    ]
    if short:
        yield Caveat(
            "short_region",
            f"Too short for the sensor to resolve, and so priced at the power around them: "
            f"{listed(short)}. Repeat them for a firmer figure.",
        )
