"""A laptop's draw, from its batteries while they alone supply it."""

import os
from functools import partial

from wattline.core.domain import Domain
from wattline.sensors.device import probed
from wattline.sensors.sensor import Discovery, Missing
from wattline.sensors.sysfs import own_supplies, read_number, text

_CACHE_S = 1.0  # of the ACPI driver; the firmware may be slower still
_BATTERY = Domain("battery", "system", "battery", "power", resolution_s=_CACHE_S)


def _supplies(folder: str) -> tuple[list[str], list[str]]:
    """The batteries and the chargers."""
    types = own_supplies(folder)
    return (
        [one for one, kind in types.items() if kind == "Battery" and text(one, "present") != "0"],
        [one for one, kind in types.items() if kind != "Battery"],
    )


def _discharging(folder: str) -> list[str]:
    """Empty with a charger plugged in: a weak one leaves the battery only part of the load."""
    batteries, chargers = _supplies(folder)
    states = {battery: text(battery, "status") for battery in batteries}
    plugged_in = any(text(charger, "online") in ("1", "2") for charger in chargers)
    if plugged_in or "Charging" in states.values():
        return []
    return [battery for battery, state in states.items() if state == "Discharging"]


def _machine_watts(folder: str) -> float:
    watts = sum(map(_watts, _discharging(folder)))
    if not watts:
        raise ValueError("a running machine draws something")
    return watts


def _watts(battery: str) -> float:
    """Drivers disagree about the sign of a discharge."""
    if os.path.exists(f"{battery}/power_now"):
        return abs(read_number(battery, "power_now")) / 1e6
    return abs(read_number(battery, "current_now")) * read_number(battery, "voltage_now") / 1e12


def find_battery(folder: str) -> Discovery:
    batteries, _ = _supplies(folder)
    if not batteries:
        return Discovery([], [], [])
    discharging = _discharging(folder)
    if not discharging:
        reason = "the machine is not running on its battery alone"
        remedy = "To measure the whole machine, unplug the charger."
        return Discovery([], [Missing(_BATTERY.name, "system", reason, remedy)], [])
    return probed({_BATTERY: partial(_machine_watts, folder)}, discharging[0])
