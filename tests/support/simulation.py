"""A simulated machine: a powercap tree whose counter follows a known truth."""

import os
import struct
import subprocess
import time
from pathlib import Path

PROGRAMS = Path(__file__).parent.parent / "programs"
INTEL_RANGE = 262143328850
FUNCTIONS = ("low", "middle", "high")


def compile_c(source, folder, *flags):
    program = Path(folder) / Path(source).stem
    command = ["cc", "-O2", "-g", "-pthread", *flags, str(PROGRAMS / source), "-o", str(program)]
    subprocess.run(command, check=True)
    return program


def add_zone(sysfs, entry, name, energy=1000, highest=INTEL_RANGE):
    """Lays a zone out as the kernel does: a real folder under devices, and a flat link to it."""
    kind, *ids = entry.split(":")
    folder = Path(sysfs) / "devices/virtual/powercap" / kind
    for depth in range(len(ids)):
        folder /= ":".join([kind, *ids[: depth + 1]])
    folder.mkdir(parents=True)
    (folder / "name").write_text(f"{name}\n")
    (folder / "energy_uj").write_text(f"{energy}\n")
    (folder / "max_energy_range_uj").write_text(f"{highest}\n")
    links = Path(sysfs) / "class/powercap"
    links.mkdir(parents=True, exist_ok=True)
    (links / entry).symlink_to(os.path.relpath(folder, links))
    return folder / "energy_uj"


class SimulatedMachine:
    def __init__(self, folder, sensor, idle_w=10.0, highest=INTEL_RANGE, start=1000, lag_ms=0):
        folder = Path(folder)
        self.idle_w = idle_w
        self.counter = add_zone(folder / "sys", "intel-rapl:0", "package-0", start, highest)
        self._ledger = folder / "ledger"
        self._ledger.write_bytes(bytes(512))
        self.environment = {
            "WATTLINE_SYSFS": str(folder / "sys"),
            "SIMULATED_LEDGER": str(self._ledger),
            "XDG_DATA_HOME": str(folder / "data"),
        }
        arguments = [sensor, self.counter, idle_w, highest, start, lag_ms]
        self.sensor = subprocess.Popen(map(str, arguments), env=self.environment)
        while not self.counter.read_text().startswith(" "):
            time.sleep(0.001)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.sensor.kill()
        self.sensor.wait()

    def joules(self):
        """The true energy above idle, by account."""
        return [nanojoules / 1e9 for nanojoules in struct.unpack("64q", self._ledger.read_bytes())]


def misplaced(rows, truth, column="self_j"):
    """The share of `column` that is on the wrong function."""
    found = {row["name"]: row[column] for row in rows}
    whole, true_whole = sum(found.values()), sum(truth)
    right = sum(
        min(found.get(name, 0) / whole, joules / true_whole)
        for name, joules in zip(FUNCTIONS, truth, strict=True)
    )
    return 1 - right
