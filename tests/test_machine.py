"""describe_machine, on made-up /proc and /sys trees."""

import json
import os
import random
import sys
from pathlib import Path

import pytest

from wattline.core.machine import Machine
from wattline.models.estimate import power_curve
from wattline.sensors.machine import describe_machine

CPU = "sys/devices/system/cpu"
XEON = """processor\t: 0
vendor_id\t: GenuineIntel
cpu family\t: 6
model\t\t: 63
model name\t: Intel(R) Xeon(R) CPU  E5-2620 v3 @ 2.40GHz
cpu MHz\t\t: 1200.000
siblings\t: 12
cpu cores\t: 6
flags\t\t: fpu sse2 avx2
bogomips\t: 4799.99

processor\t: 1
"""
EPYC_GUEST = """processor\t: 0
vendor_id\t: AuthenticAMD
cpu family\t: 25
model\t\t: 1
model name\t: AMD EPYC
flags\t\t: fpu hypervisor
bogomips\t: 4890.81
"""
ARM = "processor\t: 0\nBogoMIPS\t: 243.75\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n"


def computer(cpuinfo=XEON, sockets=2, cores=6, threads=2):
    """Files of a machine with `cores` a socket and `threads` a core."""
    socket_cpus = cores * threads
    cpus = sockets * socket_cpus
    files = {
        "proc/cpuinfo": cpuinfo,
        "proc/meminfo": "MemTotal:       16777216 kB\nMemFree:  1 kB\n",
        "proc/self/status": f"Name:\tpython\nCpus_allowed_list:\t0-{cpus - 1}\n",
        f"{CPU}/online": f"0-{cpus - 1}\n",
    }
    for cpu in range(cpus):
        for name, size in (("thread_siblings_list", threads), ("core_siblings_list", socket_cpus)):
            first = cpu - cpu % size
            files[f"{CPU}/cpu{cpu}/topology/{name}"] = f"{first}-{first + size - 1}\n"
    return files


def describe(root: Path, files, pid=None):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode("latin-1"))
    return describe_machine(str(root / "proc"), str(root / "sys"), pid)


def test_two_socket_server(tmp_path):
    machine = describe(tmp_path, computer() | {"sys/class/dmi/id/chassis_type": "23\n"})
    assert machine == Machine(
        cpu_name="Intel(R) Xeon(R) CPU E5-2620 v3 @ 2.40GHz",
        arch="x86_64",
        cpus=24,
        cores=12,
        sockets=2,
        memory_bytes=16 * 2**30,
        virtual=False,
        usable_cpus=24.0,
        cpu_vendor="intel",
        cpu_family=6,
        cpu_model=63,
        base_hz=2.4e9,
        chassis="server",
        wsl=False,
    )
    assert Machine(**json.loads(json.dumps(machine._asdict()))) == machine


def test_large_server(tmp_path):
    machine = describe(tmp_path, computer(cores=96))
    assert (machine.cpus, machine.cores, machine.sockets) == (384, 192, 2)


def test_cores_of_two_sizes(tmp_path):
    files = computer(sockets=1, cores=6)
    files |= {f"{CPU}/cpu{cpu}/topology/thread_siblings_list": str(cpu) for cpu in range(4, 12)}
    assert describe(tmp_path, files).cores == 10


def test_offline_cpus_are_not_counted(tmp_path):
    machine = describe(tmp_path, computer() | {f"{CPU}/online": "0-3,6"})
    assert (machine.cpus, machine.cores, machine.sockets, machine.usable_cpus) == (5, 3, 1, 5)


def test_without_sysfs(tmp_path):
    stat = "cpu  1 2\n" + "".join(f"cpu{cpu} 1 2\n" for cpu in range(24))
    machine = describe(tmp_path, {"proc/cpuinfo": XEON, "proc/stat": stat})
    assert (machine.cpus, machine.cores, machine.sockets) == (24, 12, 2)


def test_without_any_file(tmp_path):
    assert describe(tmp_path, {}) == Machine(wsl=False)


def test_guest_with_no_clock_in_its_name(tmp_path):
    machine = describe(tmp_path, computer(EPYC_GUEST, 1, 2, 1))
    assert (machine.virtual, machine.cpu_vendor, machine.base_hz) == (True, "amd", 2.445e9)


def test_wsl(tmp_path):
    release = {"proc/sys/kernel/osrelease": "5.15.153.1-microsoft-standard-WSL2\n"}
    machine = describe(tmp_path, computer(ARM, 1, 8, 1) | release)
    assert machine.wsl and machine.virtual


def test_raspberry_pi(tmp_path):
    files = computer(ARM, 1, 4, 1) | {
        "sys/firmware/devicetree/base/model": "Raspberry Pi 4 Model B\0",
        "sys/firmware/devicetree/base/compatible": "raspberrypi,4-model-b\0brcm,bcm2711\0",
        f"{CPU}/cpu0/cpufreq/cpuinfo_max_freq": "1500000\n",
    }
    machine = describe(tmp_path, files)
    assert (machine.cpu_name, machine.arch) == ("Raspberry Pi 4 Model B", "aarch64")
    assert (machine.chassis, machine.virtual, machine.base_hz) == ("board", False, 1.5e9)


@pytest.mark.parametrize(("product", "virtual"), [("c7g.xlarge", True), ("c7g.metal", False)])
def test_graviton(tmp_path, product, virtual):
    dmi = {"sys/class/dmi/id/sys_vendor": "Amazon EC2", "sys/class/dmi/id/product_name": product}
    assert describe(tmp_path, computer(ARM, 1, 4, 1) | dmi).virtual is virtual


@pytest.mark.parametrize(("scope", "chassis"), [("System", "laptop"), ("Device", None)])
def test_only_its_own_battery_makes_a_laptop(tmp_path, scope, chassis):
    supply = "sys/class/power_supply/BAT0"
    files = computer() | {f"{supply}/type": "Battery\n", f"{supply}/scope": scope}
    assert describe(tmp_path, files).chassis == chassis


@pytest.mark.parametrize(
    ("membership", "limits", "usable"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 24),
        ("0::/a/b", {"a/b/cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "25000 50000"}, 0.5),
        ("0::/a", {"a/cpu.max": "9900000 100000"}, 24),
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/../other", {"cpu.max": "200000 100000"}, 24),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 24),
        ("1:cpuset:/", {"cpu/cpu.cfs_quota_us": "1", "cpu/cpu.cfs_period_us": "1"}, 24),
        (
            "4:cpu,cpuacct:/docker/mounted-as-root\n0::/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
    ],
)
def test_cgroup_quota(tmp_path, membership, limits, usable):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    machine = describe(tmp_path, computer() | files | {"proc/self/cgroup": membership})
    assert (machine.cpus, machine.usable_cpus) == (24, usable)


def test_limits_are_those_of_the_named_process(tmp_path):
    files = computer() | {"proc/77/status": "Cpus_allowed_list:\t2-3,8\n"}
    assert describe(tmp_path, files, pid=77).usable_cpus == 3
    assert describe(tmp_path, files).usable_cpus == 24


def test_damaged_files_still_give_a_curve(tmp_path):
    rng = random.Random(1)
    junk = ["", "0", "-1", "nan", "inf", "\xff\0", "3-1", "1-", "a:b:c", "max"]
    files = computer(sockets=1, cores=2) | {
        "proc/self/cgroup": "0::/",
        "sys/fs/cgroup/cpu.max": "50000 100000",
        "sys/class/dmi/id/chassis_type": "23",
    }
    for _ in range(100):
        damaged = {
            name: rng.choice([text, text, text[: rng.randrange(len(text))], rng.choice(junk)])
            for name, text in files.items()
        }
        machine = describe(tmp_path, damaged)
        json.dumps(machine, allow_nan=False)
        assert power_curve(machine).watts[0] > 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads the real /proc")
def test_this_machine():
    machine = describe_machine()
    assert 0 < machine.usable_cpus <= len(os.sched_getaffinity(0)) <= machine.cpus
