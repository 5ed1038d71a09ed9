"""How much the whole machine uses its CPUs, memory, disks and network."""

import math
import os
import re
from contextlib import suppress

TICKS_PER_S = os.sysconf("SC_CLK_TCK")

_SECTOR_BYTES = 512
_MEMORY = re.compile(rb"MemTotal: *(\d+).*?MemAvailable: *(\d+)", re.DOTALL)


class MachineUsage:
    """Cumulative figures, and NaN for those that the kernel does not show."""

    def __init__(self, proc: str = "/proc", sysfs: str = "/sys") -> None:
        self.stolen_s = math.nan  # by a hypervisor, as of the last `cpu_s`
        self._files: dict[str, int] = {}
        for name in ("stat", "meminfo", "diskstats", "net/dev", "loadavg"):
            with suppress(OSError):
                self._files[name] = os.open(os.path.join(proc, name), os.O_RDONLY)
        # Partitions, RAID sets and bridges repeat the traffic of the devices beneath them.
        self._disks = _hardware(os.path.join(sysfs, "block"))
        self._links = _hardware(os.path.join(sysfs, "class", "net"))

    def cpu_s(self) -> tuple[float, float]:
        """Busy and idle CPU-seconds. Time that a hypervisor took counts as idle."""
        fields = self._read("stat", 256).partition(b"\n")[0].split()[1:9]
        if len(fields) < 8:
            return math.nan, math.nan
        user, nice, system, idle, iowait, irq, softirq, steal = map(int, fields)
        self.stolen_s = steal / TICKS_PER_S
        busy = user + nice + system + irq + softirq
        return busy / TICKS_PER_S, (idle + iowait + steal) / TICKS_PER_S

    def last_pid(self) -> bytes:
        """Changes whenever any process or thread starts."""
        return self._read("loadavg", 128).rpartition(b" ")[2]

    def memory_disk_network_bytes(self) -> tuple[float, ...]:
        """Memory in use; bytes read and written; bytes received and sent."""
        memory = _MEMORY.search(self._read("meminfo", 256))
        disks = [line.split() for line in self._read("diskstats").splitlines()]
        disks = [fields for fields in disks if not self._disks or fields[2] in self._disks]
        links = [
            line.replace(b":", b" ").split() for line in self._read("net/dev").splitlines()[2:]
        ]
        links = [
            fields
            for fields in links
            if (fields[0] in self._links if self._links else fields[0] != b"lo")
        ]
        return (
            (int(memory[1]) - int(memory[2])) * 1024 if memory else math.nan,
            _total(disks, 5) * _SECTOR_BYTES,
            _total(disks, 9) * _SECTOR_BYTES,
            _total(links, 1),
            _total(links, 9),
        )

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def _read(self, name: str, first_bytes: int | None = None) -> bytes:
        text = b""
        try:
            if first_bytes:
                return os.pread(self._files[name], first_bytes, 0)
            while part := os.pread(self._files[name], 16384, len(text)):
                text += part
        except (KeyError, OSError):
            pass
        return text


def _hardware(folder: str) -> set[bytes]:
    with suppress(OSError):
        names = os.listdir(folder)
        return {os.fsencode(name) for name in names if os.path.exists(f"{folder}/{name}/device")}
    return set()


def _total(lines: list[list[bytes]], column: int) -> float:
    return sum(int(fields[column]) for fields in lines) if lines else math.nan
