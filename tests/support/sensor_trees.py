"""Fake sysfs trees, laid out as the kernel's drivers lay them out."""

import os
from contextlib import closing
from pathlib import Path

from wattline.sensors.discovery import discover

HANGS = object()  # in place of a file's text: a file that never opens


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is HANGS:
            os.mkfifo(path)
        else:  # replaced whole, as a reader may be looking
            path.with_suffix(".new").write_text(f"{content}\n")
            path.with_suffix(".new").replace(path)
    return Path(folder)


def add_chip(sysfs, files, address=None):
    """A hwmon device. Names that begin with `device/` belong to its parent."""
    links = Path(sysfs, "class/hwmon")
    links.mkdir(parents=True, exist_ok=True)
    name = f"hwmon{len(os.listdir(links))}"
    device = Path(sysfs, "devices", address or f"{name}-parent")
    folder = device / "hwmon" / name
    folder.mkdir(parents=True)
    (folder / "device").symlink_to("../..")
    (links / name).symlink_to(os.path.relpath(folder, links))
    return write(folder, files)


def add_ina3221(sysfs, rails, address=None):
    """`rails` are watts by label, at 5 V."""
    files = {"name": "ina3221", "in4_input": 9000, "in7_label": "sum of shunt voltages"}
    files |= {"in7_input": 27000, "curr4_input": 5000}
    for n, (label, watts) in enumerate(rails.items(), 1):
        files |= {f"in{n}_label": label, f"in{n}_input": 5000, f"curr{n}_input": int(watts * 200)}
    return add_chip(sysfs, files, address)


def add_acpi_meter(sysfs, microwatts, info="", window_ms=1000, place="device/"):
    files = {"name": "power_meter", "power1_average": microwatts, "power1_oem_info": info}
    files["power1_average_interval"] = window_ms
    return add_chip(sysfs, {place + name: content for name, content in files.items()})


def add_supply(sysfs, name, **files):
    return write(Path(sysfs, "class/power_supply", name), files)


def add_battery(sysfs, name="BAT0", status="Discharging", **files):
    return add_supply(sysfs, name, type="Battery", status=status, **files)


class Seen:
    """What discovery finds under WATTLINE_SYSFS, and each domain's first reading in W or J."""

    def __init__(self, **job_environment):
        self.domains, self.values = {}, {}
        with closing(discover(job_environment)) as found:
            for sensor in found.sensors:
                for domain, value in zip(sensor.domains, sensor.read(), strict=True):
                    self.domains.setdefault(domain.name, domain)
                    self.values.setdefault(domain.name, round(value * domain.scale, 9))
        self.missing = {missing.name: missing for missing in found.missing}
        self.caveats = {caveat.code for caveat in found.caveats}


def mean_watts(result):
    return result["total_j"] / result["duration_s"]
