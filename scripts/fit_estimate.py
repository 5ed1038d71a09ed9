"""Refit the no-sensor model on SPECpower results, write its coefficients and print its scores."""

import argparse
import csv
import hashlib
import json
import os
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattline.core.machine import Machine
from wattline.models.estimate import power_curve
from wattline.models.server_power import (
    COEFFICIENTS_PATH,
    LOADS,
    Server,
    ServerModel,
    as_server,
    load_terms,
    server_terms,
)

Array = NDArray[np.float64]

SPECPOWER = "machines/specpower/spec_data_cleaned_unmelted.csv"
CODECARBON = "machines/codecarbon-load/cpu_load_profiling"
CREDIT = (
    "Fitted by scripts/fit_estimate.py on vendors' SPECpower_ssj2008 results, as collected by "
    "Green Coding Solutions (green-coding-solutions/cloud-energy, commit 6a25a2bd8e0e; "
    "MIT licence, copyright 2022 Green Coding Solutions)."
)
PLAIN_TERMS = 7  # the constant and the six inputs, which server_terms lists before their products
FOLDS = 5
FUTURE_YEAR = 2020
PENALTIES = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)

# The cpuid family and model that the data's CPUs would report. The first match counts.
CPUID_BY_NAME = {
    r"opteron2216": (15, 65),
    r"opteron[28]3": (16, 4),
    r"opteron([28]4|[46]1)": (16, 8),
    r"opteron[46][23]": (21, 1),
    r"epyc7..1": (23, 1),
    r"epyc7..2": (23, 49),
    r"epyc7..3": (25, 1),
    r"xeon[elx]?(54|52|33|31)\d\d$": (6, 23),
    r"xeon[elx]56|xeone7-48": (6, 44),
}
INTEL_MODEL_BY_ARCHITECTURE = {
    "core": 15,
    "nehalem": 26,
    "sandybridge": 45,
    "ivybridge": 62,
    "haswell": 63,
    "broadwell": 79,
    "skylake": 85,
    "cascadelake": 85,
    "cooperlake": 85,
    "kabylabe": 158,  # the data's spelling
    "coffeelake": 158,
    "icelake": 106,
    "rocketlake": 167,
}
# The sweeps record only the CPU's name and threads. The rest follows from the name, except
# memory, which stays unknown.
CODECARBON_MACHINES = {
    "AMD_EPYC_8024P_8C": Machine(
        cpus=16, cores=8, sockets=1, base_hz=2.4e9, cpu_vendor="amd", cpu_family=25, cpu_model=160
    ),
    "E3-1240": Machine(
        cpus=8, cores=4, sockets=1, base_hz=3.4e9, cpu_vendor="intel", cpu_family=6, cpu_model=58
    ),
    "E5-2620": Machine(
        cpus=24, cores=12, sockets=2, base_hz=2.4e9, cpu_vendor="intel", cpu_family=6, cpu_model=63
    ),
}


class System(NamedTuple):
    cpu: str
    year: int  # for the splits only: a running machine does not know it
    machine: Machine
    watts: list[float]


def cpuid(row: dict[str, str]) -> tuple[int, int]:
    for pattern, identity in CPUID_BY_NAME.items():
        if re.match(pattern, row["CPUName"]):
            return identity
    return 6, INTEL_MODEL_BY_ARCHITECTURE[row["Architecture"]]


def read_system(row: dict[str, str]) -> System:
    family, model = cpuid(row)
    machine = Machine(
        cpu_name=row["HW_CPUName"],
        arch="x86_64",
        cpus=int(row["CPUThreads"]),
        cores=int(row["CPUCores"]),
        sockets=int(row["CPUChips"]),
        memory_bytes=int(float(row["HW_MemAmountGB"]) * 2**30),
        virtual=False,
        cpu_vendor=row["CPUMake"],
        cpu_family=family,
        cpu_model=model,
        base_hz=float(row["HW_CPUFreq"]) * 1e6,
        chassis="server",
    )
    columns = ["ActiveIdle", *(f"{percent}_AvgPower" for percent in range(10, 101, 10))]
    watts = [float(row[column]) for column in columns]
    return System(row["CPUName"], int(row["Hardware_Availability_Year"]), machine, watts)


def read_systems(data: Path) -> list[System]:
    # The TDP is not used, but the published baselines are scored on the rows that have one.
    with open(data / SPECPOWER, newline="", encoding="utf-8") as file:
        return [read_system(row) for row in csv.DictReader(file) if row["TDP"]]


def fold_of(system: System, salt: str = "") -> int:
    return int(hashlib.sha256((salt + system.cpu).encode()).hexdigest(), 16) % FOLDS


def design(systems: list[System]) -> Array:
    """One row for each system and load: every load term times every server term."""
    servers = np.array([server_terms(as_server(system.machine)) for system in systems])
    loads = np.array([load_terms(load) for load in LOADS])
    products: Array = np.einsum("st,lk->slkt", servers, loads)
    return products.reshape(len(systems) * len(LOADS), -1)


def regress(systems: list[System], penalty: float) -> ServerModel:
    """Ridge regression of log watts. The model has no error range yet."""
    terms = design(systems)
    target = np.log([system.watts for system in systems]).ravel()
    # Some CPU models were submitted dozens of times, and would drown out the others.
    submissions = Counter(system.cpu for system in systems)
    weight = np.repeat([submissions[system.cpu] ** -0.5 for system in systems], len(LOADS))
    # Only the products are shrunk in earnest, so that sparse regions fall back on a power law.
    load_count = len(load_terms(0.0))
    shrinkage = np.full((load_count, terms.shape[1] // load_count), penalty)
    shrinkage[:, :PLAIN_TERMS] = 0.01
    weighted = terms.T * weight
    weights = np.linalg.solve(weighted @ terms + np.diag(shrinkage.ravel()), weighted @ target)
    servers = np.array([as_server(system.machine) for system in systems])
    sockets = np.array([[system.machine.sockets] for system in systems])
    socket_w = np.array([system.watts for system in systems]) / sockets
    extremes = np.array([socket_w.min(axis=0), socket_w.max(axis=0)]).round(1)
    return ServerModel(
        least=Server(*servers.min(axis=0).tolist()),
        most=Server(*servers.max(axis=0).tolist()),
        idle_w=extremes[:, 0].tolist(),
        full_w=extremes[:, -1].tolist(),
        weights=weights.reshape(load_count, -1).round(5).tolist(),
        hosts=typical_hosts(systems),
        low=1.0,
        high=1.0,
    )


class Scored(NamedTuple):
    """A row for each system and a column for each load."""

    ratios: Array  # estimated over measured
    covered: NDArray[np.bool_]  # whether the measurement lies in the stated range


def score(systems: list[System], model: ServerModel) -> Scored:
    curves = [power_curve(system.machine, model) for system in systems]
    ratios = np.array([curve.watts for curve in curves]) / [system.watts for system in systems]
    low, high = np.array([[[curve.low], [curve.high]] for curve in curves]).swapaxes(0, 1)
    return Scored(ratios, (low <= 1 / ratios) & (1 / ratios <= high))


def pool(parts: list[Scored]) -> Scored:
    return Scored(np.vstack([p.ratios for p in parts]), np.vstack([p.covered for p in parts]))


def splits(systems: list[System], salt: str = "") -> list[tuple[list[System], list[System]]]:
    folds = [(fold_of(system, salt), system) for system in systems]
    return [
        ([s for fold, s in folds if fold != held], [s for fold, s in folds if fold == held])
        for held in range(FOLDS)
    ]


def mape(ratios: Array) -> float:
    return float(np.abs(ratios - 1).mean() * 100)


def typical_hosts(systems: list[System]) -> list[Server]:
    generations = defaultdict(list)
    for system in systems:
        server = as_server(system.machine)
        if server.sockets == 2:
            generations[server.amd, server.year].append(server)
    return [
        Server(*np.quantile(servers, 0.5, axis=0, method="lower").round(3).tolist())
        for _, servers in sorted(generations.items())
    ]


def fit(systems: list[System]) -> ServerModel:
    """The penalty and the error range come from folds within `systems`, never from test rows."""
    inner = splits(systems, salt="inner")
    held_out = {
        penalty: pool([score(test, regress(train, penalty)) for train, test in inner]).ratios
        for penalty in PENALTIES
    }
    penalty = min(held_out, key=lambda candidate: mape(held_out[candidate]))
    low, high = np.quantile(1 / held_out[penalty], [0.05, 0.95]).round(3).tolist()
    return regress(systems, penalty)._replace(low=low, high=high)


def grouped_split(systems: list[System]) -> Scored:
    return pool([score(test, fit(train)) for train, test in splits(systems)])


def future_split(systems: list[System]) -> Scored:
    test = [system for system in systems if system.year >= FUTURE_YEAR]
    test_cpus = {system.cpu for system in test}
    return score(test, fit([system for system in systems if system.cpu not in test_cpus]))


def print_split(title: str, scored: Scored) -> None:
    ratios, covered = scored
    print(
        f"{title}, {len(ratios)} systems: MAPE {mape(ratios):.1f}% "
        f"(idle {mape(ratios[:, 0]):.1f}%, full load {mape(ratios[:, -1]):.1f}%); the range holds "
        f"{covered.mean():.0%} of points (idle {covered[:, 0].mean():.0%})"
    )


def print_codecarbon(data: Path, model: ServerModel) -> None:
    print("codecarbon-load, not fitted; it is RAPL package power, and the model's is wall power:")
    ratios = []
    for folder, machine in CODECARBON_MACHINES.items():
        points = []
        for path in sorted((data / CODECARBON / folder).glob("*.csv")):
            with open(path, newline="", encoding="utf-8") as file:
                # The rapl_power column lags by a row.
                points += [
                    (float(r["cpu_load"]), float(r["rapl_energy"]) * 3.6e6 / float(r["duration"]))
                    for r in csv.DictReader(file)
                ]
        if not points:
            print(f"  {folder}: skipped, no sweeps")
            continue
        percent, measured = np.array(sorted(points)).T
        watts = power_curve(machine, model).watts
        ratios.append(np.interp(percent / 100, LOADS, watts) / measured)
        print(
            f"  {folder}: MAPE {mape(ratios[-1]):.1f}%; idle to full load, modelled "
            f"{watts[0]:.0f} to {watts[-1]:.0f} W, RAPL {measured[0]:.0f} to {measured[-1]:.0f} W"
        )
    if ratios:
        pooled = np.concatenate(ratios)
        print(f"  all {len(pooled)} points: MAPE {mape(pooled):.1f}%")


def write_model(model: ServerModel, path: Path) -> None:
    stored = {"credit": CREDIT, "inputs": Server._fields, **model._asdict()}
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items()]
    path.write_text("{\n" + ",\n".join(lines).replace("], [", "],\n    [") + "\n}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        nargs="?",
        default=os.environ.get("WATTLINE_DATA"),
        help=f"the folder that holds {SPECPOWER} (default: $WATTLINE_DATA)",
    )
    parser.add_argument("-o", "--output", type=Path, default=Path(COEFFICIENTS_PATH))
    arguments = parser.parse_args()
    if not arguments.data:
        print("Skipped: no data folder. Name one, or set WATTLINE_DATA.")
        return 0
    data = Path(arguments.data)
    if not (data / SPECPOWER).is_file():
        print(f"Skipped: there is no {data / SPECPOWER}.", file=sys.stderr)
        return 2
    systems = read_systems(data)
    model = fit(systems)
    write_model(model, arguments.output)
    print(f"Wrote {arguments.output}; the range is {model.low:.2f}x to {model.high:.2f}x.")
    print_split("Grouped split", grouped_split(systems))
    print_split("Future split", future_split(systems))
    print_codecarbon(data, model)
    return 0


if __name__ == "__main__":
    sys.exit(main())
