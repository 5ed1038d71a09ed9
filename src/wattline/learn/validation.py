"""Fits a model to observations, and scores the whole method with each workload held out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wattline.core.arrays import Flags, Floats, quantile
from wattline.core.blas import one_thread
from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.learn.columns import units_per_cpu_s
from wattline.learn.method import Method, Trained, train
from wattline.learn.observations import Observations, Rows
from wattline.learn.ranking import MOST_INFLATION
from wattline.learn.reading import usual_voltages
from wattline.learn.result import Fit
from wattline.models.power_model import CPU_TIME, Formula, PowerModel
from wattline.models.regression import held_out, mape_pct, variance_inflation

FEWEST_ROWS = 8  # for each formula
_MOST_FORMULAS = 64
_FEW_GROUPS = 5
_ROUNDING = 1e-9
_WORTHWHILE = 0.9  # of the error of one figure for all


def validated(seen: Observations, method: Method, folds: int) -> Fit:
    _refuse_too_little(seen, method, folds)
    seen = _without_constants(seen, method)
    if seen.are_counts:
        seen = replace(seen, rows=seen.rows.per_second())
    rows, choices = seen.rows, []

    def predict(known: Flags, held: Flags) -> Floats:
        trained = train(rows.where(known), method)
        choices.append(_counters(trained))
        return trained.watts(rows.where(held))

    with one_thread():
        modelled_w = held_out(rows.group, predict, folds)
        trained = train(rows, method)
    constant_w = held_out(rows.group, lambda *masks: _constant(rows, *masks), folds)
    counters, ratios = _counters(trained), rows.power_w / modelled_w
    low, high = min(quantile(ratios, 0.05), 1.0), max(quantile(ratios, 0.95), 1.0)
    reading = trained.reading
    voltages = reading.inferred
    if reading.scaling != "none" and voltages is None:
        voltages = usual_voltages(rows.activity.frequency_hz, rows.activity.voltage_v)
    model = PowerModel(
        {name: seen.events[name] for name in counters},
        [one._replace(value=part) for one, part in zip(trained.formulas, seen.parts, strict=True)],
        seen.covers,
        round(mape_pct(modelled_w, rows.power_w), 3),
        (round(low, 4), round(high, 4)),
        seen.per,
        seen.machine.cpu_name,
        seen.machine.cpus,
        seen.per_cpu_s and {name: seen.per_cpu_s[name] for name in counters},
        voltages,
        _units(seen, trained.formulas) or None,
    )
    unused = {name: _why_unused(rows, name, counters) for name in rows.activity.rates}
    seen = replace(
        seen,
        left_out={name: why for name, why in unused.items() if why} | dict(seen.left_out),
        are_counts=seen.are_counts or reading.from_counts,
        columns=seen.columns | ({"voltage": None} if reading.inferred and seen.columns else {}),
    )
    fit = Fit(model, seen, modelled_w, constant_w, choices, list(seen.caveats))
    fit.caveats += _doubts(fit, method)
    return fit


def _counters(trained: Trained) -> list[str]:
    return list(dict.fromkeys(name for formula in trained.formulas for name in formula.rates))


def _units(seen: Observations, formulas: list[Formula]) -> dict[str, float]:
    """Of a table's columns of CPU time, which a recording has in seconds."""
    units = {
        name: units_per_cpu_s(name, max(one.rates[name][1] for one in formulas))
        for name in formulas[0].rates
        if seen.columns and seen.events[name] == CPU_TIME
    }
    return {name: unit for name, unit in units.items() if unit != 1}


def _refuse_too_little(seen: Observations, method: Method, folds: int) -> None:
    rows = seen.rows
    if len(seen.parts) > _MOST_FORMULAS:
        raise WattlineError(
            f"{seen.per} has {len(seen.parts):,} values, and `--per` takes at most "
            f"{_MOST_FORMULAS}: leave it out, for one model of them all"
        )
    needed = max(FEWEST_ROWS, 2 * len(rows.activity.rates) + 2 if method.preset else 0)
    for number, value in enumerate(seen.parts or [None]):
        mine = rows.where(rows.part == number)
        where = seen.source if value is None else f"{seen.source} where {seen.per} is {value}"
        if len(mine.group) < needed:
            left = "".join(f" {one.message}" for one in seen.caveats if one.code == "rows_left_out")
            raise WattlineError(
                f"too few rows in {where}: {len(mine.group)} can be used, and a fit with its "
                f"validation needs at least {needed}.{left}"
            )
        in_fold = np.bincount(mine.group % folds)
        if len(mine.group) - in_fold.max() < needed // 2:
            name = seen.groups[mine.group[np.argmax(mine.group % folds == in_fold.argmax())]]
            raise WattlineError(
                f"too few groups in {where}: with {name} held out, "
                f"{len(mine.group) - in_fold.max()} rows are left to learn from. Add workloads"
            )
        if np.ptp(mine.power_w) <= _ROUNDING * mine.power_w.max():
            raise WattlineError(
                f"the power is constant in {where}, at {mine.power_w[0]:g} W, so there is nothing "
                "to learn"
            )


def _without_constants(seen: Observations, method: Method) -> Observations:
    rows = seen.rows
    constant = [
        name
        for name, values in rows.activity.rates.items()
        if all(
            np.ptp(values[rows.part == number]) <= _ROUNDING * values.max()
            for number in range(len(seen.parts))
        )
    ]
    rates = {name: one for name, one in rows.activity.rates.items() if name not in constant}
    if constant and (method.preset or not rates):
        raise WattlineError(
            f"{listed(constant)} {'is' if len(constant) == 1 else 'are'} constant in "
            f"{seen.source}, and so can tell nothing of the power"
        )
    if not rates:
        reasons = listed([f"{name} {why}" for name, why in seen.left_out.items()], 6)
        raise WattlineError(
            f"{seen.source} has no column that can be a counter{f' ({reasons})' if reasons else ''}"
            ": name them with `--counters`"
        )
    caveats = list(seen.caveats)
    if constant:
        caveats.append(Caveat("constant_column", f"Constant, and left out: {listed(constant)}."))
    return replace(
        seen,
        rows=rows._replace(activity=rows.activity._replace(rates=rates)),
        left_out=dict.fromkeys(constant, "is constant") | dict(seen.left_out),
        caveats=caveats,
    )


def _constant(rows: Rows, known: Flags, held: Flags) -> Floats:
    """For each formula, the one figure with the least relative error."""
    figures = []
    for number in range(rows.part.max() + 1):
        watts = np.sort(rows.power_w[known & (rows.part == number)])
        weight = np.cumsum(1 / watts)
        figures.append(watts[np.searchsorted(weight, weight[-1] / 2)])
    return np.array(figures)[rows.part[held]]


def _why_unused(rows: Rows, name: str, counters: list[str]) -> str | None:
    if name in counters:
        return None
    table = np.column_stack([rows.activity.rates[one] for one in (name, *counters)])
    is_repeat = variance_inflation(table)[0] > MOST_INFLATION
    return "is collinear with those chosen" if is_repeat else "adds too little"


def _doubts(fit: Fit, method: Method) -> Iterator[Caveat]:
    seen = fit.observations
    if fit.mape_pct > _WORTHWHILE * fit.constant_mape_pct:
        yield Caveat(
            "no_better",
            f"The counters tell little of the power: one figure for all rows is "
            f"{fit.constant_mape_pct:.1f}% off, and the model {fit.mape_pct:.1f}%.",
        )
    if seen.grouping is None:
        yield Caveat(
            "blocks",
            "With no workloads to go by, consecutive blocks of rows were held out. Where a "
            "workload is in several blocks, expect more error on a new one.",
        )
    elif len(seen.groups) < _FEW_GROUPS:
        yield Caveat(
            "few_groups",
            f"With only {len(seen.groups)} groups, the error and the intervals are rough.",
        )
    tangled = [row["name"] for row in fit.counter_rows() if row["inflation"] > MOST_INFLATION]
    if tangled and method.preset:
        yield Caveat(
            "collinear",
            f"{listed(tangled)} are collinear, so their coefficients mean little on their own.",
        )
    if seen.columns and not seen.are_counts and np.isfinite(seen.rows.seconds).all():
        yield Caveat(
            "taken_as_rates",
            "The counters are taken as counts a second. If they are counts for each row, add "
            f"`--interval '{seen.columns['interval']}'`, or the model will not suit a recording.",
        )
