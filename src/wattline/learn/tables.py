"""Observations from a table: a row for each run or sample, with its power and its counters."""

import math
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Floats, Ints, quantile
from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.learn import columns
from wattline.learn.observations import Observations, Rows, block_names, blocks
from wattline.logs.table import Table, read_table
from wattline.logs.units import WATTS, header_unit
from wattline.models.formula import Activity
from wattline.models.regression import numbered

_MOST_COUNTERS = 256
_MOST_MISSING = 0.05  # of a column that nobody named
_MOST_CORE_VOLTS = 2.0
_LARGEST_VALUE = 1e30
_FEW_ROWS, _COPY = 5, 1e-3
_GAP = 5.0  # times the usual interval
_NONE = "none"


class Naming(NamedTuple):
    """The columns that the user named."""

    power: str
    group: str | None = None
    per: str | None = None
    counters: Sequence[str] = ()
    frequency: str | None = None
    voltage: str | None = None
    interval: str | float | None = None


def from_table(path: str, naming: Naming, folds: int) -> Observations:
    return _Reader(read_table(path, [naming.power]), naming).observations(folds)


class _Reader:
    def __init__(self, table: Table, naming: Naming) -> None:
        self._table, self._naming = table, naming
        self._values = cache(self._read)
        self._caveats: list[Caveat] = []
        self._roles = columns.roles(table.header)
        self._unknown = np.full(len(table.rows), np.nan)
        self._power = table.column(naming.power)
        self._per = naming.per and table.column(naming.per)
        group = naming.group or columns.workload_column(table.header)
        self._group = group and table.column(group)
        self._used: dict[str, str | None] = {"power": self._power}
        if self._power in (self._group, self._per):
            raise WattlineError(f"{self._power} is the power, so it cannot also group the rows")

    def observations(self, folds: int) -> Observations:
        self._refuse_estimates()
        seconds, power_w, are_counts = self._seconds_and_power()
        frequency, voltage = self._frequency(), self._voltage()
        rates, left_out = self._counters()
        activity = Activity(rates, frequency, voltage)
        kept = self._complete(power_w, [*rates.values(), seconds, frequency, voltage])
        is_time = self._group is None or self._roles[self._group] == columns.TIME
        group, groups = self._labels(None if is_time else self._group, kept)
        part, parts = self._labels(self._per, kept)
        if is_time:
            group = blocks(len(group), folds)
        levels = frozenset(filter(columns.is_level, rates))
        rows = Rows(power_w[kept], activity.where(kept), seconds[kept], group, part, levels)
        return Observations(
            rows,
            os.path.basename(self._table.name),
            f"what {self._power} measured in {os.path.basename(self._table.name)}",
            {name: columns.event_of(name) for name in rates},
            block_names(group) if is_time else groups,
            None if is_time else self._group,
            self._per,
            [*parts] if self._per else [None],
            self._used,
            left_out,
            are_counts,
            caveats=self._caveats,
        )

    def _read(self, name: str) -> Floats:
        values = np.array(self._table.numbers(name), np.float64)
        self._refuse(name, abs(values) > _LARGEST_VALUE, "is too large to be a reading")
        return values

    def _refuse(self, name: str, wrong: Flags, why: str) -> None:
        if wrong.any():
            index = int(np.argmax(wrong))
            cell, line = self._table.texts(name)[index], self._table.rows[index].line
            raise WattlineError(f"{self._table.name}, line {line}: {cell!r} in {name} {why}")

    def _refuse_estimates(self) -> None:
        if self._table.has("origin"):
            origins = np.isin(self._table.texts("origin"), ("modelled", "predicted"))
            self._refuse("origin", origins, "is not measured, and a model learns only from that")

    def _having(self, role: str) -> list[str]:
        found = (name for name, one in self._roles.items() if one == role and name != self._power)
        return [name for name in found if self._table.is_numeric(name)]

    def _seconds_and_power(self) -> tuple[Floats, Floats, bool]:
        """Also tells whether the counters are known to be counts, and not rates."""
        values, unit = self._values(self._power), header_unit(self._power)
        if unit is None and "energy" in columns.words(self._power):
            unit = WATTS._replace(quantity="energy")
        unit = unit or WATTS
        if unit.quantity not in ("power", "energy"):
            raise WattlineError(f"{self._power} is a {unit.quantity}, not a power or an energy")
        self._refuse(
            self._power, values < 0, "is negative: is the sign reversed, or is idle subtracted?"
        )
        seconds = self._seconds()
        if unit.quantity == "power":
            return seconds, values * unit.scale, self._naming.interval is not None
        if np.isnan(seconds).all():
            raise WattlineError(
                f"{self._power} is an energy, so each row needs its seconds: give `--interval` "
                "a column or a number"
            )
        if (
            np.all(np.diff(values) >= 0)
            and self._roles.get(self._used["interval"] or "") == columns.TIME
        ):
            raise WattlineError(
                f"{self._power} only ever rises: give each row's own energy and counts"
            )
        return seconds, values * unit.scale / seconds, True

    def _seconds(self) -> Floats:
        given = self._naming.interval
        self._used["interval"] = None
        if isinstance(given, int | float):
            if not 0 < given < math.inf:
                raise WattlineError(f"the interval must be above 0 seconds, not {given:g}")
            self._used["interval"] = f"{given:g} s"
            return np.full(len(self._unknown), float(given))
        found = [given] if given else self._having(columns.DURATION) + self._having(columns.TIME)
        if not found:
            return self._unknown
        name = self._table.column(found[0])
        values, unit = self._values(name), header_unit(name)
        scale = unit.scale if unit and unit.quantity == "time" else 1.0
        steps = np.diff(values)
        if self._roles[name] == columns.TIME and len(steps) and np.mean(steps > 0) > 0.8:
            if not unit and (epoch := np.nanmax(values)) > 1e11:
                scale = 1e-3 ** round(math.log(epoch / 1.5e9, 1000))
            usual = quantile(steps[steps > 0], 0.5)
            values = np.append(usual, np.where((steps > 0) & (steps < _GAP * usual), steps, usual))
        if given:
            self._refuse(name, values <= 0, "is not a time above 0")
        elif not np.all(values > 0):
            return self._unknown
        self._used["interval"] = name
        return values * scale

    def _condition(self, kind: str, given: str | None, role: str) -> Floats:
        """The column that was named, or else the one that goes with the power."""
        self._used[kind] = name = None
        if given is None:
            whole = [one for one in self._having(role) if np.all(self._values(one) > 0)]
            varying = [one for one in whole if np.ptp(self._values(one))]
            own = self._per if self._per in whole else None
            name = own or columns.nearest(whole, self._power) or columns.nearest(varying, "")
            if name is None and varying:
                message = f"No {kind} was used: name one of {listed(varying, 3)} with `--{kind}`."
                self._caveats.append(Caveat("column_ambiguous", message))
        elif given != _NONE:
            name = self._table.column(given)
            self._refuse(name, self._values(name) <= 0, f"is not a {kind} above 0")
        self._used[kind] = name
        return self._values(name) if name else self._unknown

    def _frequency(self) -> Floats:
        values = self._condition("frequency", self._naming.frequency, columns.FREQUENCY)
        return values * columns.hertz_per_unit(self._used["frequency"] or "", quantile(values, 0.5))

    def _voltage(self) -> Floats:
        values = self._condition("voltage", self._naming.voltage, columns.VOLTAGE)
        unit = header_unit(self._used["voltage"] or "")
        volts = values * (unit.scale if unit else 1e-3 if quantile(values, 0.5) > 400 else 1.0)
        if self._naming.voltage is None and quantile(volts, 0.5) > _MOST_CORE_VOLTS:
            self._used["voltage"] = None  # a battery's or the mains', which sags under load
            return self._unknown
        return volts

    def _counters(self) -> tuple[dict[str, Floats], dict[str, str]]:
        taken = {*self._used.values(), self._group, self._per}
        named = [name for pattern in self._naming.counters for name in self._matching(pattern)]
        if self._power in named:
            raise WattlineError(f"{self._power} is the power, so it cannot also be a counter")
        for name in named:
            self._refuse(name, self._values(name) < 0, "is negative, which no count can be")
            if np.isnan(self._values(name)).all():
                raise WattlineError(f"{self._table.name} has no values in the column {name}")
        if leaks := [name for name in named if self._roles[name] == columns.LEAK]:
            message = f"By its name, {listed(leaks)} {columns.LEAK}: the error may be too good."
            self._caveats.append(Caveat("counter_leaks", message))
        others = [] if named else [one for one in self._roles if one and one not in taken]
        left_out = {name: why for name in others if (why := self._objection(name))}
        names = named or [name for name in others if name not in left_out]
        if len(names) > _MOST_COUNTERS:
            raise WattlineError(
                f"{self._table.name} has {len(names)} counters: name at most {_MOST_COUNTERS} "
                "with `--counters`"
            )
        return {name: self._values(name) for name in names}, left_out

    def _matching(self, pattern: str) -> list[str]:
        found = [
            name
            for name in self._roles
            if "*" in pattern and fnmatchcase(name.casefold(), pattern.casefold())
            if self._roles[name] != columns.LEAK and name != self._power
        ]
        return found or [self._table.column(pattern)]

    def _objection(self, name: str) -> str | None:
        if why := self._roles[name]:
            return why
        if not self._table.is_numeric(name):
            return "holds no numbers"
        values = self._values(name)
        if np.mean(np.isnan(values)) > _MOST_MISSING:
            return "has many empty cells"
        if np.any(values < 0):
            return "has negative values"
        power = self._values(self._power)
        both = (power > 0) & (values > 0)
        if both.sum() > _FEW_ROWS and np.ptp(power[both]):
            ratios = values[both] / power[both]
            if np.ptp(ratios) < _COPY * ratios.mean():
                return "is the power in another unit"
        return None

    def _complete(self, power_w: Floats, inputs: list[Floats]) -> Flags:
        given = [one for one in inputs if not np.isnan(one).all()]
        whole = np.all(np.isfinite([power_w, *given]), axis=0)
        if not np.any(power_w > 0):
            raise WattlineError(f"{self._power} is 0 or empty in every row of {self._table.name}")
        for wrong, why in ((~whole, "an empty cell"), (whole & (power_w == 0), "a power of 0")):
            if wrong.any():
                line = self._table.rows[int(np.argmax(wrong))].line
                message = (
                    f"{wrong.sum():,} of {len(wrong):,} rows have {why} and were left out; the "
                    f"first is on line {line}."
                )
                self._caveats.append(Caveat("rows_left_out", message))
        return np.asarray(whole & (power_w > 0))

    def _labels(self, name: str | None, kept: Flags) -> tuple[Ints, list[str]]:
        if name is None:
            return np.zeros(kept.sum(), np.int64), []
        texts = np.array(self._table.texts(name), object)
        self._refuse(name, kept & (texts == ""), "is empty, so the row belongs nowhere")
        keys = {text: _label_key(text) for text in set(texts)}
        numbers = numbered(keys[text] for text in texts[kept])
        return numbers, list(dict(zip(numbers.tolist(), texts[kept], strict=True)).values())


def _label_key(text: str) -> str | float:
    """`1800` is `1800.0`, and `FFT` is `fft`; but `c++` is not `c`."""
    try:
        return float(text) if text[-1:].isdigit() and "_" not in text else text.casefold()
    except ValueError:
        return text.casefold()
