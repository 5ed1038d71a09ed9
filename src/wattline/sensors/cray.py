"""The counters of an HPE Cray compute node."""

import math
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from wattline.core.domain import Domain
from wattline.sensors.device import Device, Read, probed
from wattline.sensors.sensor import Discovery, Sensor
from wattline.sensors.sysfs import entries, read_text, text, whole_number

_FILE = re.compile(r"(?:(cpu|memory|accel\d*)_)?(energy|power)")
_COMPONENTS = {"node": "system", "cpu": "cpu", "memory": "memory"}
_USUAL_SCAN_HZ = 10
_TRIES = 3
_STALE_S = 2.0


class Cray(Device):
    def __init__(self, folder: str, files: Sensor) -> None:
        super().__init__({})
        self.domains = files.domains
        self._files = files
        self._freshness = f"{folder}/freshness"
        self._scan = ""
        self._scanned_at = time.monotonic()

    def read(self) -> list[float]:
        """All from one scan, or the parts could add up to more than the node."""
        for _ in range(_TRIES):
            scan = text(self._freshness)
            values: Sequence[float] = self._files.read()
            if text(self._freshness) == scan:
                break
        if scan != self._scan or not scan:
            self._scan, self._scanned_at = scan, time.monotonic()
        # When the scans stop, a counter visibly freezes, but a power would pass for a steady one.
        is_stale = time.monotonic() - self._scanned_at > _STALE_S
        return [
            math.nan if is_stale and domain.kind == "power" else value
            for domain, value in zip(self.domains, values, strict=True)
        ]


def _reading(path: str, unit: str) -> float:
    """From `123456 J`, after which newer nodes give a timestamp."""
    number, found_unit, *_ = read_text(path).split()
    if found_unit != unit:
        raise ValueError(f"the unit is not {unit}")
    return float(int(number))


def find_cray(folder: str) -> Discovery:
    resolution_s = 1 / max(whole_number(folder, "raw_scan_hz") or _USUAL_SCAN_HZ, 1)
    files = [
        match for path in entries(folder) if (match := _FILE.fullmatch(os.path.basename(path)))
    ]
    parts = {file[1] or "node" for file in files}
    if "accel0" in parts:
        parts.discard("accel")  # their sum
    reads: dict[Domain, Read] = {}
    for part in sorted(parts, key=lambda part: (part != "node", part)):
        path = f"{folder}/" if part == "node" else f"{folder}/{part}_"
        counter = Domain(
            f"cray-{part}", _COMPONENTS.get(part, "gpu"), "cray", resolution_s=resolution_s
        )
        with suppress(OSError, ValueError):
            if part != "node" and not _reading(f"{path}energy", "J"):
                continue  # a part that this node does not have
        for domain, name, unit in (
            (counter, "energy", "J"),
            (counter._replace(kind="power"), "power", "W"),
        ):
            if os.path.exists(path + name):
                reads[domain] = partial(_reading, path + name, unit)
    found = probed(reads, folder)
    return found._replace(sensors=[Cray(folder, sensor) for sensor in found.sensors])
