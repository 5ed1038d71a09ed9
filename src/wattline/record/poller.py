"""Reads the sensors."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from wattline.core.schema import GPU_USE, PAUSE_SUSPEND, PAUSES, READINGS, Table
from wattline.record.journal import Journal
from wattline.sensors.sensor import Sensor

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
        self._previous = time.monotonic_ns()
        self.fast: list[tuple[Sensor, int]] = []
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
        return self._previous

    def poll(self, _now: int = 0) -> list[Sequence[float]]:
        now = time.monotonic_ns()
        readings = [sensor.read() for sensor, _ in self.fast]
        for values, (_, first) in zip(readings, self.fast, strict=True):
            for domain, value in enumerate(values, first):
                self._journal.add(READINGS, now, domain, value)
        suspended = self._suspended_ns()
        if suspended - self._suspended > _SUSPEND_NS:
            self._journal.add(PAUSES, self._previous, time.monotonic_ns(), PAUSE_SUSPEND)
        self._suspended = max(suspended, self._suspended)
        self._previous = now
        return readings

    def collect(self) -> None:
        for reader in self._slow:
            while reader.rows:
                table, row = reader.rows.popleft()
                self._journal.add(table, *row)

    def stop(self) -> int:
        """Takes the last readings, and returns their time."""
        self._last_values = self._read_until_valid()
        for reader in self._slow:
            reader.stopping.set()
        return self._previous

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
            readings = self.poll()
            if all(value == value for values in readings for value in values):  # not NaN
                break
            time.sleep(0.0002)
        return readings
