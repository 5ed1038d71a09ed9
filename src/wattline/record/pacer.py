"""Keeps a periodic job within its share of a CPU."""

import time
from collections.abc import Callable

from wattline.core.units import NS_PER_S


class Paced:
    """Runs `job` every `period_s`, or less often when that would take more than `budget`."""

    def __init__(self, job: Callable[[int], object], period_s: float, budget: float = 1.0) -> None:
        self._job = job
        self._period = int(period_s * NS_PER_S)
        self._budget = budget
        self._cost = 0.0
        self.due = 0
        self.hurry = False  # set by a job that has a backlog: it runs again at once
        self.rest_s = 0.0  # set by one that has little to do: it runs no more often than this

    def set_period(self, period_s: float, now: int) -> None:
        self._period = int(period_s * NS_PER_S)
        self.due = min(self.due, now + self._period)

    def run_soon(self) -> None:
        """At once if the budget allows, and then on its beat again."""
        if self._cost < self._budget * self._period:
            now = time.monotonic_ns()
            self.due = min(self.due, now - (now - self.due) % self._period)

    def slow_to(self, period_s: float) -> None:
        self._period = max(self._period, int(period_s * NS_PER_S))

    def begin(self, start: int) -> None:
        self.due = start + self._period

    def run(self, now: int) -> None:
        period = self._period
        if self._budget >= 1:
            self._job(now)
        else:
            before = time.thread_time_ns()
            self._job(now)
            spent = time.thread_time_ns() - before
            # The cost may only double each turn, so one slow turn does not delay the next.
            self._cost = min(spent, 2 * self._cost + self._budget * period / 2)
            period *= 1 + int(self._cost / self._budget / period)
        if self.rest_s:
            period = max(period, round(self.rest_s * NS_PER_S))
        # Stay on the beat, so that jobs share a wake-up, but never try to catch up.
        self.due = self.due + period if now - self.due < period else now + period
        if self.hurry:
            self.due = now
