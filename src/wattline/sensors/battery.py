"""A laptop's draw, from its batteries while they alone supply it."""

import os
from collections.abc import Sequence

from wattline.core.domain import Domain
from wattline.sensors.device import probed
from wattline.sensors.sensor import Discovery, Missing
from wattline.sensors.sysfs import read_number, text

_CACHE_S = 1.0  # of the ACPI driver; the firmware may be slower still
_BATTERY = Domain("battery", "system", "battery", "power", resolution_s=_CACHE_S)


class _Supplies:
    def __init__(self, supplies: Sequence[str]) -> None:
        # A mouse or a headset has the scope "Device".
        types = {one: text(one, "type") for one in supplies if text(one, "scope") != "Device"}
        self.batteries = [
            one for one, kind in types.items() if kind == "Battery" and text(one, "present") != "0"
        ]
        self._chargers = [one for one, kind in types.items() if kind != "Battery"]

    def discharging(self) -> list[str]:
        """None with a charger plugged in: a weak one leaves the battery only part of the load."""
        states = {battery: text(battery, "status") for battery in self.batteries}
        plugged_in = any(text(charger, "online") in ("1", "2") for charger in self._chargers)
        if plugged_in or "Charging" in states.values():
            return []
        return [battery for battery, state in states.items() if state == "Discharging"]

    def watts(self) -> float:
        watts = sum(map(_watts, self.discharging()))
        if not watts:
            raise ValueError("a running machine draws something")
        return watts


def _watts(battery: str) -> float:
    """Drivers disagree about the sign of a discharge."""
    if os.path.exists(f"{battery}/power_now"):
        return abs(read_number(battery, "power_now")) / 1e6
    return abs(read_number(battery, "current_now")) * read_number(battery, "voltage_now") / 1e12


def find_battery(supply_folders: Sequence[str]) -> Discovery:
    supplies = _Supplies(supply_folders)
    if not supplies.batteries:
        return Discovery([], [], [])
    discharging = supplies.discharging()
    if not discharging:
        reason = "the machine is not running on its battery alone"
        remedy = "To measure the whole machine, unplug the charger."
        return Discovery([], [Missing(_BATTERY.name, "system", reason, remedy)], [])
    return probed({_BATTERY: supplies.watts}, discharging[0])
