"""Predictions of C and cflow files: each version on each machine, with its table of sizes."""

import os
from collections.abc import Sequence
from typing import Any

from wattline.analysis.predicted import profile_of_prediction
from wattline.core.errors import WattlineError
from wattline.core.files import check_outputs, write_text
from wattline.core.prediction import Prediction
from wattline.core.rows import Row
from wattline.predictors.c.flags import split_flags
from wattline.predictors.cost.toolchain import Build
from wattline.predictors.inputs import Path, input_kind
from wattline.predictors.pricing import Machine, Method, load_machines, price
from wattline.predictors.psim.writing import cflow_text
from wattline.predictors.sizes import Settings, Size, Sweep, numbers, scaled, sizes_of
from wattline.predictors.source import CflowSource, CSource, Source

_READING_OPTIONS = ("learn", "counts_file", "compile_commands", "ask")
_LARGE_FLOW, _FEW_FACTORS = 5000, (1 / 4, 1, 4)  # nodes; each size then takes seconds


def predict_source(
    wanted: Sequence[tuple[Sequence[Path], str | None]],
    machine_files: Sequence[Path],
    settings: Settings,
    *,
    cflags: str | Sequence[str] = (),
    compiler: str | None = None,
    model: str | None = None,
    probe: bool = False,
    sweep: Sweep = False,
    cflow: Path | None = None,
    **reading: Any,
) -> list[Prediction]:
    machines = load_machines(machine_files)
    for name in reading.keys() - _READING_OPTIONS:
        raise TypeError(f"predicting from source takes no keyword {name!r}")
    method = Method(model, Build(compiler, tuple(split_flags(cflags))), probe)
    if cflow is not None and len(wanted) > 1:
        raise WattlineError("a cflow file holds one version: leave --cflow out, or the others")
    check_outputs([cflow], wanted[0][0])
    values = numbers(settings)
    if (sizes := sizes_of(values, sweep)) and sweep is not True:
        values = sizes[-1] | values
    found = []
    for files, function in wanted:
        source: Source
        if input_kind(files[0]) == "cflow":
            if any(reading.get(name) for name in ("learn", "counts_file", "compile_commands")):
                raise WattlineError(f"{os.fspath(files[0])} is cflow, which holds its own counts")
            source = CflowSource(files[0], function)
        else:
            source = CSource(files, function, build=method.build, **reading)
        flow = source.flow(values)
        if sweep is True and len(list(flow.walk())) > _LARGE_FLOW:
            sizes = scaled(values, _FEW_FACTORS)
        if cflow is not None:
            write_text(cflow, cflow_text(flow))
        facts = {"file": source.file, "values": flow.values, "conditions": list(flow.conditions)}
        for machine in machines:
            prediction = price(source, flow, machine, method)
            known = None if probe else (values, prediction)
            rows = _sweep(source, machine, method, sizes, known, may_fail=sweep is True)
            found.append(
                prediction._replace(
                    facts=facts | dict(prediction.facts),
                    sources=source.lines(),
                    tables={**prediction.tables, **({"size": rows} if rows else {})},
                )
            )
    return found


def _sweep(
    source: Source,
    machine: Machine,
    method: Method,
    sizes: Sequence[Size],
    known: tuple[Size, Prediction] | None,
    may_fail: bool,
) -> list[Row]:
    """Nothing is probed. A size that the user did not ask for is dropped if it makes no sense."""
    varied = [name for name in (sizes or [{}])[0] if len({size[name] for size in sizes}) > 1]
    rows = []
    for size in sizes:
        try:
            if known and size == known[0]:
                prediction = known[1]
            else:
                prediction = price(source, source.flow(size), machine, method._replace(probe=False))
        except WattlineError:
            if may_fail:
                continue
            raise
        summary = profile_of_prediction(prediction._replace(tables={})).summary()
        name = ", ".join(f"{name}={size[name]}" for name in varied or size)
        keys = (key for key in summary if key.startswith(("energy_", "duration_", "operations")))
        figures = {key: summary[key] for key in keys if key != "energy_wh"}
        rows.append({"name": name, "values": {name: size[name] for name in varied}, **figures})
    return rows
