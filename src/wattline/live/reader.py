"""Reads a sensor in a thread of its own, so that one that blocks holds up nothing."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from wattline.record.poller import SUSPEND_NS
from wattline.sensors.sensor import Sensor, poll_period_s

# Several readings a second tell a wrap from a reset, whatever the interval.
_PERIOD_S, _SLOW_PERIOD_S = 0.125, 0.25
_BACKLOG = 4096


class Reader(threading.Thread):
    """Times are those of `time.monotonic`."""

    def __init__(self, sensor: Sensor, suspended_ns: Callable[[], int], *, owned: bool) -> None:
        super().__init__(name="wattline-sensor", daemon=True)
        self.sensor = sensor
        self.readings: list[deque[tuple[float, float]]] = [
            deque(maxlen=_BACKLOG) for _ in sensor.domains
        ]
        self.use: deque[tuple[int, float]] = deque(maxlen=_BACKLOG)
        self.suspends: deque[tuple[float, float]] = deque(maxlen=8)
        self.has_read = threading.Event()
        self._asked = threading.Event()
        self._stopping = False
        self._suspended_ns = suspended_ns
        self._owned = owned
        self._period_s = max(_SLOW_PERIOD_S, poll_period_s(sensor)) if sensor.slow else _PERIOD_S

    def ask(self) -> None:
        """For a reading now; `has_read` tells when there is one."""
        self.has_read.clear()
        self._asked.set()

    def stop(self) -> None:
        self._stopping = True
        self._asked.set()

    def run(self) -> None:
        suspended, awake_at = self._suspended_ns(), time.monotonic()
        while not self._stopping:
            before = time.monotonic()
            values = [math.nan] * len(self.readings)
            with suppress(Exception):  # a sensor that fails is a silent one
                values = list(self.sensor.read())
            after = time.monotonic()
            if (so_far := self._suspended_ns()) - suspended > SUSPEND_NS:
                self.suspends.append((awake_at, time.monotonic()))
            suspended, awake_at = max(suspended, so_far), before
            for readings, value in zip(self.readings, values, strict=False):
                if 0 <= value < math.inf:
                    readings.append(((before + after) / 2, value))
            with suppress(Exception):
                self.use.extend(self.sensor.use_by_process())
            self.has_read.set()
            if self._asked.wait(self._period_s):
                self._asked.clear()
        if self._owned:  # closed here, since a read may have been under way
            self.sensor.close()
