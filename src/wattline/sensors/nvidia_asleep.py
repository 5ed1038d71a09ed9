"""NVIDIA GPUs that are powered down, as in most laptops. Asking NVML would wake them."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from wattline.core.domain import Domain
from wattline.sensors.nvidia import Gpu, GpuHandle, find_gpus, gpu_views
from wattline.sensors.sensor import Discovery, Missing
from wattline.sensors.sysfs import entries, is_asleep


class SleepingGpu:
    """Gives no readings until something else has woken it."""

    slow = True

    def __init__(self, nvml: Any, index: int, device: str) -> None:
        self.domains: Sequence[Domain] = gpu_views(index)
        self._nvml = nvml
        self._index = index
        self._device = device
        self._gpu: Gpu | None = None

    def read(self) -> list[float]:
        by_kind = {}
        if gpu := self._awake():
            by_kind = {one.kind: value for one, value in zip(gpu.domains, gpu.read(), strict=True)}
        return [by_kind.get(domain.kind, math.nan) for domain in self.domains]

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        gpu = self._awake()
        return gpu.use_by_process() if gpu else ()

    def close(self) -> None:
        if self._gpu:
            self._gpu.close()

    def _awake(self) -> Gpu | None:
        if is_asleep(self._device):
            return None
        if self._gpu is None:
            with suppress(self._nvml.NVMLError):
                self._nvml.nvmlInit()
                try:
                    bus_id = os.path.basename(self._device)
                    handle = self._nvml.nvmlDeviceGetHandleByPciBusId(bus_id)
                    self._gpu = Gpu(self._nvml, GpuHandle(self._index, handle, ""))
                finally:
                    self._nvml.nvmlShutdown()
        return self._gpu


def find_without_waking(nvml: Any, visible: str | None, sysfs: str) -> Discovery:
    """A job that names GPUs in CUDA_VISIBLE_DEVICES has asked for them, asleep or not."""
    bound = entries(sysfs, "bus/pci/drivers/nvidia")
    devices = [path for path in bound if ":" in os.path.basename(path)]
    if not any(map(is_asleep, devices)):
        return find_gpus(nvml, visible)
    if visible is None:
        return Discovery([SleepingGpu(nvml, *numbered) for numbered in enumerate(devices)], [], [])
    if visible.strip().startswith(("GPU-", "MIG-", *"0123456789")):
        return find_gpus(nvml, visible)
    return Discovery([], [Missing("gpu", "gpu", "CUDA_VISIBLE_DEVICES leaves no GPU")], [])
