"""Reads a log that is a table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from wattline.core.arrays import Floats
from wattline.core.caveat import Caveat, listed
from wattline.core.domain import Domain
from wattline.core.units import quantity
from wattline.logs import formats
from wattline.logs.clock import ForwardClock
from wattline.logs.columns import Column
from wattline.logs.devices import Key, Splitter, chosen_devices, event_domain
from wattline.logs.layout import SERIAL_OF_1970_S, UNIX_S, Layout, plan
from wattline.logs.options import Options
from wattline.logs.phases import Phases
from wattline.logs.rows import RowReader, Rows, Texts
from wattline.logs.sheet import find_sheet
from wattline.logs.source import Source
from wattline.logs.stamps import DAY_S, Stamps, Start, WrongOrderError, is_stamp
from wattline.logs.trace import Faults, Integrator, Log, Trace
from wattline.logs.units import Unit, parse_unit

Window = tuple[float, float] | None
_MOST_DEVICES = 256
_RULES_DIFFER = 0.02
_FEW_FAULTS, _MOST_BROKEN = 3, 0.2


def read_table_log(source: Source, options: Options, window: Window) -> Log:
    layout = plan(find_sheet(source, options), options, source)
    stated = options.dates or layout.sheet.format.dates
    stamps = Stamps(stated or "dmy")
    stamps.order_is_proven = bool(options.dates)
    try:
        log = _Pass(source, layout, options, stamps, window).read()
    except WrongOrderError:
        stamps = Stamps("mdy" if stamps.order == "dmy" else "dmy")
        stamps.order_is_proven = True
        log = _Pass(source, layout, options, stamps, window).read()
    example = next(filter(None, stamps.either_way.values()), None)
    if stated or stamps.order_is_proven or not example:
        return log
    doubt = f"dates such as {example}, whose day and month could be either"
    if len(stamps.either_way) > 1:
        raise source.error(f"has {doubt}: pass --dates dmy or --dates mdy")
    message = (
        f"The log has {doubt}. All its rows are of one day, so the energy is the same; to keep "
        "the date, pass --dates dmy or --dates mdy."
    )
    start = log.start and Start(log.start.seconds % DAY_S, "day")
    return log._replace(start=start, caveats=[*log.caveats, Caveat("date_order", message)])


@dataclass
class _Device:
    """The rows that share a key, or all of them."""

    clock: ForwardClock
    integrators: list[Integrator]
    first_line: int
    count: int = 0
    elapsed_s: float = 0.0


class _Pass:
    def __init__(
        self, source: Source, layout: Layout, options: Options, stamps: Stamps, window: Window
    ) -> None:
        self._source, self._layout, self._options = source, layout, options
        self._stamps, self._window = stamps, window
        self._format = layout.sheet.format
        self._broken, self._resets, self._steps_back = Faults(), Faults(), Faults()
        self._devices: dict[Key, _Device] = {}
        self._phases = Phases(layout, source)
        self._start: Start | None = None
        self._splitter = Splitter(layout)
        self._rows = 0

    def read(self) -> Log:
        reader = RowReader(self._source, self._layout, self._stamps, self._broken)
        for rows in self._in_order(reader):
            for key, mine in self._splitter.split(rows, self._stated_times):
                self._take(key, mine)
            self._rows += len(rows.lines)
        found: dict[Key, list[Trace]] = {}
        for key, device in self._devices.items():
            if finished := [trace for one in device.integrators if (trace := one.finish())]:
                found[key] = finished
            if device.count == 1 < self._rows and key and self._format is not formats.PERF_STAT:
                self._broken.add(device.first_line, f"it is the only row of {' '.join(key)}")
        broken = self._broken
        if broken.count > (max(_FEW_FAULTS, _MOST_BROKEN * self._rows) if found else 0):
            line = min(broken.reasons)
            more = f"; {broken.count:,} lines are unusable, too many to go on without"
            raise self._source.error(broken.reasons[line] + more * (broken.count > 1), line)
        if self._devices and not any(device.integrators for device in self._devices.values()):
            names = listed([key[-1] for key in self._devices])
            raise self._source.error(f"has no {self._options.column[0]} for --column, only {names}")
        traces, caveats = chosen_devices(found, self._layout, self._source)
        caveats += self._caveats(traces)
        start = self._stamps.start or self._start
        return Log(self._format.name, traces, start, caveats, self._phases.begun)

    @property
    def _is_time_of_day(self) -> bool:
        return self._stamps.start is not None and self._stamps.start.clock == "day"

    def _caveats(self, traces: list[Trace]) -> list[Caveat]:
        caveats = [
            *self._broken.caveats("broken_rows", "Lines of the log that were left out"),
            *self._resets.caveats("counter_reset", "Counter resets, whose intervals are gaps"),
            *self._steps_back.caveats("time_order", "Rows that were moved forward in time"),
        ]
        if len(traces) == 1 and not self._options.rule:
            total_j = float(np.nansum(traces[0].steps[0]))
            more_j = sum(
                one.held_more_j for device in self._devices.values() for one in device.integrators
            )
            if np.inf > abs(more_j) > _RULES_DIFFER * abs(total_j):
                message = (
                    "The readings come at irregular times. If the meter reports on change, pass "
                    f"--rule held, which gives {quantity(total_j + more_j, 'J')}."
                )
                caveats.append(Caveat("irregular", message))
        return caveats

    def _in_order(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """Block by block, unless the rows must all be seen first."""
        filled = (rows for rows in blocks if len(rows.lines))
        first = next(filled, None)
        if first is None:
            return
        sheet, steps = self._layout.sheet, np.diff(self._stated_times(first)[:1000])
        if self._is_time_of_day:
            steps = steps[steps > -DAY_S / 2]  # or else it passed midnight
        is_newest_first = np.sum(steps < 0) > 9 * np.sum(steps > 0)
        runs = sheet.find(self._format.latest_by)
        if not (is_newest_first or runs or self._options.out_of_order == "sort"):
            yield first
            yield from filled
            return
        rows = Rows.joined([first, *filled])
        if runs:
            latest = {run or row: row for row, run in enumerate(rows.texts[runs[0]])}
            yield rows.where(np.array(sorted(latest.values())))
        else:
            rows = rows.where(np.arange(len(rows.lines))[:: -1 if is_newest_first else 1])
            yield rows.where(np.argsort(self._stated_times(rows), kind="stable"))

    def _stated_times(self, rows: Rows) -> Floats:
        timing = self._layout.timing
        if rows.seconds is not None:
            times = rows.seconds
        elif timing.number:
            times, scale = rows.numbers[timing.number[0]], timing.number[1].scale
            zero_s = SERIAL_OF_1970_S if scale == DAY_S else 0
            if not self._rows and UNIX_S[0] < times[0] * scale - zero_s < UNIX_S[1]:
                self._start = self._start or Start(
                    int(times[0] * scale - zero_s), "local" if zero_s else "unix"
                )
            if self._start and self._start.clock != "day":
                times = times - (self._start.seconds + zero_s) / scale
            times = times if scale == 1 else times * scale
        else:
            return np.zeros(0)
        return times if timing.fraction is None else times + rows.numbers[timing.fraction]

    def _take(self, key: Key, rows: Rows) -> None:
        device = self._devices.get(key) or self._add_device(key, int(rows.lines[0]))
        timing, count = self._layout.timing, len(rows.lines)
        if timing.interval_s:
            times = (device.count + 1.0 + np.arange(count)) * timing.interval_s
        elif timing.is_length:
            times = device.elapsed_s + np.cumsum(np.maximum(self._stated_times(rows), 0))
        else:
            stated = self._stated_times(rows)
            times = device.clock.times(stated, rows.lines, of_day=self._is_time_of_day)
            times = device.clock.spread(times) if self._format is formats.GENERIC else times
        if not self._rows:
            self._start = self._start or self._wall_clock(float(times[0]))
        if self._layout.phases is not None and device is next(iter(self._devices.values())):
            begins = np.append(device.elapsed_s, times[:-1]) if timing.is_length else times
            self._phases.add(begins, rows.texts[self._layout.phases])
        device.count += count
        device.elapsed_s = float(times[-1])
        for column, integrator in zip(self._layout.columns, device.integrators, strict=False):
            integrator.add(times, self._values(column, rows), rows.lines)

    def _add_device(self, key: Key, line: int) -> _Device:
        if len(self._devices) >= _MOST_DEVICES:
            raise self._source.error(f"names more than {_MOST_DEVICES} devices")
        timing = self._layout.timing
        is_implied = timing.interval_s or timing.is_length or self._format.from_zero
        integrators = []
        for column in self._layout.columns:
            domain: Domain | None = column.domain
            if self._format is formats.PERF_STAT:
                domain = event_domain(column.domain, key, self._options)
            if domain:
                if timing.interval_s and domain.kind == "power" and not self._options.rule:
                    domain = domain._replace(kind="mean")  # so that each row counts for an interval
                from_zero = self._format.from_zero or (is_implied and domain.kind != "counter")
                zero = 0.0 if from_zero else None
                integrators.append(
                    Integrator(domain, self._options, self._resets, self._window, zero=zero)
                )
        clock = ForwardClock(self._options, self._source, self._steps_back)
        self._devices[key] = _Device(clock, integrators, line)
        return self._devices[key]

    def _values(self, column: Column, rows: Rows) -> Floats:
        options = self._options
        values = rows.numbers[column.position]
        if self._format.never_negative and np.any(values < 0):
            for line in rows.lines[values < 0].tolist():
                self._broken.add(line, "the meter reports a failed reading")
            values = np.where(values < 0, np.nan, values)
        if (scale := column.unit.scale * options.scale) != 1:
            values = values * scale
        if (units := self._layout.row_units) is not None:
            values = values * _scales(rows.texts[units], column.unit)
        if not column.voltage and not column.current:
            return values[np.newaxis]
        volts, amperes = (
            rows.numbers[one[0]] * one[1].scale if one else np.full(len(values), otherwise)
            for one, otherwise in (
                (column.voltage, options.voltage or np.nan),
                (column.current, np.nan),
            )
        )
        if column.unit.quantity == "current":
            factor = abs(rows.numbers[column.factor[0]]) if column.factor else 1.0
            return np.array([values * volts * factor, volts, values])
        return np.array([values, volts, amperes])

    def _wall_clock(self, first_s: float) -> Start | None:
        """From the time of day beside a first elapsed time."""
        sheet, stamps = self._layout.sheet, Stamps()
        cells = (
            cell for index in sheet.find(self._format.wall_clock) for cell in sheet.cells(index, 1)
        )
        for cell in filter(is_stamp, cells):
            if ":" in cell[:3] and (seconds := stamps.seconds(cell)) is not None and stamps.start:
                return stamps.start._replace(seconds=stamps.start.seconds + seconds - first_s)
        return None


def _scales(names: Texts, unit: Unit) -> Floats:
    """From each row's own unit to the column's. A row of another quantity has no reading."""
    own = {name: parse_unit(name) if name else unit for name in set(names)}
    scales = {
        name: one.scale / unit.scale if one and one.quantity == unit.quantity else np.nan
        for name, one in own.items()
    }
    return np.array([scales[name] for name in names])
