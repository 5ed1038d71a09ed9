"""What a machine tells of itself."""

from typing import NamedTuple


class Machine(NamedTuple):
    """Plain facts, stored in each recording. None means unknown; nothing identifies the owner."""

    cpu_name: str | None = None
    arch: str | None = None  # "x86_64" or "aarch64"
    cpus: int | None = None  # online logical CPUs that the kernel shows
    cores: int | None = None  # over all sockets
    sockets: int | None = None
    memory_bytes: int | None = None
    virtual: bool | None = None  # a guest of a hypervisor; a container alone is not one
    usable_cpus: float | None = None  # the least of affinity, cpuset and cgroup CPU quota
    cpu_vendor: str | None = None  # "intel", "amd", "apple", "arm", or cpuid's own string
    cpu_family: int | None = None  # cpuid family; on aarch64, the implementer
    cpu_model: int | None = None  # cpuid model; on aarch64, the part
    base_hz: float | None = None  # the nominal clock, without turbo
    chassis: str | None = None  # "server", "desktop", "laptop" or "board"
    wsl: bool | None = None  # Windows Subsystem for Linux
