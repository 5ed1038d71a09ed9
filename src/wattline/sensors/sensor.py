"""What every sensor offers, and what discovery reports."""

import os
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from wattline.core.caveat import Caveat
from wattline.core.domain import Domain


class Sensor(Protocol):
    domains: Sequence[Domain]
    slow: bool  # a read may block, so it gets a thread of its own

    def read(self) -> Sequence[float]:
        """One raw value per domain; NaN for one that cannot be read just now."""

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        """(pid, share of the device's time) since the last call, where the device tells."""

    def close(self) -> None: ...


class Missing(NamedTuple):
    """A sensor that cannot be used here."""

    name: str
    component: str
    reason: str
    remedy: str | None = None
    present: bool = False  # the hardware is there, so a total without it is incomplete


class Discovery(NamedTuple):
    sensors: list[Sensor]
    missing: list[Missing]
    caveats: list[Caveat]

    def close(self) -> None:
        for sensor in self.sensors:
            sensor.close()


def sysfs_root() -> str:
    return os.environ.get("WATTLINE_SYSFS") or "/sys"
