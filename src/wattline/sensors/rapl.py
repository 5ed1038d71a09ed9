"""Intel and AMD energy counters (RAPL), through the kernel's powercap tree."""

import errno
import math
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from wattline.core.domain import Domain
from wattline.sensors.sensor import Discovery, Missing

# The MSR view comes first; mmio repeats it and is used only for what the MSR view lacks.
_ZONE = re.compile(r"(intel-rapl|intel-rapl-mmio):([0-9a-f]+)(?::([0-9a-f]+))?")
_PACKAGE = re.compile(r"package(-\d+)(-die-\d+)?")
_COMPONENTS = {"package": "cpu", "core": "cpu", "uncore": "cpu", "dram": "memory"}
_RAW_MAX = 2**32 - 1


class _Zone(NamedTuple):
    domain: Domain
    path: str  # of energy_uj


class _Counter:
    """A file that is kept open, which makes a read ten times cheaper."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._fd: int | None = None
        self._text = b""

    def read(self) -> float:
        """Raises OSError or ValueError, and opens the file anew on the next call."""
        try:
            if self._fd is not None:
                text = os.pread(self._fd, 32, 0)
                # A zone that was removed or replaced would otherwise look like an idle one.
                if text != self._text or os.fstat(self._fd).st_nlink:
                    self._text = text
                    return float(int(text))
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


class Rapl:
    slow = False

    def __init__(self, counters: dict[Domain, _Counter]) -> None:
        self.domains: Sequence[Domain] = list(counters)
        self._counters = list(counters.values())

    def read(self) -> list[float]:
        values = []
        for counter in self._counters:
            try:
                values.append(counter.read())
            except (OSError, ValueError):
                values.append(math.nan)
        return values

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        return ()

    def close(self) -> None:
        for counter in self._counters:
            counter.close()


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
    if any("-die-" in zone.domain.name for zone in zones) and _is_amd(cpuinfo):
        zones = _without_mirrored_dies(zones)

    counters: dict[Domain, _Counter] = {}
    missing: dict[str, Missing] = {}
    for zone in zones:
        if any(domain.name == zone.domain.name for domain in counters):
            continue
        counter = _Counter(zone.path)
        try:
            _probe(counter)
        except (OSError, ValueError) as error:
            counter.close()
            missing.setdefault(zone.domain.name, _unreadable(zone, error, folder))
        else:
            counters[zone.domain] = counter
            missing.pop(zone.domain.name, None)
    return Discovery([Rapl(counters)] if counters else [], list(missing.values()), [])


def _probe(counter: _Counter) -> None:
    # One failed read does not condemn a sensor.
    for _ in range(3):
        with suppress(OSError, ValueError):
            counter.read()
            return
        os.sched_yield()
    counter.read()


def _text(*path: str) -> str:
    with open(os.path.join(*path), errors="replace") as file:
        return file.read().strip()


def _zones(folder: str, entries: list[re.Match[str]]) -> list[_Zone]:
    """Zones are known by their names: the numbers in their folders' names mean nothing."""
    zones = []
    parents: dict[tuple[str, str], str] = {}
    for entry in entries:
        try:
            name = _text(folder, entry[0], "name")
        except OSError:
            continue
        component = _COMPONENTS.get(name.partition("-")[0], "platform")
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
            highest = int(_text(folder, entry[0], "max_energy_range_uj"))
            # The file gives the highest reading; the counter wraps one hardware unit later.
            domain = domain._replace(wrap=highest + highest / _RAW_MAX or None)
        zones.append(_Zone(domain, os.path.join(folder, entry[0], "energy_uj")))
    return zones


def _is_amd(cpuinfo: str) -> bool:
    with suppress(OSError), open(cpuinfo, errors="replace") as file:
        return bool(re.search("AuthenticAMD|HygonGenuine", file.read(4096)))
    return False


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
    name, component = zone.domain.name, zone.domain.component
    if isinstance(error, ValueError):
        return Missing(name, component, f"{zone.path} does not hold a number", present=True)
    remedy = None
    if error.errno in (errno.EACCES, errno.EPERM):
        files = f"{shlex.quote(folder)}/intel-rapl*/energy_uj"
        remedy = (
            "Let one group read the counters, not everyone: they can leak secrets.\n"
            'sudo groupadd -f rapl && sudo usermod -aG rapl "$USER"   # then log in again\n'
            f"sudo chgrp rapl {files} && sudo chmod 0440 {files}   # until the next boot"
        )
    reason = f"cannot read {zone.path}: {str(error.strerror).lower()}"
    return Missing(name, component, reason, remedy, present=True)
