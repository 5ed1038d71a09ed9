"""Earlier measurements, which stand in for trials."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.core.limits import MISFITS
from wattline.experiment.parameters import (
    Params,
    Values,
    describe,
    number,
    parameter,
    parse_values,
    value_key,
)
from wattline.experiment.trial_log import Trial
from wattline.experiment.tuning.goal import Goal
from wattline.experiment.tuning.space import Point, Space
from wattline.logs.table import Table, column_key, parse_table, read_text

_LARGEST_MIB = 2048  # Kernel Tuner's caches run to hundreds of megabytes
_ORIGINS = ("measured", "modelled", "predicted")
# Columns that hold results or number the repeats. As parameters they would give the answer away.
_NOT_PARAMETERS = {
    *("", "energy_j", "duration_s", "origin", "total_j", "idle_j", "active_j", "cpu_s"),
    *("power_w", "edp", "ed2p", "status", "error", "run", "repeat", "trial", "unnamed_0"),
}


class Entry(NamedTuple):
    params: Params
    energy_j: float | None
    duration_s: float | None
    error: str | None = None


class Replay:
    """`space` holds which settings exist. Their figures come only from `trials`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        goal: Goal,
        only: Mapping[str, Values],
        constraints: Sequence[str],
        energy_column: str | None = None,
        ignore: Sequence[str] = (),
    ) -> None:
        self.name, self._goal = os.fspath(path), goal
        text = read_text(path, _LARGEST_MIB)
        self.origin = _ORIGINS[0]
        self.caveats = [Caveat("replayed", f"The figures are from {self.name}; nothing was run.")]
        if text.lstrip().startswith("{"):
            entries = _kernel_tuner_entries(text, self.name, goal, energy_column)
        else:
            energy_column = energy_column or "energy_j"
            table = parse_table(text, self.name, [energy_column, "duration_s"])
            entries = table_entries(table, goal, energy_column)
            self.origin = table_origin(table)
        ignored, chosen = _named(ignore, entries[0]), _named(list(only), entries[0])
        names = [name for name in entries[0].params if name not in ignored]
        if results := _other_results(entries, names, chosen):
            names = [name for name in names if name not in results]
            message = f"Taken for results, not parameters: {listed(results)}."
            self.caveats.append(Caveat("ignored_columns", message))
        if not names:
            raise WattlineError(f"the space is empty: {self.name} has no column for a parameter")
        for name, values in zip(chosen, only.values(), strict=True):
            wanted = {*map(value_key, parse_values(name, values))}
            present = {entry.params[name] for entry in entries}
            found = {value for value in present if value_key(value) in wanted}
            entries = [entry for entry in entries if entry.params[name] in found]
            if not entries:
                raise WattlineError(f"the space is empty: no row has such a value of {name}")
        parameters = [parameter(name, sorted({e.params[name] for e in entries})) for name in names]
        places = {
            one.name: {value: at for at, value in enumerate(one.values)} for one in parameters
        }
        self._entries: defaultdict[Point, list[Entry]] = defaultdict(list)
        for entry in entries:
            self._entries[tuple(places[name][entry.params[name]] for name in names)].append(entry)
        rows = np.array(list(self._entries), np.int32)
        # The order of the file's rows and columns must not steer the search.
        by_name = np.argsort([column_key(name) for name in names])
        self.space = Space(parameters, constraints, rows[np.lexsort(rows.T[by_name])])

    def trials(self, params: Params) -> list[Trial]:
        """A setting's rows. Those without figures count only if it has no others."""
        name = describe(params)
        entries = self._entries.get(self.space.point(params) or (), [])
        usable = [one for one in entries if not one.error and self._goal.cost(one) < math.inf]
        if not usable:
            error = entries[0].error if entries else f"it is not in {self.name}"
            return [Trial(name, name, params, "failed", error or "its row has no figure above 0")]
        return [
            Trial(
                name, name, params, energy_j=one.energy_j or None, duration_s=one.duration_s or None
            )
            for one in usable
        ]


def _named(names: Sequence[str], entry: Entry) -> list[str]:
    """The table's spelling of each name."""
    spellings = {column_key(name): name for name in entry.params}
    for name in names:
        if column_key(name) not in spellings:
            raise WattlineError(f"{name} is not among the parameters {', '.join(entry.params)}")
    return [name if name in entry.params else spellings[column_key(name)] for name in names]


def _other_results(entries: list[Entry], names: list[str], chosen: list[str]) -> list[str]:
    """Columns such as a temperature: fractions that hardly repeat, and that tell no rows apart."""

    def looks_measured(name: str) -> bool:
        values = {entry.params[name] for entry in entries}
        fractions = sum(number(value) % 1 > 0 for value in values)
        return name not in chosen and fractions > max(len(entries) / 2, 3)

    if not (results := [*filter(looks_measured, names)]):
        return []
    others = [name for name in names if name not in results]
    settings = {tuple(entry.params[name] for name in others) for entry in entries}
    return results if len(settings) == len(entries) else []


def _is_figure(value: float) -> bool:
    """Of a size whose products and ratios stay finite."""
    return 1e-50 < value < 1e50


def table_entries(table: Table, goal: Goal, energy_column: str) -> list[Entry]:
    def figures(column: str, needed: bool) -> list[float | None]:
        return table.numbers(column) if needed or table.has(column) else [None] * len(table.rows)

    energies = figures(energy_column, goal.needs_energy)
    durations = figures("duration_s", goal.needs_duration)
    results = {*_NOT_PARAMETERS, column_key(energy_column)}
    columns = {name: table.texts(name) for name in table.header if column_key(name) not in results}
    entries = []
    for index, row in enumerate(table.rows):
        if any(one and not _is_figure(one) for one in (energies[index], durations[index])):
            problem = "an energy or time is negative, or of an impossible size"
            raise WattlineError(f"{table.name}, line {row.line}: {problem}")
        params = {name: cells[index] for name, cells in columns.items()}
        entries.append(Entry(params, energies[index], durations[index]))
    if table.has("status"):
        for index, status in enumerate(table.texts("status")):
            if status.casefold() not in ("", "0", "ok", "success", "passed", "done", "complete"):
                entries[index] = entries[index]._replace(error=f"its status is {status[:40]}")
    return entries


def table_origin(table: Table) -> str:
    found = {one.casefold() for one in table.texts("origin") if one} if table.has("origin") else ()
    if len(found) > 1 or not set(found) <= set(_ORIGINS):
        raise WattlineError(
            f"{table.name}: all rows must have one origin, measured, modelled or predicted; "
            f"they have {listed(sorted(found))}"
        )
    return next(iter(found), _ORIGINS[0])


def _kernel_tuner_entries(text: str, name: str, goal: Goal, energy: str | None) -> list[Entry]:
    """Its times are in ms, and its observers give J as `*_energy` and W as `*_power`."""
    try:
        content = _closed_json(text)
        rows = list(content["cache"].values())
        names = content["tune_params_keys"]
        if not rows:
            raise WattlineError(f"the space is empty: the cache in {name} has no entries")
        energy = _energy_field({key for row in rows for key in row} - {*names}, energy, name, goal)
        return [_kernel_tuner_entry(row, names, energy) for row in rows]
    except json.JSONDecodeError as error:
        raise WattlineError(f"{name} is damaged at line {error.lineno}: {error.msg}") from None
    except MISFITS:
        raise WattlineError(f"{name} is JSON, but not a Kernel Tuner cache") from None


def _closed_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:  # a cache stays open until its search has ended
        return json.loads(text.rstrip().removesuffix(",") + "}}")


def _energy_field(fields: set[str], chosen: str | None, name: str, goal: Goal) -> str | None:
    energies = sorted(field for field in fields if field.endswith("energy"))
    choices = energies or sorted(field for field in fields if field.endswith("_power"))
    if chosen in fields or (chosen is None and len(choices) == 1):
        return chosen or choices[0]
    if chosen is None and not goal.needs_energy:
        return None
    if chosen is None and not choices:
        raise WattlineError(f"{name} holds no energy or power: only --objective delay can use it")
    raise WattlineError(f"{name}: choose --energy-column among {', '.join(choices or fields)}")


def _kernel_tuner_entry(row: dict[str, Any], names: list[str], energy: str | None) -> Entry:
    def figure(field: str | None) -> float | None:
        value = row.get(field or "")
        return value if isinstance(value, int | float) and _is_figure(value) else None

    params = {name: str(row[name]) for name in names}
    results = (value for field, value in row.items() if field not in params)
    error = next((one for one in results if isinstance(one, str) and one.endswith("Config")), None)
    milliseconds, energy_j = figure("time"), figure(energy)
    duration_s = milliseconds and milliseconds / 1000
    if energy and energy.endswith("_power"):
        energy_j = energy_j and duration_s and energy_j * duration_s
    return Entry(params, energy_j, duration_s, error)
