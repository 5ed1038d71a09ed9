"""What is said of a job as a whole: its size, its clocks, its balance and its caveats."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from wattline.core.caveat import Caveat, listed
from wattline.core.recording import Recording
from wattline.core.results import NETWORK, NodeProfile
from wattline.core.rows import Row, imbalance_pct, rows
from wattline.core.units import duration, quantity

_CLOCKS_BEST_FIRST = ("reference", "shared_folder", "assembled", "wall_clock", "start")
FAULTS = ("missing_ranks", "missing_nodes", "lost_nodes", "failed_ranks")
_MOST_UNWATCHED = 0.02  # of the nodes' time
_MOST_UNTOLD = 0.05  # of the job's CPU time
_FIGURE = re.compile(r"(?<![\w-])\d[\d.,]*( [nµmkM]?[sJW]\b| min\b| h\b)?")


def machines(nodes: Sequence[NodeProfile]) -> list[NodeProfile]:
    return [node for node in nodes if not node.is_network]


def _by_name(nodes: Sequence[NodeProfile]) -> list[list[NodeProfile]]:
    """A node whose ranks ran in turns has a part for each turn."""
    turns: dict[str, list[NodeProfile]] = {}
    for node in nodes:
        turns.setdefault(node.name, []).append(node)
    return list(turns.values())


def is_job(nodes: Sequence[NodeProfile]) -> bool:
    ranked = any(one.rank is not None for one in nodes[0].processes)
    return len(nodes) > 1 or ranked or nodes[0].mpi is not None


def job_summary(nodes: Sequence[NodeProfile]) -> dict[str, Any]:
    computers = machines(nodes)
    ranks = [row for row in rows(computers, "rank") if row["rank"] is not None]
    workers = ranks or rows(computers, "node")
    basis = "cpu_s" if any(row["compute_s"] is None for row in _busy(workers)) else "compute_s"
    imbalance = imbalance_pct([row[basis] or 0.0 for row in ranks])
    methods = {node.placing.method or "start" for node in computers}
    uncertainties = [node.placing.uncertainty_s for node in computers]
    networks = [node.split.total_j or 0.0 for node in nodes if node.is_network]
    return {
        "nodes": len(_by_name(computers)),
        "ranks": len(ranks) or None,
        "network_j": sum(networks) if networks else None,
        **{key: _total(workers, key) for key in ("mpi_j", "mpi_s", "compute_j", "compute_s")},
        "imbalance_pct": imbalance,
        "imbalance_of": None if imbalance is None else basis,
        "energy_imbalance_pct": imbalance_pct(
            [sum(one.split.energy_j or 0.0 for one in turns) for turns in _by_name(computers)]
        ),
        "clock_method": max(methods, key=_CLOCKS_BEST_FIRST.index) if len(computers) > 1 else None,
        "clock_uncertainty_s": (
            0.0 if len(computers) == 1 else None if None in uncertainties else max(uncertainties)  # type: ignore[type-var]
        ),
    }


def job_state(recording: Recording) -> dict[str, Any]:
    """What the last merge found missing or failed, with `caveats` that say so."""
    states = (node.facts.get("job_state") for node in recording.nodes)
    state: dict[str, Any] = next(filter(None, states), {})
    return {key: list(state.get(key, ())) for key in (*FAULTS, "caveats")}


def _busy(workers: list[Row]) -> list[Row]:
    """Those that hardly ran have no samples, and cannot change a sum."""
    untold_s = sum(row["cpu_s"] for row in workers if row["mpi_s"] is None)
    is_little = untold_s < _MOST_UNTOLD * sum(row["cpu_s"] for row in workers)
    return [row for row in workers if not (is_little and row["mpi_s"] is None)]


def _total(workers: list[Row], key: str) -> float | None:
    """A rank in a sensor's gap adds no energy here, as it adds none to the job's."""
    if any(row["mpi_s"] is None for row in _busy(workers)):
        return None
    return float(sum(row[key] or 0.0 for row in workers))


def job_caveats(nodes: Sequence[NodeProfile]) -> list[Caveat]:
    """Each once, naming its nodes unless it holds for them all. Of those that differ only in
    their figures, the first stands for the rest."""
    if len(nodes) == 1:
        return list(dict.fromkeys(nodes[0].caveats))
    alike: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for node in nodes:
        for code, message in node.caveats:
            alike.setdefault((code, _FIGURE.sub("", message)), []).append((node.name, message))
    caveats, everyone = [], {node.name for node in machines(nodes)}
    for (code, _), found in alike.items():
        names, messages = (list(dict.fromkeys(column)) for column in zip(*found, strict=True))
        if len(messages) > 1 < len(names):
            messages = [f"{names[0]}: {messages[0]} Likewise {listed(names[1:])}."]
        elif set(names) not in (everyone, {NETWORK}):
            messages = [f"{listed(names)}: {message}" for message in messages]
        caveats += [Caveat(code, message) for message in messages]
    return [*caveats, *_timeline_caveats(machines(nodes))]


def _timeline_caveats(nodes: list[NodeProfile]) -> Iterator[Caveat]:
    if adrift := [node.name for node in nodes if node.placing.method == "start"]:
        yield Caveat(
            "clock_adrift",
            f"By its wall clock, {listed(adrift)} never ran with the others, so it is taken to "
            "have begun with them. Energy is not affected.",
        )
    whole_s = max(node.end_s for node in nodes)
    missed = [(whole_s - sum(one.duration_s for one in each), each[0]) for each in _by_name(nodes)]
    missed_s = sum(seconds for seconds, _ in missed)
    if missed_s > max(_MOST_UNWATCHED * whole_s, 0.1) * len(missed):
        idle_j = sum(s * (node.split.idle_j or 0.0) / node.duration_s for s, node in missed)
        yield Caveat(
            "nodes_unwatched",
            f"Each node counts only while its own ranks ran. Between them they missed "
            f"{duration(missed_s)} of the job, in which they would have drawn "
            f"{quantity(idle_j, 'J')} more if idle.",
        )
