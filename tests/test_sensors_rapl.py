"""RAPL through perf and through the registers, and the choice among its three views."""

import errno
import json
import os
import random
import struct

import numpy as np
import pytest
from support.commands import measured, wattline
from support.sensor_trees import Seen, mean_watts, write
from support.simulation import add_zone

from wattline.analysis.energy import integrate
from wattline.sensors.perf_event import perf_event_open
from wattline.sensors.rapl_msr import find_msr_rapl
from wattline.sensors.rapl_perf import find_perf_rapl
from wattline.sensors.sensor import dev_root

EVENTS = {"cores": 1, "pkg": 2, "ram": 3, "gpu": 4, "psys": 5}
INTEL, AMD = "GenuineIntel", "AuthenticAMD"


def add_cpus(sysfs, places, vendor=INTEL, model=0x9E):
    """`places` are each CPU's package and die."""
    for cpu, (package, die) in enumerate(places):
        topology = {"physical_package_id": package, "die_id": die}
        write(sysfs / f"devices/system/cpu/cpu{cpu}/topology", topology)
        write(sysfs, {f"dev/cpu/{cpu}/msr": cpu})
    write(sysfs, {"cpuinfo": f"vendor_id\t: {vendor}\ncpu family\t: 6\nmodel\t\t: {model}\n"})


def add_pmu(sysfs, events, cpumask="0", kind=23, scale="2.3283064365386962890625e-10"):
    files = {"type": kind, "cpumask": cpumask}
    for name, number in events.items():
        path = f"events/energy-{name}"
        files |= {path: f"event={number:#04x}", f"{path}.scale": scale, f"{path}.unit": "Joules"}
    write(sysfs / "bus/event_source/devices/power", files)


def through_perf(sysfs, joules):
    """`joules(event, cpu)` is what the kernel would have counted."""

    def open_event(attributes, tid, cpu):
        kind, size, event = struct.unpack_from("<IIQ", attributes)
        assert (kind, size, tid) == (23, len(attributes), -1) and not any(attributes[16:])
        reader, writer = os.pipe()
        os.write(writer, struct.pack("<Q", joules(event, cpu) << 32) * 50)
        os.close(writer)
        return reader

    found = find_perf_rapl(str(sysfs), str(sysfs / "cpuinfo"), open_event)
    (sensor,) = found.sensors
    values = {d.name: (v * d.scale, d.inside) for d, v in zip(sensor.domains, sensor.read())}  # noqa: B905
    found.close()
    return values


def test_perf_opens_each_package_and_takes_psys_from_the_one_that_counts(tmp_path):
    add_cpus(tmp_path, [(0, 0), (0, 0), (1, 0), (1, 0)])
    add_pmu(tmp_path, EVENTS, "0,2")
    values = through_perf(tmp_path, lambda event, cpu: 0 if (event, cpu) == (5, 0) else event + cpu)
    assert values == {
        "package-0": (2, None),
        "package-1": (4, None),
        "core-0": (1, "package-0"),
        "core-1": (3, "package-1"),
        "uncore-0": (4, "package-0"),
        "uncore-1": (6, "package-1"),
        "dram-0": (3, None),
        "dram-1": (5, None),
        "psys": (7, None),
    }


@pytest.mark.parametrize(
    ("vendor", "names"), [(AMD, ["package-0"]), (INTEL, ["package-0-die-0", "package-0-die-1"])]
)
def test_perf_counts_amd_dies_once_and_drops_a_psys_that_stays_at_zero(tmp_path, vendor, names):
    add_cpus(tmp_path, [(0, 0), (0, 1)], vendor)
    add_pmu(tmp_path, {"pkg": 2, "psys": 5}, "0-1")
    assert list(through_perf(tmp_path, lambda event, cpu: 68 * (event == 2))) == names


def test_a_refusal_halfway_leaves_nothing_open_and_names_the_safer_way(tmp_path):
    add_pmu(tmp_path, EVENTS)
    opened = []

    def open_event(*_):
        if opened:
            raise OSError(errno.EACCES, "Permission denied")
        opened.append(os.open(os.devnull, os.O_RDONLY))
        return opened[0]

    found = find_perf_rapl(str(tmp_path), open_event=open_event)
    assert not found.sensors and "modprobe intel_rapl_msr" in found.missing[0].remedy
    assert not os.path.exists(f"/proc/self/fd/{opened[0]}")


@pytest.fixture
def clock_as_pmu(tmp_path, monkeypatch):
    """The kernel's CPU clock stands in for a power event: 1e-8 J for each nanosecond is 10 W."""
    try:
        os.close(perf_event_open(struct.pack("<IIQ48x", 1, 64, 0), -1, 0))
    except OSError:
        pytest.skip("this user may not open machine-wide perf events")
    add_pmu(tmp_path, {"pkg": 0, "ram": 0}, kind=1, scale="1e-8")
    monkeypatch.setenv("WATTLINE_SYSFS", str(tmp_path))


def test_a_run_through_the_real_perf_call(clock_as_pmu):
    result = measured("run", "sleep", 0.6)
    assert (result["origin"], result["covers"]) == ("measured", ["package-0", "dram-0"])
    assert mean_watts(result) == pytest.approx(20, rel=0.1)


def test_perf_fills_in_only_what_powercap_cannot_read(clock_as_pmu, tmp_path):
    add_zone(tmp_path, "intel-rapl:0", "package-0")
    dram = add_zone(tmp_path, "intel-rapl:0:0", "dram")
    assert {domain.source for domain in Seen().domains.values()} == {"powercap"}
    dram.write_text("broken")
    seen = Seen()
    assert [(one.name, one.source) for one in seen.domains.values()] == [
        ("package-0", "powercap"),
        ("dram-0", "perf"),
    ]
    assert list(seen.missing) == ["gpu"]


def through_msr(sysfs, registers):
    def pread(fd, size, number):
        if number not in registers:
            raise OSError(errno.EIO, "Input/output error")
        return struct.pack("<Q", registers[number])

    return find_msr_rapl(str(sysfs), str(sysfs / "dev"), str(sysfs), pread)


def joules_between(sysfs, registers, number, after):
    """Through the same routine that a recording's readings go through."""
    found = through_msr(sysfs, registers)
    (sensor,) = found.sensors
    (before,) = sensor.read()
    registers[number] = after
    values = np.array([before, *sensor.read()])
    found.close()
    return integrate(sensor.domains[0], np.array([0.0, 1]), values, 1, np.empty((0, 2))).total_j


@pytest.mark.parametrize(
    ("model", "number", "before", "after", "joules"),
    [
        (0x9E, 0x611, 0xFFFFC000, 0x00004000, 2),  # a wrap
        (0x9E, 0x611, 1, 163841, 10),
        (0x9E, 0x611, 7 << 32 | 1, 9 << 32 | 163841, 10),  # reserved bits
        (0x9E, 0x619, 1, 163841, 10),
        (0x55, 0x619, 1, 163841, 2.5),  # a server's memory has a fixed unit
        (0x8F, 0x619, 1, 163841, 10),  # until Sapphire Rapids
        (0x8F, 0x64D, 1, 301, 300),  # whose psys counts whole joules
        (0x37, 0x611, 1, 1001, 16.384),  # an Atom multiplies by the unit
    ],
)
def test_register_units(tmp_path, model, number, before, after, joules):
    add_cpus(tmp_path, [(0, 0)], model=model)
    registers = {0x606: 0x000A0E03, number: before}
    assert joules_between(tmp_path, registers, number, after) == pytest.approx(joules)


def test_any_step_of_an_amd_register_comes_out_right(tmp_path):
    add_cpus(tmp_path, [(0, 0), (0, 1)], AMD)
    rng = random.Random(6)
    for _ in range(40):
        step = rng.randrange(1, 400 << 16)
        before = (rng.randrange(1, 99) << 32) - rng.randrange(1, 2 * step)
        registers = {0xC0010299: 0x000A1000, 0xC001029A: 5, 0xC001029B: before}
        joules = joules_between(tmp_path, registers, 0xC001029B, before + step)
        assert joules == pytest.approx(step / 2**16)


def test_one_cpu_per_package_and_no_register_that_is_zero_or_in_doubt(tmp_path):
    add_cpus(tmp_path, [(0, 0), (1, 0), (0, 0), (1, 0)], model=0x56)
    found = through_msr(tmp_path, {0x606: 0xA0E03, 0x611: 5, 0x639: 0, 0x619: 5, 0x64D: 5})
    found.close()
    assert [one.name for one in found.sensors[0].domains] == ["package-0", "psys", "package-1"]
    assert [one.name for one in found.missing] == ["dram-0", "dram-1"]


def test_this_machines_devices_are_not_mixed_into_another_tree(monkeypatch):
    assert dev_root() is None
    monkeypatch.delenv("WATTLINE_SYSFS")
    assert dev_root() == "/dev"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs an Intel or AMD CPU")
def test_the_command_falls_back_on_the_registers(tmp_path, monkeypatch):
    write(tmp_path, {"cpu/0/msr": ""})
    with open(tmp_path / "cpu/0/msr", "r+b") as file:  # sparse, and laid out for either vendor
        for number, value in {0x606: 0xA0E03, 0x611: 9, 0xC0010299: 0x1000, 0xC001029B: 9}.items():
            os.pwrite(file.fileno(), struct.pack("<Q", value), number)
    monkeypatch.setenv("WATTLINE_DEV", str(tmp_path))
    rows = json.loads(wattline("doctor", "--json").stdout)["domains"]
    (tmp_path / "cpu/0/msr").unlink()
    assert [(row["name"], row["available"]) for row in rows][:2] == [
        ("package-0", True),
        ("gpu", False),
    ]
    assert rows[0]["detail"].startswith("msr")
