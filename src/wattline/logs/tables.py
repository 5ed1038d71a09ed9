"""Reads a log that is a table."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from wattline.core.arrays import Floats, quantile
from wattline.core.caveat import Caveat, listed
from wattline.core.domain import Domain
from wattline.core.units import quantity
from wattline.logs import formats
from wattline.logs.clock import ForwardClock
from wattline.logs.columns import Column, domain_name
from wattline.logs.layout import UNIX_S, Layout, plan
from wattline.logs.options import Options
from wattline.logs.rows import RowReader, Rows
from wattline.logs.sheet import find_sheet
from wattline.logs.source import Source
from wattline.logs.stamps import Stamps, Start, WrongOrderError, is_stamp
from wattline.logs.table import column_key
from wattline.logs.trace import Faults, Integrator, Log

Window = tuple[float, float] | None
_Key = tuple[str, ...]
_MOST_DEVICES, _MOST_PHASES = 256, 1_000_000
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
    start = log.start and Start(log.start.seconds % 86400, "day")
    return log._replace(start=start, caveats=[*log.caveats, Caveat("date_order", message)])


class _Device:
    """The rows that share a key, or all of them."""

    def __init__(self, clock: ForwardClock, integrators: list[Integrator]) -> None:
        self.clock = clock
        self.integrators = integrators
        self.count = 0
        self.elapsed_s = 0.0


class _Pass:
    def __init__(
        self, source: Source, layout: Layout, options: Options, stamps: Stamps, window: Window
    ) -> None:
        self._source, self._layout, self._options = source, layout, options
        self._stamps, self._window = stamps, window
        self._format = layout.sheet.format
        self._broken, self._resets, self._steps_back = Faults(), Faults(), Faults()
        self._devices: dict[_Key, _Device] = {}
        self._phases: list[tuple[float, str]] = []
        self._start: Start | None = None
        self._turns = 0  # how many GPUs take turns in a table that does not name them
        self._rows = 0

    def read(self) -> Log:
        for rows in self._in_order(
            RowReader(self._source, self._layout, self._stamps, self._broken)
        ):
            for key, mine in self._by_device(rows):
                self._take(key, mine)
            self._rows += len(rows.lines)
        integrators = [one for device in self._devices.values() for one in device.integrators]
        finished = {one.domain.name: one.finish() for one in integrators}
        traces = [trace for trace in finished.values() if trace]
        broken = self._broken
        if broken.count > (max(_FEW_FAULTS, _MOST_BROKEN * self._rows) if traces else 0):
            line = min(broken.reasons)
            more = f"{broken.count:,} lines are unusable, too many to go on without"
            raise self._source.error(f"{broken.reasons[line]}; {more}", line)
        if not traces and self._layout.keys and self._options.column and not finished:
            names = listed([" ".join(key) for key in self._devices])
            raise self._source.error(f"has no {self._options.column[0]} for --column, only {names}")
        caveats = [
            *broken.caveats("broken_rows", "Lines of the log that were left out"),
            *self._resets.caveats("counter_reset", "Counter resets, whose intervals are gaps"),
            *self._steps_back.caveats("time_order", "Rows that were moved forward in time"),
        ]
        if self._turns > 1 or (len(self._devices) > 1 and self._format is formats.GENERIC):
            message = f"The rows are those of {len(self._devices)} devices, which are added up."
            caveats.append(Caveat("devices", message))
        total_j, more_j = (
            traces[0].series.total_j if traces else 0,
            integrators[0].held_more_j if traces else 0,
        )
        if not self._options.rule and abs(more_j) > _RULES_DIFFER * abs(total_j):
            message = (
                "The readings come at irregular times. If the meter reports on change, pass "
                f"--rule held, which gives {quantity(total_j + more_j, 'J')}."
            )
            caveats.append(Caveat("irregular", message))
        start = self._stamps.start or self._start
        return Log(self._format.name, traces, start, caveats, self._phases)

    def _in_order(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """Block by block, unless the rows must all be seen first."""
        filled = (rows for rows in blocks if len(rows.lines))
        first = next(filled, None)
        if first is None:
            return
        sheet, steps = self._layout.sheet, np.diff(self._stated_times(first))
        is_reversed = not self._layout.timing.is_length and np.sum(steps < 0) > 9 * np.sum(
            steps > 0
        )
        runs = sheet.find(self._format.latest_by)
        if not (is_reversed or runs or self._options.out_of_order == "sort"):
            yield first
            yield from filled
            return
        rows = _joined([first, *filled])
        if runs:
            latest = {run or row: row for row, run in enumerate(rows.texts[runs[0]])}
            yield rows.where(np.array(sorted(latest.values())))
        else:
            rows = rows.where(np.arange(len(rows.lines))[:: -1 if is_reversed else 1])
            yield rows.where(np.argsort(self._stated_times(rows), kind="stable"))

    def _stated_times(self, rows: Rows) -> Floats:
        timing = self._layout.timing
        if rows.seconds is not None:
            times = rows.seconds
        elif timing.number:
            times, scale = rows.numbers[timing.number[0]], timing.number[1].scale
            if self._start is None and UNIX_S[0] < times[0] * scale < UNIX_S[1]:
                self._start = Start(int(times[0] * scale), "unix")
            if self._start and self._start.clock == "unix":
                times = times - self._start.seconds / scale
            times = times if scale == 1 else times * scale
        else:
            return np.zeros(0)
        return (
            times
            if timing.fraction is None
            else times + np.nan_to_num(rows.numbers[timing.fraction])
        )

    def _by_device(self, rows: Rows) -> Iterator[tuple[_Key, Rows]]:
        if self._layout.keys:
            keys = list(zip(*(rows.texts[index] for index in self._layout.keys), strict=True))
            numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
            device = np.array([numbers[key] for key in keys])
            yield from ((key, rows.where(device == number)) for key, number in numbers.items())
            return
        if self._format.component == "gpu" and not self._rows:
            self._turns = _turns(self._stated_times(rows))
        if self._turns < 2:
            yield (), rows
            return
        for turn in range(self._turns):
            mine = (self._rows + np.arange(len(rows.lines))) % self._turns == turn
            if mine.any():
                yield (str(turn),), rows.where(mine)

    def _take(self, key: _Key, rows: Rows) -> None:
        device = self._devices.get(key) or self._add_device(key)
        timing, count = self._layout.timing, len(rows.lines)
        if timing.interval_s:
            times = (device.count + 1.0 + np.arange(count)) * timing.interval_s
        elif timing.is_length:
            times = device.elapsed_s + np.cumsum(np.maximum(self._stated_times(rows), 0))
        else:
            of_day = self._stamps.start is not None and self._stamps.start.clock == "day"
            times = device.clock.times(self._stated_times(rows), rows.lines, of_day=of_day)
        if not self._rows:
            self._start = self._start or self._wall_clock(float(times[0]))
        if self._layout.phases is not None and device is next(iter(self._devices.values())):
            begins = np.append(device.elapsed_s, times[:-1]) if timing.is_length else times
            self._add_phases(begins, rows.texts[self._layout.phases])
        device.count += count
        device.elapsed_s = float(times[-1])
        for column, integrator in zip(self._layout.columns, device.integrators, strict=False):
            integrator.add(times, self._values(column, rows), rows.lines)

    def _add_device(self, key: _Key) -> _Device:
        if len(self._devices) >= _MOST_DEVICES:
            raise self._source.error(f"names more than {_MOST_DEVICES} devices")
        timing = self._layout.timing
        is_implied = timing.interval_s or timing.is_length or self._format.from_zero
        integrators = []
        for column in self._layout.columns:
            if domain := self._domain(column.domain, key):
                if (
                    timing.interval_s
                    and domain.kind in ("power", "held")
                    and not self._options.rule
                ):
                    domain = domain._replace(kind="mean")  # so that each row counts for an interval
                from_zero = self._format.from_zero or (is_implied and domain.kind != "counter")
                zero = 0.0 if from_zero else None
                integrators.append(
                    Integrator(domain, self._options, self._resets, self._window, zero=zero)
                )
        clock = ForwardClock(self._options, self._source, self._steps_back)
        self._devices[key] = _Device(clock, integrators)
        return self._devices[key]

    def _domain(self, domain: Domain, key: _Key) -> Domain | None:
        if self._format is formats.PERF_STAT:
            return self._perf_domain(domain, key)
        if not key:
            return domain
        component = "other" if domain.component == "system" else domain.component
        return domain._replace(name=f"{domain.name} {key[0]}", component=component)

    def _perf_domain(self, domain: Domain, key: _Key) -> Domain | None:
        *part, event = key
        asked = [column_key(name) for name in self._options.column]
        if asked and not any(column_key(event).endswith(name) for name in asked):
            return None
        matches = (
            one for one in self._format.wanted if re.fullmatch(one.pattern, column_key(event))
        )
        wanted = next(matches, formats.Wanted("", "other", shown_only=True))
        domain = domain._replace(
            name=" ".join((domain_name(event, wanted.role), *part)),
            component=self._options.component or wanted.component,
            shown_only=wanted.shown_only and not asked,
        )
        if wanted.inside and not asked:
            package = re.sub(r"energy-\w+", "energy-pkg", event)
            return domain._replace(inside=" ".join((domain_name(package, wanted.inside), *part)))
        return domain

    def _values(self, column: Column, rows: Rows) -> Floats:
        options = self._options
        values = rows.numbers[column.position]
        if self._format.never_negative and np.any(values < 0):
            for line in rows.lines[values < 0].tolist():
                self._broken.add(line, "the meter reports a failed reading")
            values = np.where(values < 0, np.nan, values)
        if (scale := column.unit.scale * options.scale) != 1:
            values = values * scale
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
            return np.array([values * volts, volts, values])
        return np.array([values, volts, amperes])

    def _wall_clock(self, first_s: float) -> Start | None:
        """From the time of day beside a first elapsed time."""
        sheet, stamps = self._layout.sheet, Stamps()
        cells = (
            cell for index in sheet.find(self._format.wall_clock) for cell in sheet.cells(index)[:1]
        )
        for cell in filter(is_stamp, cells):
            if ":" in cell[:3] and (seconds := stamps.seconds(cell)) is not None and stamps.start:
                return stamps.start._replace(seconds=stamps.start.seconds + seconds - first_s)
        return None

    def _add_phases(
        self, times: Floats, labels: "np.ndarray[tuple[int, ...], np.dtype[np.object_]]"
    ) -> None:
        """PSim lists what began in each interval; elsewhere every row bears its phase's name."""
        if self._format.name == "psim":
            seconds = np.diff(times, append=times[-1])
            for row in np.flatnonzero(labels != "").tolist():
                names = labels[row].split("/")
                begins = times[row] + seconds[row] * np.arange(len(names)) / len(names)
                self._phases += zip(begins.tolist(), map(str.strip, names), strict=True)
            return
        before = np.append(self._phases[-1][1] if self._phases else "", labels[:-1])
        changes = np.flatnonzero((labels != before) | self._layout.timing.is_length)
        self._phases += zip(times[changes].tolist(), labels[changes].tolist(), strict=True)
        if len(self._phases) > _MOST_PHASES:
            name = self._layout.sheet.header[self._layout.phases or 0]
            raise self._source.error(f"changes phase over {_MOST_PHASES:,} times in {name}")


def _joined(blocks: list[Rows]) -> Rows:
    first = blocks[0]
    seconds = [rows.seconds for rows in blocks if rows.seconds is not None]
    return Rows(
        np.concatenate([rows.lines for rows in blocks]),
        np.concatenate(seconds) if seconds else None,
        {
            index: np.concatenate([rows.numbers[index] for rows in blocks])
            for index in first.numbers
        },
        {index: np.concatenate([rows.texts[index] for rows in blocks]) for index in first.texts},
    )


def _turns(times: Floats) -> int:
    """nvidia-smi writes a row for each GPU in quick succession, then waits."""
    steps = np.diff(times[:2000])
    for count in range(2, min(17, len(steps) // 3)):
        rounds = steps[: len(steps) // count * count].reshape(-1, count)
        if quantile(rounds[:, -1] - 3 * rounds[:, :-1].max(axis=1), 0.05) > 0:
            return count
    return 1
