"""Reads the sensors."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from wattline.core.schema import GPU_USE, PAUSE_SUSPEND, PAUSES, READINGS, Table
from wattline.record.journal import Journal
from wattline.sensors.sensor import Sensor

_pack_reading = READINGS.row.pack
_SLOW_PERIOD_S = 0.05
_SLOW_READ_PATIENCE_S = 0.5
_SUSPEND_NS = 50_000_000
_FIRST_CHANGE_PATIENCE_S = 0.05


def time_suspended_ns() -> int:
    # In this order, being preempted between the two calls cannot look like a suspend.
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()


class _SlowReader(threading.Thread):
    """Reads one sensor that may block, without holding up the others."""

    def __init__(self, sensor: Sensor, first_domain: int) -> None:
        super().__init__(name="wattline-sensor", daemon=True)
        self.rows: deque[tuple[Table, tuple[float, ...]]] = deque()
        self.has_read = threading.Event()
        self.stopping = threading.Event()
        self._sensor = sensor
        self._first_domain = first_domain

    def run(self) -> None:
        last = False
        while not last:
            last = self.stopping.is_set()
            before = time.monotonic_ns()
            values = self._sensor.read()
            now = (before + time.monotonic_ns()) // 2
            for domain, value in enumerate(values, self._first_domain):
                self.rows.append((READINGS, (now, domain, value)))
            self.has_read.set()
            for pid, share in self._sensor.use_by_process():
                self.rows.append((GPU_USE, (now, self._first_domain, pid, share)))
            self.stopping.wait(_SLOW_PERIOD_S)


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
        self.fast: list[tuple[Sensor, int]] = []
        self._readings = bytearray()
        self._slow: list[_SlowReader] = []
        self._first_values: list[Sequence[float]] = []
        for sensor in sensors:
            first, *_ = (journal.append("domains", domain._asdict()) for domain in sensor.domains)
            if sensor.slow:
                self._slow.append(_SlowReader(sensor, first))
            else:
                self.fast.append((sensor, first))

    def start(self) -> int:
        """Takes the first readings, and returns the time from which all are valid."""
        for reader in self._slow:
            reader.start()
        for reader in self._slow:
            reader.has_read.wait(_SLOW_READ_PATIENCE_S)
        self._first_values = self._read_until_valid()
        return self._read_at

    def poll(self, now: int) -> None:
        """Runs a hundred times a second with cold caches, so it does as little as it can."""
        for sensor, domain in self.fast:
            for value in sensor.read():
                self._readings += _pack_reading(now, domain, value)
                domain += 1

    def notice_suspend(self, now: int) -> None:
        suspended = self._suspended_ns()
        if suspended - self._suspended > _SUSPEND_NS:
            self._journal.add(PAUSES, self._awake_at, time.monotonic_ns(), PAUSE_SUSPEND)
        self._suspended = max(suspended, self._suspended)
        self._awake_at = now

    def collect(self) -> None:
        self._journal.add_packed(READINGS, self._readings)
        self._readings.clear()
        for reader in self._slow:
            while reader.rows:
                table, row = reader.rows.popleft()
                self._journal.add(table, *row)

    def stop(self) -> int:
        """Takes the last readings, and returns their time."""
        self._last_values = self._read_until_valid()
        for reader in self._slow:
            reader.stopping.set()
        self.notice_suspend(self._read_at)
        return self._read_at

    def settle(self, run_s: float) -> None:
        """Waits for slow sensors, and for a counter that the run was too short to see move."""
        deadline = time.monotonic() + _FIRST_CHANGE_PATIENCE_S - run_s
        while self.fast and self._last_values == self._first_values and time.monotonic() < deadline:
            time.sleep(0.001)
            self._last_values = self._read_until_valid()
        deadline = time.monotonic() + _SLOW_READ_PATIENCE_S
        for reader in self._slow:
            reader.join(max(deadline - time.monotonic(), 0))
        self.collect()

    def _read_until_valid(self) -> list[Sequence[float]]:
        """The two ends of a run decide its total, so a failed read there is tried again."""
        for _ in range(5):
            self._read_at = time.monotonic_ns()
            readings = [sensor.read() for sensor, _ in self.fast]
            if not any(math.isnan(value) for values in readings for value in values):
                break
            time.sleep(0.0002)
        for values, (_, first) in zip(readings, self.fast, strict=True):
            for domain, value in enumerate(values, first):
                self._readings += _pack_reading(self._read_at, domain, value)
        return readings
