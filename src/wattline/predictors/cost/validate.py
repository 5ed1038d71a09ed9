"""`validate`, as functions: predict, run, measure, and fit a correction to the errors."""

import os
import statistics
import subprocess
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from wattline.analysis.attribution import attribute
from wattline.analysis.predicted import profile_of_prediction
from wattline.core.errors import WattlineError
from wattline.core.recording import Recording
from wattline.logs.table import read_table
from wattline.predictors.c.flags import split_flags
from wattline.predictors.cost.correction import (
    FEWEST_KERNELS,
    Pair,
    corrected,
    fit_correction,
    helps,
    mean_ratios,
)
from wattline.predictors.cost.table import Correction, MachineTable, load_table, save_table
from wattline.predictors.cost.timing import (
    MISLED,
    REGION,
    Call,
    Plan,
    Timed,
    is_misled,
    timed_program,
    times_at,
)
from wattline.predictors.cost.toolchain import Build
from wattline.predictors.inputs import Files, Path, paths_of
from wattline.predictors.pricing import Method, describe_call, price
from wattline.predictors.sizes import Settings, Sweep, numbers, sizes_of
from wattline.predictors.source import CSource
from wattline.record.program import Launch
from wattline.record.recorder import Recorder
from wattline.record.settings import Settings as RecorderSettings
from wattline.sensors.discovery import discover
from wattline.sensors.machine import describe_machine

Row = dict[str, Any]
_ENOUGH_S, _LEAST_MEASURED_S = 1.0, 0.25
_MOST_PAIRS = 1000


def validate(
    files: Files,
    functions: str | Sequence[str | None] | None = None,
    values: Settings | None = None,
    *,
    machine: Path | None = None,
    cflags: str | Sequence[str] = (),
    compiler: str | None = None,
    model: str | None = None,
    probe: bool = False,
    sweep: Sweep = False,
    run: str | None = None,
    meters: Sequence[str] = (),
    keep: bool = True,
    seconds: float = _ENOUGH_S,
    **reading: Any,
) -> dict[str, Any]:
    """Runs each function at each size, in the program's own main if `run` gives its arguments.

    It is called again until `seconds` have passed, and the median counts. With `keep`, the pairs
    join those in the machine file, and its correction is fitted again.
    """
    table = _table_of_this_machine(machine)
    method = Method(model, Build(compiler, tuple(split_flags(cflags))), probe)
    if run is None and isinstance(reading.get("learn"), str):
        run = reading["learn"]
    given = numbers(values or {})
    rows = []
    for function in [functions] if isinstance(functions, str) else functions or [None]:
        source = CSource(paths_of(files), function, build=method.build, **reading)
        for size in sizes_of(given, sweep) or [given]:
            rows.append(_compared(source, size, table, method, Plan(run, seconds), meters))
    build = rows[0]["build"]
    pairs = _with_new_pairs(table, rows)
    fit = fit_correction(
        [
            Pair(one["kernel"], one["predicted_s"], one["measured_s"])
            for one in pairs
            if one["build"] == build
        ]
    )
    path = None
    if keep and table.calibrated and build:
        others = {name: one for name, one in table.corrections.items() if name != build}
        corrections = others | ({build: fit} if fit and helps(fit) else {})
        path = save_table(table._replace(pairs=pairs, corrections=corrections), machine)
    energy_errors = [one["energy_error_pct"] for one in rows if one["energy_error_pct"] is not None]
    return {
        "rows": rows,
        "median_error_pct": statistics.median(abs(one["error_pct"]) for one in rows),
        "median_energy_error_pct": statistics.median(map(abs, energy_errors))
        if energy_errors
        else None,
        "build": build,
        "calibrated": table.calibrated,
        "kernels": len({one["kernel"] for one in pairs if one["build"] == build}),
        "kernels_needed": FEWEST_KERNELS,
        "correction": fit and fit._asdict() | {"helps": helps(fit)},
        "path": path,
    }


def forget_validation(machine: Path | None = None) -> str:
    """Takes all pairs and corrections out of a machine file. Returns its path."""
    if not (table := load_table(machine)).calibrated:
        raise WattlineError("this machine has no machine file, so there is nothing to forget")
    return save_table(table._replace(pairs=[], corrections={}), machine)


def replay_validation(path: Path, correction: tuple[float, float] | None = None) -> dict[str, Any]:
    """Fits a table of `kernel`, `predicted` and `measured`, in any one unit, or applies k and c."""
    table = read_table(path, ["kernel", "predicted", "measured"])
    columns = table.texts("kernel"), table.numbers("predicted"), table.numbers("measured")
    pairs, spellings = [], dict[str, str]()
    for (line, _), name, predicted, measured in zip(table.rows, *columns, strict=True):
        if not (
            name
            and predicted
            and measured
            and 1e-100 < min(predicted, measured) <= max(predicted, measured) < 1e100
        ):
            raise WattlineError(
                f"{table.name}, line {line}: give a kernel, and `predicted` and `measured` above 0"
            )
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        pairs.append(Pair(spellings.setdefault(key, name), predicted, measured))
    fit = fit_correction(pairs)
    applied = Correction(*correction, 0, 0, 0, 1e-100) if correction else fit
    rows: list[Row] = [
        one._asdict() | {"corrected": applied and float(corrected(applied, one.predicted))}
        for one in pairs
    ]
    for row in rows:
        row["error_pct"] = 100 * (row["predicted"] / row["measured"] - 1)
        row["corrected_error_pct"] = applied and 100 * (row["corrected"] / row["measured"] - 1)
    ratios = mean_ratios(pairs)
    return {
        "rows": [{"name": row.pop("kernel"), **row} for row in rows],
        "mean_error_pct": statistics.fmean(abs(row["error_pct"]) for row in rows),
        "k": ratios,
        "kernels": len(ratios),
        "kernels_needed": FEWEST_KERNELS,
        "correction": fit
        and {key.removesuffix("_s"): n for key, n in fit._asdict().items()} | {"helps": helps(fit)},
    }


def _table_of_this_machine(machine: Path | None) -> MachineTable:
    if not (table := load_table(machine)).is_of(describe_machine()):
        raise WattlineError(
            f"the code runs on this machine, and {machine} is of another: {table.name}"
        )
    return table


def _compared(
    source: CSource,
    values: Mapping[str, float],
    table: MachineTable,
    method: Method,
    plan: Plan,
    meters: Sequence[str],
) -> Row:
    flow, entry = source.flow(values), source.program.entry
    predicted = profile_of_prediction(price(source, flow, table, method))
    with timed_program(source.program, flow.values, method.build, plan) as timed:
        calls, measured_j = _measured(timed, meters)
    times, summary = times_at(calls, flow.values), predicted.summary()
    measured_s = statistics.median_low(times)
    misled = is_misled(calls, flow, plan)
    low, high = predicted.duration_range_s or (None, None)
    return {
        "name": describe_call(entry.name, flow.values),
        "kernel": f"{os.path.basename(entry.place.file)}:{entry.name}",
        "build": summary.get("build"),
        "predicted_s": predicted.duration_s,
        "predicted_low_s": low,
        "predicted_high_s": high,
        "uncorrected_s": None if misled else summary.get("uncorrected_s"),  # for the correction
        "measured_s": measured_s,
        "shortest_s": times[0],
        "calls": len(times),
        "error_pct": 100 * (predicted.duration_s / measured_s - 1),
        "within_range": low and high and low <= measured_s <= high,
        "predicted_j": predicted.energy_j,
        "measured_j": measured_j,
        "energy_error_pct": measured_j and 100 * ((predicted.energy_j or 0) / measured_j - 1),
        "caveats": [*summary["caveats"], *[MISLED._asdict()] * misled],
    }


def _measured(timed: Timed, meters: Sequence[str]) -> tuple[list[Call], float | None]:
    """Also the joules of a call, if a sensor saw enough of them."""
    with closing(discover(meters=meters)) as found:
        if not found.sensors:
            return timed.run(None), None
        null = subprocess.DEVNULL
        launch = Launch(timed.command, stdin=null, stdout=null, stderr=null)
        chunks = Recorder(RecorderSettings(meters=meters), found).record(launch).chunks
    profile = attribute(Recording(chunks))
    calls = timed.calls(profile.exit_status or 0)
    region = next((row for row in profile.rows("region") if row["name"] == REGION), None)
    if not region or profile.origin != "measured" or region["duration_s"] < _LEAST_MEASURED_S:
        return calls, None
    return calls, (region["energy_j"] or 0) / region["calls"] or None


def _with_new_pairs(table: MachineTable, rows: Sequence[Row]) -> list[Mapping[str, Any]]:
    """A later measurement of the same call replaces an earlier one."""
    new = [
        {key: row[key] for key in ("kernel", "name", "build", "measured_s")}
        | {"predicted_s": row["uncorrected_s"]}
        for row in rows
        if row["uncorrected_s"]
    ]
    latest = {(one["kernel"], one.get("name"), one["build"]): one for one in (*table.pairs, *new)}
    return list(latest.values())[-_MOST_PAIRS:]
