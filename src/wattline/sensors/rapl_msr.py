"""RAPL straight from the CPU's registers: the last resort, for root without the RAPL drivers."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from wattline.core.domain import Domain
from wattline.sensors.device import Device, Read
from wattline.sensors.machine import describe_machine
from wattline.sensors.rapl_views import cpu_of_each_package, rapl_domain
from wattline.sensors.sensor import Discovery, Missing
from wattline.sensors.sysfs import entries

_UNIT_REGISTERS = {"intel": 0x606, "amd": 0xC0010299}
_REGISTERS = {
    "intel": {"package": 0x611, "core": 0x639, "uncore": 0x641, "dram": 0x619, "psys": 0x64D},
    "amd": {"package": 0xC001029B},  # its core register covers a single core
}
# Models of Intel's family 6 whose counters ignore the unit register, or read it another way.
_FIXED_DRAM_UNIT = (0x3F, 0x4F, 0x55, 0x57, 0x6A, 0x6C, 0x85)
_WHOLE_JOULE_PSYS = (0x8F, 0xCF)
_MICROJOULE_ATOMS = (0x37, 0x4A, 0x4C, 0x5A)
_DISPUTED_DRAM_UNIT = 0x56  # Broadwell-D: the kernel's two drivers differ by a factor of four
_REMEDY = (
    "Use powercap, which can be opened to one group: sudo modprobe intel_rapl_msr\n"
    "The registers need CAP_SYS_RAWIO, which is as good as root."
)


def find_msr_rapl(
    sysfs: str,
    dev: str,
    proc: str = "/proc",
    pread: Callable[[int, int, int], bytes] = os.pread,
) -> Discovery:
    def register(fd: int, number: int) -> int:
        data = pread(fd, 8, number)
        if len(data) < 8:
            raise ValueError("there is no such register")
        return int.from_bytes(data[:4], "little")  # the upper half is reserved on most CPUs

    with ExitStack() as opened:

        def open_cpu(cpu: int) -> Callable[[int], int]:
            fd = os.open(f"{dev}/cpu/{cpu}/msr", os.O_RDONLY)
            opened.callback(os.close, fd)
            return partial(register, fd)

        try:
            open_cpu(0)  # usually refused, which spares us reading the topology
            reads, missing = _open_registers(sysfs, dev, proc, open_cpu)
        except OSError as error:
            reason = f"cannot open {error.filename}: {str(error.strerror).lower()}"
            remedy = _REMEDY if isinstance(error, PermissionError) else None
            return Discovery([], [Missing("rapl-msr", "cpu", reason, remedy)], [])
        if not reads:
            return Discovery([], [], [])
        return Discovery([Device(reads, slow=False, closers=[opened.pop_all().close])], missing, [])


def _open_registers(
    sysfs: str, dev: str, proc: str, open_cpu: Callable[[int], Callable[[int], int]]
) -> tuple[dict[Domain, Read], list[Missing]]:
    machine = describe_machine(proc, sysfs)
    vendor = machine.cpu_vendor or ""
    if vendor not in _REGISTERS:
        return {}, []
    model = machine.cpu_model if (vendor, machine.cpu_family) == ("intel", 6) else None
    names = [os.path.basename(path) for path in entries(dev, "cpu")]
    cpus = [int(name) for name in names if name.isdecimal()]
    packages = cpu_of_each_package(sysfs, cpus, dies_count=vendor == "intel") or {"-0": 0}
    reads: dict[Domain, Read] = {}
    missing = []
    for ending, cpu in packages.items():
        register = open_cpu(cpu)
        for part, number in _REGISTERS[vendor].items():
            with suppress(OSError, ValueError):  # a register that this CPU lacks
                exponent = register(_UNIT_REGISTERS[vendor]) >> 8 & 0x1F
                domain = rapl_domain(part, ending, "msr", _unit_j(part, exponent, model), bits=32)
                if not register(number):  # unimplemented, or hidden by a hypervisor
                    continue
                if (part, model) == ("dram", _DISPUTED_DRAM_UNIT):
                    reason = "the unit of this CPU's memory register is not known for certain"
                    missing.append(Missing(domain.name, "memory", reason, _REMEDY, True))
                else:
                    reads.setdefault(domain, partial(register, number))
    return reads, missing


def _unit_j(part: str, exponent: int, model: int | None) -> float:
    if model in _MICROJOULE_ATOMS:
        return 2.0**exponent * 1e-6
    if part == "dram" and model in _FIXED_DRAM_UNIT:
        return 2.0**-16
    if part == "psys" and model in _WHOLE_JOULE_PSYS:
        return 1.0
    return 2.0**-exponent
