"""Sensors in sysfs other than RAPL, the choice among them, and those that hang."""

import math
import os
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from support.commands import PYTHON, by_name, codes, measured, wait_for, wattline
from support.sensor_trees import (
    HANGS,
    Seen,
    add_acpi_meter,
    add_battery,
    add_chip,
    add_ina3221,
    add_supply,
    mean_watts,
    write,
)
from support.simulation import add_zone

from wattline.core.domain import Domain
from wattline.record.journal import Journal
from wattline.record.poller import Poller
from wattline.sensors.device import Device
from wattline.sensors.discovery import discover
from wattline.sensors.nvidia_asleep import find_without_waking
from wattline.sensors.overlap import without_overlaps
from wattline.sensors.sensor import Discovery

ASLEEP, AWAKE = ({"device/power/runtime_status": state} for state in ("suspended", "active"))


@pytest.fixture
def sysfs():
    return Path(os.environ["WATTLINE_SYSFS"])


@pytest.fixture
def simulated_sysfs(machine):
    return Path(machine.environment["WATTLINE_SYSFS"])


def sensor_of(*domains):
    return Device(dict.fromkeys(domains, lambda: 1.0))


def test_a_jetsons_input_sets_the_total_and_its_rails_divide_it(sysfs):
    add_ina3221(sysfs, {"VDD_IN": 8, "VDD_CPU_GPU_CV": 3, "VDD_SOC": 2})
    result = measured("run", "sleep", 0.4, by="domain")
    assert (result["origin"], result["covers"]) == ("measured", ["VDD_IN"])
    watts = {name: row["total_j"] / result["duration_s"] for name, row in by_name(result).items()}
    assert watts == pytest.approx({"VDD_IN": 8, "VDD_CPU_GPU_CV": 3, "VDD_SOC": 2, "rest": 3}, 0.05)


def test_an_agx_orin_is_the_sum_of_its_rails_without_the_nested_one(sysfs):
    add_ina3221(sysfs, {"VDD_GPU_SOC": 16, "VDD_CPU_CV": 2, "VIN_SYS_5V0": 7})
    add_ina3221(sysfs, {"NC": 1, "VDDQ_VDD2_1V8AO": 3})
    seen = Seen()
    assert "NC" not in seen.values and seen.domains["VDDQ_VDD2_1V8AO"].inside == "VIN_SYS_5V0"
    result = measured("run", "sleep", 0.4)
    assert result["covers"] == ["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"]
    assert mean_watts(result) == pytest.approx(25, rel=0.05)


def test_jetpack_4_counts_in_milliwatts(sysfs):
    files = {"rail_name_0": "POM_5V_IN", "in_power0_input": 2500}
    files |= {"rail_name_1": "POM_5V_GPU", "in_power1_input": 40}
    write(sysfs / "bus/i2c/drivers/ina3221x/6-0040/iio:device0", files)
    seen = Seen()
    assert seen.values == {"POM_5V_IN": 2.5, "POM_5V_GPU": 0.04}
    assert [one.component for one in seen.domains.values()] == ["system", "gpu"]


def test_rails_of_unknown_wiring_are_flagged_and_never_added_to_rapl(simulated_sysfs):
    for address in ("1-0040", "1-0041"):
        add_chip(simulated_sysfs, {"name": "ina226", "power1_input": 2_000_000}, address)
    assert Seen().values["rails"] == 4
    result = measured("run", "sleep", 0.4, by="domain")
    assert result["covers"] == ["package-0"] and "ina226-1-0041" in by_name(result)
    assert "unknown_rails" in codes(result)


def test_a_lone_rail_is_the_total(sysfs):
    add_chip(sysfs, {"name": "ina219", "label": "5V", "power1_input": 3_500_000, "in0_input": 7})
    result = measured("run", "sleep", 0.3)
    assert (result["covers"], mean_watts(result)) == (["5V"], pytest.approx(3.5, 0.05))


@pytest.mark.parametrize("place", ["", "device/"])
def test_an_acpi_meter_is_found_in_either_place_and_its_unknown_is_no_reading(sysfs, place):
    folder = add_acpi_meter(sysfs, 180_000_000, place=place)
    with closing(discover()) as found:
        (sensor,) = found.sensors
        assert (sensor.domains[0].component, sensor.read()) == ("system", [180e6])
        write(folder, {f"{place}power1_average": 4294967295000})
        assert math.isnan(sensor.read()[0])
    assert "no usable reading" in Seen().missing["acpi-meter-0"].reason


def test_a_meter_that_averages_over_minutes_is_not_used(sysfs):
    add_acpi_meter(sysfs, 180_000_000, window_ms=300_000)
    seen = Seen()
    assert not seen.domains and "power1_average_interval" in seen.missing["acpi-meter-0"].remedy


@pytest.mark.parametrize(("modules", "total_w"), [(True, 600), (False, 200)])
def test_grace_sockets_nest(sysfs, modules, total_w):
    parts = {"Grace": 100, "CPU": 60, "SysIO": 5} | ({"Module": 300} if modules else {})
    for socket in range(2):
        for part, watts in parts.items():
            add_acpi_meter(sysfs, watts * 10**6, f"{part} Power Socket {socket}", 50)
    assert mean_watts(measured("run", "sleep", 0.4)) == pytest.approx(total_w, rel=0.05)


def test_a_gpu_lies_inside_a_grace_module():
    module, gpu = Domain("grace-modules", "platform", "grace"), Domain("gpu-0", "gpu", "nvml")
    found = without_overlaps(Discovery([sensor_of(gpu), sensor_of(module)], [], []), [])
    assert found.sensors[0].domains[0].inside == "grace-modules"


def test_an_apu_stands_in_for_rapl_and_is_never_added_to_it(sysfs):
    add_chip(sysfs, {"name": "amdgpu", "in1_label": "vddnb", "power1_input": 9_000_000})
    counter = add_zone(sysfs, "intel-rapl:0", "package-0")
    assert list(Seen().domains) == ["package-0"]
    counter.write_text("broken")
    result = measured("run", "sleep", 0.3)
    assert (result["origin"], result["covers"]) == ("measured", ["apu-0"])
    assert "sensor_unreadable" not in codes(result)


@pytest.mark.parametrize(
    ("environment", "watts"),
    [
        ({}, [10, 20, 30]),
        ({"ROCR_VISIBLE_DEVICES": "2"}, [30]),
        ({"ROCR_VISIBLE_DEVICES": "GPU-B1"}, [20]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "0"}, [20]),
        ({"ROCR_VISIBLE_DEVICES": ""}, []),
    ],
)
def test_only_the_amd_gpus_that_the_job_can_see_are_counted(sysfs, environment, watts):
    for n in (2, 0, 1):
        files = {"name": "amdgpu", "power1_average": (n + 1) * 10**7, "device/unique_id": f"b{n}"}
        add_chip(sysfs, files, f"0000:0{n}:00.0")
    assert list(Seen(**environment).values.values()) == watts


@pytest.mark.parametrize(("name", "file"), [("amdgpu", "power1_average"), ("xe", "energy1_input")])
def test_a_sleeping_gpu_is_not_touched_until_something_else_wakes_it(sysfs, name, file):
    wakers = dict.fromkeys((file, "power1_cap", "device/gpu_busy_percent"), HANGS)
    folder = add_chip(sysfs, {"name": name} | wakers | ASLEEP)
    with closing(discover()) as found:
        (sensor,) = found.sensors
        assert math.isnan(sensor.read()[0]) and not sensor.use_by_process()
        write(folder, {file: 5} | AWAKE)
        assert sensor.read() == [5]


def test_nvml_is_not_called_while_its_gpu_sleeps(tmp_path):
    device = write(tmp_path / "bus/pci/drivers/nvidia", {"bind": ""}) / "0000:01:00.0"
    write(device, {"power/runtime_status": "suspended"})
    nvml = MagicMock(NVMLError=OSError)
    nvml.nvmlDeviceGetTotalEnergyConsumption.return_value = 5000
    assert not find_without_waking(nvml, "", str(tmp_path)).sensors
    (gpu,) = find_without_waking(nvml, None, str(tmp_path)).sensors
    assert all(map(math.isnan, gpu.read())) and not gpu.use_by_process() and not nvml.mock_calls
    write(device, {"power/runtime_status": "active"})
    assert gpu.read()[0] == 5000
    gpu.close()
    nvml.nvmlDeviceGetHandleByPciBusId.assert_called_once_with("0000:01:00.0")
    assert nvml.nvmlInit.call_count == nvml.nvmlShutdown.call_count


def test_an_intel_gpu_counts_once_by_its_widest_counter(sysfs):
    add_chip(sysfs, {"name": "i915", "energy1_input": 9_000_000}, "0000:03:00.0")
    add_chip(sysfs, {"name": "i915_gt0", "energy1_input": 4_000_000}, "0000:03:00.0")
    both = {"name": "xe", "energy1_input": 7_000_000, "energy2_input": 5_000_000}
    add_chip(sysfs, both, "0000:04:00.0")
    add_chip(sysfs, {"name": "xe", "energy2_input": 3_000_000}, "0000:05:00.0")
    assert Seen().values == {"i915-0": 9, "xe-1": 7, "xe-2": 3}


def test_amd_energy_gives_sockets_only_and_yields_to_powercap(sysfs):
    files = {"name": "amd_energy"}
    for n, label in enumerate(("Ecore000", "Ecore001", "Esocket0", "Esocket1"), 1):
        files |= {f"energy{n}_label": label, f"energy{n}_input": n * 10**6}
    add_chip(sysfs, files)
    assert Seen().values == {"socket-0": 3, "socket-1": 4}
    add_zone(sysfs, "intel-rapl:0", "package-0")
    assert list(Seen().values) == ["package-0"]


def test_batteries_of_both_kinds_add_up_and_a_mouse_does_not_count(sysfs):
    add_battery(sysfs, power_now=6_000_000)
    add_battery(sysfs, "BAT1", current_now=-500_000, voltage_now=12_000_000)
    add_battery(sysfs, "BAT2", "Not charging", power_now=1_000_000)
    add_battery(sysfs, "BAT3", present=0, power_now=1_000_000)
    add_battery(sysfs, "mouse", scope="Device", power_now=1_000_000)
    add_chip(sysfs, {"name": "BAT0", "power1_input": 6_000_000})
    assert Seen().values == {"battery": 12}


@pytest.mark.parametrize(("status", "online"), [("Charging", 0), ("Full", 0), ("Discharging", 1)])
def test_a_battery_says_nothing_once_a_charger_helps(sysfs, status, online):
    add_battery(sysfs, power_now=6_000_000)
    with closing(discover()) as found:
        add_battery(sysfs, status=status)
        add_supply(sysfs, "AC", type="Mains", online=online)
        assert math.isnan(found.sensors[0].read()[0])
    assert "unplug" in Seen().missing["battery"].remedy


def test_a_battery_holds_rapl(simulated_sysfs):
    add_battery(simulated_sysfs, power_now=25_000_000)
    result = measured("run", "sleep", 0.5, by="domain")
    assert (result["covers"], mean_watts(result)) == (["battery"], pytest.approx(25, 0.05))
    assert by_name(result)["package-0"]["total_j"] > 0


def add_cray(sysfs, stamp=" 1700000000000000 us"):
    files = {"freshness": 1, "raw_scan_hz": 10, "power_cap": "0 W", "accel0_power_cap": "0 W"}
    for part, watts in {"": 500, "cpu_": 200, "memory_": 80, "accel0_": 90, "accel1_": 0}.items():
        files |= {f"{part}energy": f"{watts * 7} J{stamp}", f"{part}power": f"{watts} W{stamp}"}
    return write(sysfs / "cray/pm_counters", files)


@pytest.mark.parametrize("stamp", ["", " 1700000000000000 us"])
def test_crays_parts_serve_only_where_nothing_better_does(sysfs, stamp):
    add_cray(sysfs, stamp)
    add_acpi_meter(sysfs, 180_000_000)
    seen = Seen()
    parts = {"cray-accel0": 630, "cray-cpu": 1400, "cray-memory": 560}
    assert seen.values == {"cray-node": 3500} | parts
    assert "cray-node measures the whole machine" in seen.missing["acpi-meter-0"].reason
    add_zone(sysfs, "intel-rapl:0", "package-0")
    assert set(Seen().values) == {"package-0", "cray-node", "cray-accel0", "cray-memory"}


def test_a_run_too_short_for_crays_counter_uses_its_power(sysfs):
    add_cray(sysfs)
    result = measured("run", "sleep", 0.2)
    assert (result["covers"], mean_watts(result)) == (["cray-node"], pytest.approx(500, 0.05))


def test_crays_power_is_no_reading_once_its_scans_stop(sysfs):
    folder = add_cray(sysfs)
    with closing(discover()) as found:
        assert wait_for(lambda: math.isnan(found.sensors[0].read()[1]))
        write(folder, {"freshness": 2})
        assert found.sensors[0].read()[:2] == [3500, 500]


def test_a_named_meter_outranks_what_was_found():
    named = sensor_of(Domain("wall", "system", "rig"), Domain("cpu-rail", "cpu", "rig"))
    package, battery = (
        Domain("package-0", "cpu", "powercap"),
        Domain("battery", "system", "battery"),
    )
    found = without_overlaps(Discovery([sensor_of(package), sensor_of(battery)], [], []), [named])
    assert [(one.name, one.inside) for sensor in found.sensors for one in sensor.domains] == [
        ("wall", None),
        ("cpu-rail", None),
        ("package-0", "cpu-rail"),
    ]


def test_sensors_that_hang_from_the_start_cost_the_others_nothing(simulated_sysfs):
    add_acpi_meter(simulated_sysfs, HANGS)
    add_battery(simulated_sysfs, power_now=HANGS)
    for address, reading in (("0000:01:00.0", HANGS), ("0000:02:00.0", 30_000_000)):
        add_chip(simulated_sysfs, {"name": "amdgpu", "power1_average": reading}, address)
    result = measured("run", "sleep", 0.5)
    assert result["covers"] == ["package-0", "amdgpu-1"] and result["duration_s"] < 1.5
    assert mean_watts(result) == pytest.approx(40, rel=0.1)
    assert sum("did not answer" in caveat["message"] for caveat in result["caveats"]) == 3


def test_a_sensor_that_hangs_during_the_run_leaves_a_gap_in_itself_only(simulated_sysfs):
    file = add_chip(simulated_sysfs, {"name": "amdgpu", "power1_average": 1}) / "power1_average"
    script = f"sleep 0.3; mkfifo '{file}.new'; mv '{file}.new' '{file}'; sleep 0.9"
    result = measured("run", "sh", "-c", script, by="domain")
    rows = by_name(result)
    assert rows["package-0"]["seen_s"] == pytest.approx(result["duration_s"], abs=0.05)
    assert rows["amdgpu-0"]["seen_s"] < result["duration_s"] - 0.8 and "gap" in codes(result)


def poll(tmp_path, sensors, until):
    with open(tmp_path / "file", "w+b", buffering=0) as file:
        poller = Poller(sensors, Journal(file))
        poller.start()
        wait_for(until)
        poller.read_all()
        poller.stop_slow()
        poller.settle(1)


def timed_sensor(resolution_s, act=lambda: None):
    times = []

    def read():
        times.append(time.monotonic())
        act()
        return 1.0

    return Device(
        {Domain(f"test-{id(times)}", "other", "test", "power", 1, None, resolution_s): read}
    ), times


def test_each_slow_sensor_keeps_its_own_period_whatever_the_others_do(tmp_path):
    quick, quick_reads = timed_sensor(0.05)
    bmc, bmc_reads = timed_sensor(5)
    broken, broken_reads = timed_sensor(0.05, lambda: 1 / 0)
    poll(tmp_path, [quick, bmc, broken], lambda: min(len(quick_reads), len(broken_reads)) >= 6)
    assert len(bmc_reads) == 2  # the two ends


def test_a_hung_read_is_not_joined_by_the_next_recording(tmp_path):
    release = threading.Event()
    hung, hung_reads = timed_sensor(0.05, release.wait)
    other, other_reads = timed_sensor(0.05)
    for _ in range(3):
        poll(tmp_path, [hung, other], lambda: True)
    assert len(hung_reads) == 1 and len(other_reads) >= 3
    release.set()


def test_a_laptops_doctor_is_brief(sysfs, built):
    for entry, name in {"0": "package-0", "0:0": "core", "0:1": "uncore", "1": "psys"}.items():
        add_zone(sysfs, f"intel-rapl:{entry}", name).chmod(0)
    for name in ("coretemp", "nvme", "BAT0"):
        add_chip(sysfs, {"name": name})
    add_battery(sysfs, status="Full", power_now=0)
    write(sysfs, {"bus/pci/devices/0000:00:02.0/vendor": "0x8086"})
    said = wattline("doctor", prefix=[built("ordinary.c")]).stdout
    assert said.count("chmod 0440") == 1 and "unplug" in said and len(said.splitlines()) < 20
    assert not any(word in said.lower() for word in ("ipmi", "cray", "redfish", "acpi", "--gpus"))


def test_a_source_is_imported_only_where_its_files_are(sysfs):
    add_chip(sysfs, {"name": "coretemp"})
    add_supply(sysfs, "AC", type="Mains")
    code = "import sys, wattline.sensors.discovery as d; d.discover(); print(*sys.modules)"
    modules = subprocess.check_output([PYTHON, "-c", code], text=True).split()
    sources = ("hwmon", "battery", "cray", "ipmi", "redfish", "rapl_", "meters", "overlap")
    assert not [name for name in modules if name.rpartition("sensors.")[2].startswith(sources)]
