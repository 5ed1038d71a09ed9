"""A server's draw, from its BMC's Redfish service. Used only at an address that the user gives."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from wattline.core.caveat import listed
from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.sensors.device import Device
from wattline.sensors.redfish_client import AbsentError, Client, RedfishError
from wattline.sensors.sensor import Sensor

_ROOT = "/redfish/v1"
_TIMEOUT_S = 10.0
_MOST_CHASSIS = 100
_POWER = Domain("redfish", "system", "redfish", "power", resolution_s=1.0)
_COUNTER = _POWER._replace(kind="counter")
_DURATION = re.compile(r"PT(?:(\d{1,6})M)?(?:(\d{1,6}(?:\.\d+)?)S)?")

Keys = tuple[str | int, ...]
# Best first: the chassis's link to a resource, and where in that the reading is. A counter comes
# last because nothing tells the size of its steps, and 0.01 kWh is minutes of a server's work.
_PLACES: tuple[tuple[str, Keys, Domain], ...] = (
    ("EnvironmentMetrics", ("PowerWatts", "Reading"), _POWER),
    ("Power", ("PowerControl", 0, "PowerConsumedWatts"), _POWER),  # later ones are subsystems
    ("EnvironmentMetrics", ("EnergyJoules", "Reading"), _COUNTER),
    ("EnvironmentMetrics", ("EnergykWh", "Reading"), _COUNTER._replace(scale=3.6e6)),
)


class _Reading(NamedTuple):
    link: str
    keys: Keys
    domain: Domain


def open_redfish(
    url: str, environment: Mapping[str, str] = os.environ, timeout_s: float = _TIMEOUT_S
) -> Sensor:
    """`url` is that of the BMC, or of one of its chassis. Credentials come from `environment`."""
    try:
        client = Client(url, environment, timeout_s)
        try:
            link, keys, domain = _locate(client)
        except BaseException:
            client.close()
            raise
    except RedfishError as error:
        raise WattlineError(f"cannot read the BMC through Redfish: {error}") from None
    return Device({domain: lambda: _number(client.get(link), keys)}, closers=[client.close])


def _at(document: Any, *keys: str | int) -> Any:
    """None, wherever a service leaves something out or gives it another shape."""
    with suppress(LookupError, TypeError):
        for key in keys:
            document = document[key]
        return document
    return None


def _link(document: Any, *keys: str | int) -> str | None:
    link = _at(document, *keys, "@odata.id")
    return link.rstrip("/") if isinstance(link, str) else None


def _length(document: Any, *keys: str) -> int:
    items = _at(document, *keys)
    return len(items) if isinstance(items, list) else 0


def _number(document: Any, keys: Keys) -> float:
    """A reading may be null, and a BMC without the sensor may say 0."""
    value = _at(document, *keys)
    return float(value) if type(value) in (int, float) and 0 < value < 1e30 else math.nan


def _locate(client: Client) -> _Reading:
    if client.path in ("", "/redfish", _ROOT, f"{_ROOT}/Chassis"):
        return _of_the_machine(client)
    if reading := _of_chassis(client, client.get(client.path)):
        return reading
    raise RedfishError("the address is not that of a chassis with a power reading")


def _of_chassis(client: Client, chassis: Any) -> _Reading | None:
    for resource, keys, domain in _PLACES:
        with suppress(AbsentError):
            link = _link(chassis, resource)
            if link and not math.isnan(_number(document := client.get(link), keys)):
                interval_s = _sensing_interval_s(client, _at(document, keys[0], "DataSourceUri"))
                resolution_s = max(interval_s, domain.resolution_s)
                return _Reading(link, keys, domain._replace(resolution_s=resolution_s))
    return None


def _sensing_interval_s(client: Client, sensor_link: Any) -> float:
    with suppress(RedfishError):
        interval = isinstance(sensor_link, str) and _at(client.get(sensor_link), "SensingInterval")
        if match := _DURATION.fullmatch(str(interval)):
            return 60 * float(match[1] or 0) + float(match[2] or 0)
    return 0.0


def _of_the_machine(client: Client) -> _Reading:
    """Chassis nest and overlap, so one is chosen and none are added."""
    collection = client.get(f"{_ROOT}/Chassis")
    count = min(_length(collection, "Members"), _MOST_CHASSIS)
    chassis = {}
    for link in filter(None, (_link(collection, "Members", at) for at in range(count))):
        with suppress(AbsentError):
            chassis[link] = client.get(link)
    # An enclosure holds several computers, and a backplane or a card none.
    computers = {link: _length(one, "Links", "ComputerSystems") for link, one in chassis.items()}
    wanted = 1 if any(computers.values()) else 0
    readings = {
        link: reading
        for link in chassis
        if computers[link] == wanted and (reading := _of_chassis(client, chassis[link]))
    }
    outermost = [link for link in readings if readings.keys().isdisjoint(_holders(link, chassis))]
    if len(outermost) == 1:
        return readings[outermost[0]]
    if not readings and not any(_of_chassis(client, one) for one in chassis.values()):
        raise RedfishError("none of its chassis has a power reading")
    ids = [re.sub(r"[^\w.-]", "?", link.rpartition("/")[2]) for link in outermost or chassis]
    raise RedfishError(
        f"it does not say which chassis is this machine: add {_ROOT}/Chassis/ID to the address, "
        f"where ID is one of {listed(ids)}"
    )


def _holders(link: str, chassis: Mapping[str, Any]) -> set[str]:
    holders: set[str] = set()
    while (holder := _link(chassis.get(link), "Links", "ContainedBy")) and holder not in holders:
        holders.add(link := holder)
    return holders
