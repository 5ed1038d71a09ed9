"""Reads the sensors."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar

from wattline.core.schema import GPU_USE, PAUSE_SUSPEND, PAUSES, READINGS, Table
from wattline.record.journal import Journal
from wattline.record.quick import QuickSensors
from wattline.sensors.sensor import Rows, Sensor, Stream, poll_period_s

_pack_reading = READINGS.row.pack
_LEAST_PATIENCE_S, _MOST_PATIENCE_S = 0.5, 4.0
SUSPEND_NS = 50_000_000
_FIRST_CHANGE_PATIENCE_S = 0.05


def time_suspended_ns() -> int:
    # In this order, being preempted between the two calls cannot look like a suspend.
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()


class _SlowReader(threading.Thread):
    """Reads one sensor that may block, without holding up the others."""

    # When each read under way began, by the sensor's id. One that hangs outlives its recording,
    # and the next recording with the same sensor must neither join it nor wait for it.
    _reading_since: ClassVar[dict[int, float]] = {}

    def __init__(self, sensor: Sensor, first_domain: int) -> None:
        super().__init__(name="wattline-sensor", daemon=True)
        self.rows: deque[tuple[Table, tuple[float, ...]]] = deque()
        self._has_read = threading.Event()
        self._has_finished = threading.Event()
        self._stopping = threading.Event()
        self._sensor = sensor
        self._first_domain = first_domain
        self._period_s = poll_period_s(sensor)
        self._read_took_s = 0.0

    def run(self) -> None:
        last = False
        while not last:
            last = self._stopping.is_set()
            began = time.monotonic()
            if self._reading_since.setdefault(id(self._sensor), began) is began:
                with suppress(Exception):  # a sensor that fails is a silent one
                    self._read()
                del self._reading_since[id(self._sensor)]
                self._read_took_s = time.monotonic() - began
                self._has_read.set()
            self._stopping.wait(max(self._period_s - self._read_took_s, self._period_s / 4))
        self._has_finished.set()

    def stop(self) -> None:
        self._stopping.set()

    def wait_for_first(self, asked_at: float) -> None:
        self._wait(self._has_read, asked_at, reads=1)

    def wait_for_last(self, asked_at: float) -> None:
        self._wait(self._has_finished, asked_at, reads=2)  # one may have been under way

    def _wait(self, done: threading.Event, asked_at: float, reads: int) -> None:
        """As long as this sensor's reads can be expected to take; not at all once it has hung."""
        usual_s = max(self._period_s, self._read_took_s)
        patience_s = min(_LEAST_PATIENCE_S + reads * usual_s, _MOST_PATIENCE_S)
        while not done.is_set():
            since = min(self._reading_since.get(id(self._sensor), asked_at), asked_at)
            left_s = since + patience_s - time.monotonic()
            if left_s <= 0:
                return
            done.wait(left_s)

    def _read(self) -> None:
        before = time.monotonic_ns()
        values = self._sensor.read()
        now = (before + time.monotonic_ns()) // 2
        for domain, value in enumerate(values, self._first_domain):
            self.rows.append((READINGS, (now, domain, value)))
        self._has_read.set()
        for pid, share in self._sensor.use_by_process():
            self.rows.append((GPU_USE, (now, self._first_domain, pid, share)))


class Poller:
    def __init__(
        self,
        sensors: Sequence[Sensor],
        journal: Journal,
        suspended_ns: Callable[[], int] = time_suspended_ns,
    ) -> None:
        self._journal = journal
        self._suspended_ns = suspended_ns
        self._suspended = suspended_ns()
        self._awake_at = self._read_at = time.monotonic_ns()
        self.quick = QuickSensors()
        self._readings = bytearray()
        self._slow: list[_SlowReader] = []
        self._streams: list[tuple[Stream, int]] = []
        self._first_values: list[tuple[int, Sequence[float]]] = []
        for sensor in sensors:
            first, *_ = (journal.append("domains", domain._asdict()) for domain in sensor.domains)
            if isinstance(sensor, Stream):
                self._streams.append((sensor, first))
            elif sensor.slow:
                self._slow.append(_SlowReader(sensor, first))
            else:
                self.quick.sensors.append((sensor, first))

    def start(self) -> int:
        """Takes the first readings, and returns the time from which all are valid."""
        for stream, _ in self._streams:
            stream.begin()
        for reader in self._slow:
            reader.start()
        asked_at = time.monotonic()
        for reader in self._slow:
            reader.wait_for_first(asked_at)
        self._first_values = self._read_until_valid()
        return self._read_at

    def poll(self, now: int) -> None:
        """Runs a hundred times a second with cold caches, so it does as little as it can."""
        for domain, values in self.quick.read():
            for value in values:
                self._readings += _pack_reading(now, domain, value)
                domain += 1

    def notice_suspend(self, now: int) -> None:
        suspended = self._suspended_ns()
        if suspended - self._suspended > SUSPEND_NS:
            self._journal.add(PAUSES, self._awake_at, time.monotonic_ns(), PAUSE_SUSPEND)
        self._suspended = max(suspended, self._suspended)
        self._awake_at = now

    def collect(self) -> None:
        self._journal.add_packed(READINGS, self._readings)
        self._readings.clear()
        for stream, first in self._streams:
            self._add_rows(stream.take(), first)
        for reader in self._slow:
            while reader.rows:
                table, row = reader.rows.popleft()
                self._journal.add(table, *row)

    def read_all(self) -> int:
        """Takes readings that may be the last, and returns their time."""
        self._last_values = self._read_until_valid()
        self.notice_suspend(self._read_at)
        return self._read_at

    def stop_slow(self) -> None:
        for reader in self._slow:
            reader.stop()

    def settle(self, run_s: float) -> None:
        """Waits for slow sensors, and for a counter that the run was too short to see move."""
        ended_at = self._read_at
        asked_at = time.monotonic()
        deadline = asked_at + _FIRST_CHANGE_PATIENCE_S - run_s
        while self._last_values == self._first_values != [] and time.monotonic() < deadline:
            time.sleep(0.001)
            self._last_values = self._read_until_valid()
        for reader in self._slow:
            reader.wait_for_last(asked_at)
        for stream, first in self._streams:
            rows, caveats = stream.finish(ended_at)
            self._add_rows(rows, first)
            for caveat in caveats:
                self._journal.caveat(*caveat)
        self.collect()

    def _add_rows(self, rows: Rows, first_domain: int) -> None:
        for time_ns, values in rows:
            for domain, value in enumerate(values, first_domain):
                self._journal.add(READINGS, time_ns, domain, value)

    def _read_until_valid(self) -> list[tuple[int, Sequence[float]]]:
        return self.quick.guarded(self._read_with_retries)

    def _read_with_retries(self) -> list[tuple[int, Sequence[float]]]:
        """The two ends of a run decide its total, so a failed read there is tried again."""
        for _ in range(5):
            self._read_at = time.monotonic_ns()
            readings = list(self.quick.read())
            if not any(math.isnan(value) for _, values in readings for value in values):
                break
            time.sleep(0.0002)
        for first, values in readings:
            for domain, value in enumerate(values, first):
                self._readings += _pack_reading(self._read_at, domain, value)
        return readings
