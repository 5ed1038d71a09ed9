"""What a job adds to a headline."""

from typing import Any

from wattline.core.units import duration, quantity

_CLOCKS = {
    "shared_folder": "aligned through the shared folder",
    "wall_clock": "aligned by wall clocks",
    "assembled": "aligned by the start of each run",
    "start": "aligned by the start of each node",
}
_BASES = {"compute_s": "computes", "cpu_s": "is on a CPU"}


def job_facts(summary: dict[str, Any]) -> dict[str, str]:
    if "nodes" not in summary:
        return {}
    size = [_counted(summary[key], key[:-1]) for key in ("ranks", "nodes") if summary[key]]
    lines = {"job": " on ".join(size)}
    if assembled := summary["assembled"]:
        lines["job"] += f", assembled from {_counted(assembled['runs'], 'run')}"
        lines["job"] += f" measured on {assembled['node']}"
    if method := summary["clock_method"]:
        within = summary["clock_uncertainty_s"]
        error = "with an unknown error" if within is None else f"to within {duration(within)}"
        lines["clocks"] = f"{_CLOCKS.get(method, method)}, {error}"
    if summary["network_j"] is not None:
        lines["network"] = f"{quantity(summary['network_j'], 'J')}, included above"
    if summary["mpi_j"] is not None:
        mpi_j, compute_j = summary["mpi_j"], summary["compute_j"]
        share = f" ({mpi_j / (mpi_j + compute_j):.0%})" if mpi_j + compute_j else ""
        lines["MPI"] = (
            f"{quantity(mpi_j, 'J')}{share} of active energy inside MPI calls, "
            f"{quantity(compute_j, 'J')} in computation"
        )
    elif summary["ranks"]:
        lines["MPI"] = "unknown: too few samples tell when the ranks were inside MPI calls"
    uneven = []
    if summary["imbalance_pct"] is not None:
        basis = _BASES[summary["imbalance_of"]]
        uneven.append(f"the busiest rank {basis} {summary['imbalance_pct']:.0f}% longer")
    if summary["energy_imbalance_pct"] is not None:
        uneven.append(f"the costliest node uses {summary['energy_imbalance_pct']:.0f}% more")
    if uneven:
        lines["balance"] = f"{' and '.join(uneven)} than the mean"
    return lines


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
