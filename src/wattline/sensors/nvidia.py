"""NVIDIA GPUs, through NVML."""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.domain import Domain
from wattline.core.schema import WHOLE_GPU
from wattline.sensors.sensor import Discovery, Missing

_LIBRARY = "libnvidia-ml.so.1"
_COUNTER_PERIOD_S = 0.1
_REMEDIES = {
    4: "Give this user access to /dev/nvidia*; in a container, start it with --gpus.",
    9: "Load the NVIDIA kernel driver; `nvidia-smi` must work.",
    15: "The GPU has fallen off the bus; see `dmesg`.",
    18: "The NVIDIA library and kernel driver differ in version; reboot after a driver update.",
}


class GpuHandle(NamedTuple):
    index_in_nvml: int
    handle: Any
    uuid: str


def gpu_views(index: int, limit_w: float = math.nan) -> tuple[Domain, Domain]:
    counter = Domain(
        f"gpu-{index}",
        "gpu",
        "nvml",
        scale=1e-3,
        resolution_s=_COUNTER_PERIOD_S,
        limit_w=None if math.isnan(limit_w) else limit_w,
    )
    return counter, counter._replace(kind="power")


class Gpu:
    """The energy counter where there is one, and power beside it as a check and a stand-in."""

    slow = True

    def __init__(self, nvml: Any, device: GpuHandle) -> None:
        self._nvml = nvml
        self._handle = device.handle
        self._newest_sample_us = 0
        self._tells_processes = True
        limit_mw = self._ask("nvmlDeviceGetEnforcedPowerLimit")
        counter, power = gpu_views(device.index_in_nvml, limit_mw / 1e3)
        views: dict[Domain, Callable[[], float]] = {
            counter: lambda: self._ask("nvmlDeviceGetTotalEnergyConsumption"),
            power: self._power_mw,
        }
        self._has_instant_power = not math.isnan(self._instant_power_mw())
        # Only a call tells whether a reading exists: even recent GPUs can refuse.
        self._views = {domain: read for domain, read in views.items() if not math.isnan(read())}
        self.domains: Sequence[Domain] = list(self._views)
        nvml.nvmlInit()  # counted by NVML, so the library stays up until every GPU is closed

    def read(self) -> list[float]:
        return [read() for read in self._views.values()]

    def use_by_process(self) -> list[tuple[int, float]]:
        use = []
        with suppress(Exception):
            rates = self._nvml.nvmlDeviceGetUtilizationRates(self._handle)
            use.append((WHOLE_GPU, rates.gpu / 100))
        if self._tells_processes:
            try:
                samples = self._nvml.nvmlDeviceGetProcessUtilization(
                    self._handle, self._newest_sample_us
                )
            except Exception as error:
                # "Not found" only means that there are no new samples.
                self._tells_processes = getattr(error, "value", None) in (0, 6, 7, 27)
            else:
                samples = [one for one in samples if one.timeStamp > self._newest_sample_us]
                for sample in samples:
                    self._newest_sample_us = max(self._newest_sample_us, sample.timeStamp)
                    use.append((sample.pid, sample.smUtil / 100))
        return use

    def close(self) -> None:
        with suppress(Exception):
            self._nvml.nvmlShutdown()

    def _ask(self, function: str) -> float:
        try:
            return float(getattr(self._nvml, function)(self._handle))
        except Exception:  # NVML errors, and functions that an older driver lacks
            return math.nan

    def _power_mw(self) -> float:
        # The plain call gives a one-second average on Ampere and newer.
        if self._has_instant_power:
            return self._instant_power_mw()
        return self._ask("nvmlDeviceGetPowerUsage")

    def _instant_power_mw(self) -> float:
        with suppress(Exception):
            fields = [self._nvml.NVML_FI_DEV_POWER_INSTANT]
            (field,) = self._nvml.nvmlDeviceGetFieldValues(self._handle, fields)
            if field.nvmlReturn == 0 and field.value.uiVal:
                return float(field.value.uiVal)
        return math.nan


def load_nvml() -> Any:
    """The `pynvml` module, or None: importing it is slow, and useless without the driver."""
    if "pynvml" not in sys.modules:
        try:
            ctypes.CDLL(_LIBRARY)
        except OSError:
            return None
    import pynvml

    return pynvml


def find_gpus(nvml: Any, visible: str | None) -> Discovery:
    """The GPUs that a job with this CUDA_VISIBLE_DEVICES can use. NVML itself ignores it."""
    found = Discovery([], [], [])
    if nvml is None:
        reason = f"the NVIDIA driver's library ({_LIBRARY}) is not installed"
        remedy = "If there is an NVIDIA GPU, install its driver; start a container with --gpus."
        found.missing.append(Missing("gpu", "gpu", reason, remedy))
        return found
    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        found.missing.append(_refused("gpu", "NVML does not start", error, present=False))
        return found
    try:
        _add_gpus(nvml, visible, found)
    except nvml.NVMLError as error:
        found.missing.append(_refused("gpu", "NVML cannot list the GPUs", error))
    finally:
        with suppress(nvml.NVMLError):
            nvml.nvmlShutdown()
    return found


def _refused(name: str, what: str, error: Any, present: bool = True) -> Missing:
    return Missing(name, "gpu", f"{what}: {error}", _REMEDIES.get(error.value), present)


def _add_gpus(nvml: Any, visible: str | None, found: Discovery) -> None:
    devices = []
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
        except nvml.NVMLError as error:
            # The count includes GPUs that this job may not use; CUDA does not number those.
            what = f"NVML refuses GPU {index}"
            found.missing.append(_refused(f"gpu-{index}", what, error, present=error.value != 4))
        else:
            devices.append(GpuHandle(index, handle, _uuid(nvml, handle)))
    if visible is not None:
        devices = _visible(nvml, sorted(devices, key=lambda one: _bus(nvml, one)), visible, found)
    for device in devices:
        gpu = Gpu(nvml, device)
        if gpu.domains:
            found.sensors.append(gpu)
        else:
            gpu.close()
            reason = "NVML gives neither energy nor power for it"
            found.missing.append(Missing(f"gpu-{device.index_in_nvml}", "gpu", reason, None, True))
    if not devices and not found.missing:
        reason = "NVML lists no GPU" if visible is None else "CUDA_VISIBLE_DEVICES leaves no GPU"
        found.missing.append(Missing("gpu", "gpu", reason))


def _uuid(nvml: Any, handle: Any) -> str:
    with suppress(nvml.NVMLError):
        return str(nvml.nvmlDeviceGetUUID(handle))
    return ""


def _bus(nvml: Any, device: GpuHandle) -> tuple[int, ...]:
    """CUDA numbers like GPUs by their place on the bus, which NVML's order need not follow."""
    with suppress(nvml.NVMLError):
        pci = nvml.nvmlDeviceGetPciInfo(device.handle)
        return (pci.domain, pci.bus, pci.device, device.index_in_nvml)
    return (0, 0, 0, device.index_in_nvml)


def _visible(
    nvml: Any, devices: list[GpuHandle], visible: str, found: Discovery
) -> list[GpuHandle]:
    chosen: list[GpuHandle] = []
    for entry in (part.strip() for part in visible.split(",")):
        matches = []
        if entry.isascii() and entry.isdigit():
            matches = devices[int(entry) : int(entry) + 1]
            _note_unlike_gpus(nvml, devices, found)
        elif entry.startswith("GPU-"):
            matches = [device for device in devices if device.uuid.startswith(entry)]
        elif entry.startswith("MIG-"):
            matches = _mig_parent(nvml, devices, entry, found)
        if len(matches) != 1:
            break  # as in CUDA, the list ends at its first invalid entry
        if matches[0] not in chosen:
            chosen.append(matches[0])
    return chosen


def _note_unlike_gpus(nvml: Any, devices: list[GpuHandle], found: Discovery) -> None:
    with suppress(nvml.NVMLError):
        if len({nvml.nvmlDeviceGetName(device.handle) for device in devices}) > 1:
            message = (
                "The GPUs differ, and CUDA_VISIBLE_DEVICES was read in bus order, which CUDA "
                "follows only with CUDA_DEVICE_ORDER=PCI_BUS_ID. Set that, or name GPUs by UUID."
            )
            found.caveats.append(Caveat("gpu_order", message))


def _mig_parent(
    nvml: Any, devices: list[GpuHandle], entry: str, found: Discovery
) -> list[GpuHandle]:
    if entry.startswith("MIG-GPU-"):  # the older spelling: MIG-GPU-uuid/instance/instance
        uuid = entry.removeprefix("MIG-").partition("/")[0]
    else:
        try:
            mig = nvml.nvmlDeviceGetHandleByUUID(entry)
            uuid = _uuid(nvml, nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(mig))
        except nvml.NVMLError as error:
            found.missing.append(_refused("gpu", f"NVML cannot find the GPU of {entry}", error))
            return []
    message = "The job has a MIG slice, but energy is that of the whole GPU, which others share."
    found.caveats.append(Caveat("gpu_shared", message))
    return [device for device in devices if uuid and device.uuid.startswith(uuid)]
