"""The firmware's power meters: one for a whole server, or several for each socket of a Grace."""

import os
import re
import shlex
from collections.abc import Sequence
from functools import partial

from wattline.core.domain import Domain
from wattline.sensors.combine import Summed, reshaped
from wattline.sensors.device import probed
from wattline.sensors.search import Search
from wattline.sensors.sensor import Discovery, Finish, Missing, Sensor, merged
from wattline.sensors.sysfs import read_number, text, whole_number

_GRACE = re.compile(r"(Module|Grace|CPU|SysIO) Power Socket (\d+)")
_UNKNOWN_UW = 4294967295000
_USUAL_WINDOW_MS, _LONGEST_WINDOW_MS = 1000, 10_000


def search_meters(folders: Sequence[str]) -> Finish:
    searches = [
        Search(_name(number), "system", partial(_find_meter, folder, _name(number)))
        for number, folder in enumerate(folders)
    ]
    return lambda: _nested(merged(search.result() for search in searches))


def _name(number: int) -> str:
    return f"acpi-meter-{number}"


def _microwatts(folder: str) -> float:
    microwatts = read_number(folder, "power1_average")
    if not 0 < microwatts < _UNKNOWN_UW:
        raise ValueError("the firmware does not know")
    return microwatts


def _find_meter(folder: str, name: str) -> Discovery:
    if not os.path.exists(f"{folder}/power1_average"):
        folder += "/device"
    window = f"{folder}/power1_average_interval"
    window_ms = whole_number(window) or _USUAL_WINDOW_MS
    domain = Domain(name, "system", "acpi", "power", 1e-6, resolution_s=window_ms / 1000)
    description = text(folder, "power1_oem_info")
    if grace := _GRACE.fullmatch(description):
        part, socket = grace[1].lower(), grace[2]
        domain = domain._replace(
            name=f"grace-{socket}" if part == "grace" else f"grace-{part}-{socket}",
            component="other" if part == "module" else "cpu",
            source="grace",
            inside=f"grace-{socket}" if part in ("cpu", "sysio") else None,
        )
    elif "socket" in description.lower():
        reason = f"it measures an unknown part of a socket ({description})"
        return Discovery([], [Missing(name, "cpu", reason)], [])
    if window_ms > _LONGEST_WINDOW_MS:
        reason = f"it averages over {window_ms / 1000:g} s, which would blur a run with its past"
        remedy = f"If the firmware allows it:\necho 1000 | sudo tee {shlex.quote(window)}"
        return Discovery([], [Missing(domain.name, domain.component, reason, remedy)], [])
    return probed({domain: partial(_microwatts, folder)}, f"{folder}/power1_average")


def _nested(found: Discovery) -> Discovery:
    """A module holds a Grace and its GPUs, and a Grace holds its CPU and SysIO rails."""
    modules: list[Sensor] = []
    others: list[Sensor] = []
    by_name = {sensor.domains[0].name: sensor for sensor in found.sensors}  # repeats count once
    for sensor in by_name.values():
        (modules if sensor.domains[0].component == "other" else others).append(sensor)
    names = by_name.keys()
    # One domain for all modules, since nothing says which GPU is on which. With a module
    # unread, that sum could not be said to hold every GPU.
    sockets = {name.rpartition("-")[2] for name in names if name.startswith("grace-")}
    whole = "grace-modules" if modules and len(modules) == len(sockets) else None

    def place(domain: Domain) -> Domain:
        if domain.source != "grace" or domain.inside in names:
            return domain
        return domain._replace(inside=whole)

    sensors = reshaped(others, place)
    if whole:
        total = Summed(modules, whole)
        sensors[:0] = reshaped([total], lambda domain: None if domain.inside else domain)
    return found._replace(sensors=sensors)
