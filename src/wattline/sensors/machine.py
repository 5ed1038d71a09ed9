"""Describe this machine from /proc and /sys, as an ordinary user. Any file may be missing."""

import os
import re

from wattline.core.machine import Machine
from wattline.sensors.sysfs import cpu_list, own_supplies, text

_X86_VENDORS = {"GenuineIntel": "intel", "AuthenticAMD": "amd", "HygonGenuine": "amd"}
_APPLE_IMPLEMENTER = 0x61
# SMBIOS chassis types.
_CHASSIS_TYPES = {
    "laptop": (8, 9, 10, 11, 14, 30, 31, 32),
    "desktop": (3, 4, 5, 6, 7, 13, 15, 16, 24, 35, 36),
    "server": (17, 23, 25, 28, 29),
}
_HYPERVISOR_WORDS = (
    "qemu", "kvm", "vmware", "virtual", "xen", "parallels", "openstack", "cloud hypervisor",
    "amazon ec2", "google compute engine", "alibaba cloud", "dummy-virt",
)  # fmt: skip
# Larger machines have identical cores, and reading each one's topology would slow start-up.
_MOST_CPUS_WITH_MIXED_CORES = 32


def describe_machine(proc: str = "/proc", sysfs: str = "/sys", pid: int | None = None) -> Machine:
    """Read the machine's facts, and the CPU limits of process `pid` (by default our own)."""
    cpu_dir = f"{sysfs}/devices/system/cpu"
    info = _first_processor(proc)
    online = cpu_list(text(f"{cpu_dir}/online")) or _cpus_in_stat(proc)
    cores, sockets = _topology(cpu_dir, online, info)
    arch, vendor, family, model = _cpu_identity(info)
    # The device tree names a board; the kernel gives no CPU name on aarch64.
    board = text(f"{sysfs}/firmware/devicetree/base/model").strip("\0")
    wsl = "microsoft" in text(f"{proc}/sys/kernel/osrelease").lower()
    memory = re.search(r"MemTotal:\s*(\d+) kB", text(f"{proc}/meminfo"))
    return Machine(
        cpu_name=" ".join(info.get("model name", board).split()) or None,
        arch=arch,
        cpus=len(online) or None,
        cores=cores,
        sockets=sockets,
        memory_bytes=int(memory[1]) * 1024 or None if memory else None,
        virtual=wsl or _is_guest(sysfs, info),
        usable_cpus=_usable_cpus(f"{proc}/{'self' if pid is None else pid}", sysfs, online),
        cpu_vendor=vendor,
        cpu_family=family,
        cpu_model=model,
        base_hz=_base_hz(f"{cpu_dir}/cpu{min(online, default=0)}", info, arch),
        chassis=_chassis(sysfs, board),
        wsl=wsl,
    )


def _positive(written: str) -> float | None:
    try:
        number = float(written)
    except ValueError:
        return None
    return number if 0 < number < float("inf") else None


def _integer(written: str) -> int | None:
    try:
        return int(written, 0)
    except ValueError:
        return None


def _fields(written: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in written.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _first_processor(proc: str) -> dict[str, str]:
    return _fields(text(proc, "cpuinfo").partition("\n\n")[0])


def _cpus_in_stat(proc: str) -> list[int]:
    return [int(cpu) for cpu in re.findall(r"^cpu(\d+) ", text(f"{proc}/stat"), re.MULTILINE)]


def _cpu_identity(info: dict[str, str]) -> tuple[str | None, str | None, int | None, int | None]:
    """Architecture, vendor, family and model."""
    if vendor := info.get("vendor_id"):
        family, model = _integer(info.get("cpu family", "")), _integer(info.get("model", ""))
        return "x86_64", _X86_VENDORS.get(vendor, vendor), family, model
    if "CPU implementer" in info:
        implementer, part = _integer(info["CPU implementer"]), _integer(info.get("CPU part", ""))
        return "aarch64", "apple" if implementer == _APPLE_IMPLEMENTER else "arm", implementer, part
    return None, None, None, None


def _count_groups(cpu_dir: str, online: list[int], list_name: str) -> int | None:
    """How many cores or sockets there are, reading one sibling list for each."""
    groups, unseen = 0, set(online)
    while unseen:
        cpu = unseen.pop()
        siblings = cpu_list(text(f"{cpu_dir}/cpu{cpu}/topology/{list_name}"))
        if not siblings:
            return None
        unseen.difference_update(siblings)
        groups += 1
    return groups or None


def _topology(
    cpu_dir: str, online: list[int], info: dict[str, str]
) -> tuple[int | None, int | None]:
    """Cores and sockets."""
    sockets = _count_groups(cpu_dir, online, "core_siblings_list")
    if len(online) <= _MOST_CPUS_WITH_MIXED_CORES:
        cores = _count_groups(cpu_dir, online, "thread_siblings_list")
    else:
        threads = cpu_list(text(f"{cpu_dir}/cpu{min(online)}/topology/thread_siblings_list"))
        cores = max(1, len(online) // len(threads)) if threads else None
    socket_threads = _positive(info.get("siblings", ""))
    socket_cores = _positive(info.get("cpu cores", ""))
    if online and socket_threads and socket_cores:
        sockets = sockets or max(1, round(len(online) / socket_threads))
        cores = cores or max(1, round(len(online) * socket_cores / socket_threads))
    return cores, sockets


def _base_hz(cpu: str, info: dict[str, str], arch: str | None) -> float | None:
    if named := re.search(r"(\d+\.\d+) ?GHz", info.get("model name", "")):
        return float(named[1]) * 1e9 or None
    if kilohertz := _positive(text(f"{cpu}/cpufreq/base_frequency")):
        return kilohertz * 1e3
    if arch == "x86_64":
        # "cpu MHz" follows the load, but BogoMIPS is twice the time-stamp counter's nominal rate.
        bogomips = _positive(info.get("bogomips", ""))
        return round(bogomips / 2) * 1e6 or None if bogomips else None
    kilohertz = _positive(text(f"{cpu}/cpufreq/cpuinfo_max_freq"))
    return kilohertz * 1e3 if kilohertz else None


def _is_guest(sysfs: str, info: dict[str, str]) -> bool | None:
    if "flags" in info:
        return "hypervisor" in info["flags"].split()
    # aarch64 has no such flag, so the firmware's own description has to serve.
    sources = (
        "class/dmi/id/sys_vendor",
        "class/dmi/id/product_name",
        "firmware/devicetree/base/compatible",
        "hypervisor/type",
    )
    firmware = " ".join(text(f"{sysfs}/{source}") for source in sources).lower()
    if not firmware.strip():
        return None
    return ".metal" not in firmware and any(word in firmware for word in _HYPERVISOR_WORDS)


def _chassis(sysfs: str, board: str) -> str | None:
    chassis_type = _integer(text(f"{sysfs}/class/dmi/id/chassis_type"))
    for chassis, types in _CHASSIS_TYPES.items():
        if chassis_type in types:
            return chassis
    if "Battery" in own_supplies(f"{sysfs}/class/power_supply").values():
        return "laptop"
    return "board" if board else None


def _usable_cpus(process: str, sysfs: str, online: list[int]) -> float | None:
    # The kernel keeps a process's affinity within its cpuset, so one list gives both.
    allowed = cpu_list(_fields(text(f"{process}/status")).get("Cpus_allowed_list", ""))
    cpus = len({*allowed} & {*online} or online or allowed)
    limits = [limit for limit in (cpus, *_cgroup_quotas(process, sysfs)) if limit]
    return float(min(limits)) if limits else None


def _cgroup_quotas(process: str, sysfs: str) -> list[float]:
    """CPU quotas of the process's cgroup and its ancestors, in CPUs."""
    quotas = []
    for line in text(f"{process}/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            mounts = {""}
        elif "cpu" in controllers.split(","):
            mounts = {"cpu", controllers}
        else:
            continue
        names = [name for name in path.split("/") if name]
        if ".." in names:  # outside our cgroup namespace, so the quotas in sight are not its own
            continue
        # A container may mount its own group as the root, which the walk up then reaches.
        for mount in mounts:
            for depth in range(len(names) + 1):
                group = os.path.join(sysfs, "fs/cgroup", mount, *names[:depth])
                if quota := _quota(group, unified=not controllers):
                    quotas.append(quota)
    return quotas


def _quota(group: str, unified: bool) -> float | None:
    if unified:
        allowance, _, period = text(f"{group}/cpu.max").partition(" ")
    else:
        allowance, period = text(f"{group}/cpu.cfs_quota_us"), text(f"{group}/cpu.cfs_period_us")
    allowance_us, period_us = _positive(allowance), _positive(period)
    return allowance_us / period_us if allowance_us and period_us else None
