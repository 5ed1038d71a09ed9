"""What bench meters and meter servers share as sensors: rows that arrive in their own time."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.domain import Domain
from wattline.core.units import NS_PER_S

_MOST_KINDS_OF_FAULT = 20


class Row(NamedTuple):
    time_ns: int  # on the monotonic clock
    values: Sequence[float]  # watts, by domain


def reach_s(period_s: float) -> float:
    """A longer silence is a gap, as it is when readings are integrated."""
    return max(10 * period_s, 1.0)


class Feed(ABC):
    """A `Stream`. Rows are kept only from `begin` to `finish`; otherwise just the newest is."""

    slow = False
    domains: Sequence[Domain]

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._newest: Row | None = None
        self._kept: list[Row] | None = None
        self._faults: Counter[str] = Counter()

    @property
    def period_s(self) -> float:
        return max(domain.resolution_s for domain in self.domains)

    def read(self) -> Sequence[float]:
        row = self._newest
        if row and time.monotonic_ns() - row.time_ns <= reach_s(self.period_s) * NS_PER_S:
            return row.values
        return [math.nan] * len(self.domains)

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        return ()

    def begin(self) -> None:
        with self._changed:
            self._kept = [self._newest] if self._newest else []
            self._faults.clear()

    def take(self) -> list[Row]:
        with self._changed:
            rows = list(self._kept or ())
            if self._kept:
                self._kept.clear()
            return rows

    def take_faults(self) -> Counter[str]:
        with self._changed:
            faults, self._faults = self._faults, Counter()
            return faults

    def finish(self, end_ns: int) -> tuple[list[Row], list[Caveat]]:
        with self._changed:
            caveats = self._catch_up(end_ns)
            rows, self._kept = self.take(), None
        return rows, caveats + fault_caveats(self.take_faults())

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _catch_up(self, end_ns: int) -> list[Caveat]:
        """Waits for the rows up to `end_ns`, and tells what limits them."""

    def _has_reached(self, time_ns: int) -> bool:
        return self._newest is not None and self._newest.time_ns >= time_ns

    def _deliver(self, rows: Iterable[Row]) -> None:
        with self._changed:
            for row in rows:
                if self._newest and row.time_ns <= self._newest.time_ns:  # a clock was corrected
                    row = row._replace(time_ns=self._newest.time_ns + 1)
                self._newest = row
                if self._kept is not None:
                    self._kept.append(row)
            self._changed.notify_all()

    def _note_fault(self, message: str, times: int = 1) -> None:
        with self._changed:
            if message in self._faults or len(self._faults) < _MOST_KINDS_OF_FAULT:
                self._faults[message] += times


def fault_caveats(faults: Counter[str]) -> list[Caveat]:
    return [
        Caveat("meter_fault", f"{message} ({'once' if times == 1 else f'{times} times'}).")
        for message, times in faults.items()
        if times > 0
    ]
