"""What every sensor offers, and what discovery reports."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from wattline.core.caveat import Caveat
from wattline.core.domain import Domain

_SHORTEST_PERIOD_S, _LONGEST_PERIOD_S = 0.05, 5.0
_SECRET_VARIABLES = ("WATTLINE_REDFISH_PASSWORD", "WATTLINE_REDFISH_TOKEN")


class Sensor(Protocol):
    domains: Sequence[Domain]
    slow: bool  # a read may block, so it gets a thread of its own

    def read(self) -> Sequence[float]:
        """One raw value per domain; NaN for one that cannot be read just now."""

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        """(pid, share of the device's time) since the last call, where the device tells."""

    def close(self) -> None: ...


Rows = Sequence[tuple[int, Sequence[float]]]  # monotonic nanoseconds, and a value per domain


@runtime_checkable
class Stream(Protocol):
    """A sensor whose readings come in their own time, perhaps late. `read` gives its newest."""

    def begin(self) -> None:
        """Keeps rows from now on, starting with the newest that it has."""

    def take(self) -> Rows:
        """The rows since the last call. Never blocks."""

    def finish(self, end_ns: int) -> tuple[Rows, Sequence[Caveat]]:
        """Waits for a row from `end_ns` or later, and keeps no more."""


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


Finish = Callable[[], Discovery]  # gives the result of a search, waiting for it if need be


def merged(parts: Iterable[Discovery]) -> Discovery:
    found = Discovery([], [], [])
    for part in parts:
        found.sensors.extend(part.sensors)
        found.missing.extend(part.missing)
        found.caveats.extend(part.caveats)
    return found


def poll_period_s(sensor: Sensor) -> float:
    """For a slow sensor: once per update of a power, and twice for a counter, to date its steps."""
    wanted_s = min(one.resolution_s / (2 if one.kind == "counter" else 1) for one in sensor.domains)
    return min(max(wanted_s, _SHORTEST_PERIOD_S), _LONGEST_PERIOD_S)


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """For any program that wattline starts: our sensors' credentials are none of its business."""
    return {
        name: text for name, text in environment.items() if not name.startswith(_SECRET_VARIABLES)
    }


def sysfs_root() -> str:
    return os.environ.get("WATTLINE_SYSFS") or "/sys"


def dev_root() -> str | None:
    """With sensors taken from another tree, this machine's devices are not mixed in unasked."""
    return os.environ.get("WATTLINE_DEV") or (None if os.environ.get("WATTLINE_SYSFS") else "/dev")
