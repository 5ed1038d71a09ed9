"""Intel and AMD energy counters (RAPL), through the kernel's powercap tree."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from wattline.core.domain import Domain
from wattline.sensors.device import Device, fault_of
from wattline.sensors.sensor import Discovery, Missing, Sensor
from wattline.sensors.sysfs import group_remedy, read_text, text, unreadable

# The MSR view comes first; mmio repeats it and is used only for what the MSR view lacks.
_ZONE = re.compile(r"(intel-rapl|intel-rapl-mmio):([0-9a-f]+)(?::([0-9a-f]+))?")
_PACKAGE = re.compile(r"package(-\d+)(-die-\d+)?")
_COMPONENTS = {"package": "cpu", "core": "cpu", "uncore": "cpu", "dram": "memory"}
_RAW_MAX = 2**32 - 1


class _Zone(NamedTuple):
    domain: Domain
    path: str  # of energy_uj


class Counter:
    """A file that is kept open, which makes a read ten times cheaper."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._fd: int | None = None
        self._text = b""

    def read(self) -> float:
        """Raises OSError or ValueError, and opens the file anew on the next call."""
        try:
            if self._fd is not None:
                digits = os.pread(self._fd, 32, 0)
                # A zone that was removed or replaced would otherwise look like an idle one.
                if digits != self._text or os.fstat(self._fd).st_nlink:
                    self._text = digits
                    return float(int(digits))
                self.close()
            self._fd = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
            self._text = os.pread(self._fd, 32, 0)
            return float(int(self._text))
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def find_rapl(sysfs: str, cpuinfo: str = "/proc/cpuinfo") -> Discovery:
    folder = os.path.join(sysfs, "class", "powercap")
    try:
        entries = [match for name in os.listdir(folder) if (match := _ZONE.fullmatch(name))]
    except OSError:
        entries = []
    entries.sort(key=lambda entry: (entry[1], int(entry[2], 16), int(entry[3] or "-1", 16)))
    zones = _zones(folder, entries)
    if not zones:
        return Discovery([], [_no_zones(folder, bool(entries))], [])
    if any("-die-" in zone.domain.name for zone in zones) and is_amd(cpuinfo):
        zones = _without_mirrored_dies(zones)

    counters: dict[Domain, Counter] = {}
    missing: dict[str, Missing] = {}
    for zone in zones:
        if any(domain.name == zone.domain.name for domain in counters):
            continue
        counter = Counter(zone.path)
        if error := fault_of(counter.read):
            counter.close()
            missing.setdefault(zone.domain.name, _unreadable(zone, error, folder))
        else:
            counters[zone.domain] = counter
            missing.pop(zone.domain.name, None)
    return Discovery(counter_sensors(counters), list(missing.values()), [])


def counter_sensors(counters: Mapping[Domain, Counter]) -> list[Sensor]:
    """One sensor for them all, if there are any: they are quick to read."""
    reads = {domain: counter.read for domain, counter in counters.items()}
    closers = [counter.close for counter in counters.values()]
    return [Device(reads, slow=False, closers=closers)] if counters else []


def _zones(folder: str, entries: list[re.Match[str]]) -> list[_Zone]:
    """Zones are known by their names: the numbers in their folders' names mean nothing."""
    zones = []
    parents: dict[tuple[str, str], str] = {}
    for entry in entries:
        try:
            name = read_text(folder, entry[0], "name")
        except OSError:
            continue
        component = component_of(name)
        inside = None
        if entry[3] is None:
            parents[entry[1], entry[2]] = name
        else:
            parent = parents.get((entry[1], entry[2]), f"package-{entry[2]}")
            # Memory is a child folder of its package, but not part of the package's energy.
            inside = None if name == "dram" else parent
            name += parent.removeprefix("package")
        domain = Domain(name, component, "powercap", scale=1e-6, inside=inside)
        with suppress(OSError, ValueError):
            highest = int(read_text(folder, entry[0], "max_energy_range_uj"))
            # The file gives the highest reading; the counter wraps one hardware unit later.
            domain = domain._replace(wrap=highest + highest / _RAW_MAX or None)
        zones.append(_Zone(domain, os.path.join(folder, entry[0], "energy_uj")))
    return zones


def component_of(name: str) -> str:
    return _COMPONENTS.get(name.partition("-")[0], "platform")


def is_amd(cpuinfo: str) -> bool:
    return bool(re.search("AuthenticAMD|HygonGenuine", text(cpuinfo)))


def _without_mirrored_dies(zones: list[_Zone]) -> list[_Zone]:
    """AMD has one counter per socket, which older kernels show once for every die."""
    first_die: dict[str, str] = {}
    for zone in zones:
        if (package := _PACKAGE.fullmatch(zone.domain.name)) and package[2]:
            first_die.setdefault(package[1], package[1] + package[2])
    kept = tuple(first_die.values())
    return [
        zone for zone in zones if "-die-" not in zone.domain.name or zone.domain.name.endswith(kept)
    ]


def _no_zones(folder: str, links_lead_nowhere: bool) -> Missing:
    if links_lead_nowhere:
        return Missing(
            "rapl",
            "cpu",
            f"the zones in {folder} lead nowhere, as in a container that hides them",
            "Mount both of the host's folders read-only under another prefix:\n"
            "docker run -v /sys/class/powercap:/host-sys/class/powercap:ro "
            "-v /sys/devices/virtual/powercap:/host-sys/devices/virtual/powercap:ro "
            "-e WATTLINE_SYSFS=/host-sys ...",
            present=True,
        )
    return Missing(
        "rapl",
        "cpu",
        f"there are no RAPL zones in {folder}: virtual machines, WSL2 and Arm CPUs have none",
        "On a physical Intel or AMD machine, load the driver:\nsudo modprobe intel_rapl_msr",
    )


def _unreadable(zone: _Zone, error: OSError | ValueError, folder: str) -> Missing:
    missing = unreadable(zone.domain.name, zone.domain.component, zone.path, error)
    if isinstance(error, PermissionError):
        files = f"{shlex.quote(folder)}/intel-rapl*/energy_uj"
        return missing._replace(remedy=group_remedy("rapl", files))
    return missing
