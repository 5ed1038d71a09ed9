"""RAPL through perf's `power` events, for a user who may monitor the machine but not powercap."""

import os
import re
import struct
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from wattline.core.domain import Domain
from wattline.sensors.device import Device, Read
from wattline.sensors.perf_event import perf_event_open
from wattline.sensors.rapl import is_amd
from wattline.sensors.rapl_views import cpu_of_each_package, rapl_domain
from wattline.sensors.sensor import Discovery, Missing
from wattline.sensors.sysfs import cpu_list, read_text, text

_PARTS = {"pkg": "package", "cores": "core", "gpu": "uncore", "ram": "dram", "psys": "psys"}
# Type, size and event. All else stays 0: this PMU refuses sample periods and exclude bits.
_ATTRIBUTES = struct.Struct("<IIQ48x")
_ALL_TASKS = -1
_PSYS_PATIENCE_MS = 10
_REMEDY = (
    "Use powercap, which can be opened to one group: sudo modprobe intel_rapl_msr\n"
    "CAP_PERFMON or kernel.perf_event_paranoid=0 would do, but each also allows watching every "
    "process."
)


def find_perf_rapl(
    sysfs: str,
    cpuinfo: str = "/proc/cpuinfo",
    open_event: Callable[[bytes, int, int], int] = perf_event_open,
) -> Discovery:
    folder = f"{sysfs}/bus/event_source/devices/power"
    with ExitStack() as opened:

        def open_count(event: int, cpu: int) -> Read:
            attributes = _ATTRIBUTES.pack(int(read_text(folder, "type")), _ATTRIBUTES.size, event)
            fd = open_event(attributes, _ALL_TASKS, cpu)
            opened.callback(os.close, fd)
            return partial(_count, fd)

        try:
            reads = _open_events(folder, _packages(sysfs, folder, cpuinfo), open_count)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else None
            reason = f"perf's power events cannot be opened: {(cause or 'malformed files').lower()}"
            remedy = _REMEDY if isinstance(error, PermissionError) else None
            return Discovery([], [Missing("rapl-perf", "cpu", reason, remedy, True)], [])
        if not reads:  # as in many virtual machines
            return Discovery([], [], [])
        return Discovery([Device(reads, slow=False, closers=[opened.pop_all().close])], [], [])


def _packages(sysfs: str, folder: str, cpuinfo: str) -> dict[str, int]:
    cpus = cpu_list(read_text(folder, "cpumask"))
    # Older kernels list a CPU for each die of AMD's, all of which mirror their socket.
    packages = cpu_of_each_package(sysfs, cpus, dies_count=not is_amd(cpuinfo))
    return packages or {f"-{number}": cpu for number, cpu in enumerate(cpus)}


def _open_events(
    folder: str, packages: dict[str, int], open_count: Callable[[int, int], Read]
) -> dict[Domain, Read]:
    reads: dict[Domain, Read] = {}
    for name, part in _PARTS.items():
        path = f"{folder}/events/energy-{name}"
        event = re.fullmatch(r"event=(\w+)", text(path))
        if not event or text(f"{path}.unit") != "Joules":
            continue
        scale = float(read_text(f"{path}.scale"))
        counts = {ending: open_count(int(event[1], 0), cpu) for ending, cpu in packages.items()}
        if part == "psys":
            counts = _moving(counts)
        for ending, count in counts.items():
            reads[rapl_domain(part, ending, "perf", scale, bits=64)] = count
    return reads


def _moving(counts: dict[str, Read]) -> dict[str, Read]:
    """psys is offered on every package, yet counts on one at most, and not always the first."""
    for _ in range(_PSYS_PATIENCE_MS):
        for ending, count in counts.items():
            if count():
                return {ending: count}
        time.sleep(0.001)
    return {}


def _count(fd: int) -> float:
    data = os.read(fd, 8)
    if len(data) < 8:
        raise ValueError("the event has stopped")
    return float(int.from_bytes(data, "little"))
