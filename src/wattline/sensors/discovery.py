"""Finds every sensor that can be used."""

import os
from collections.abc import Mapping

from wattline.sensors.nvidia import find_gpus, load_nvml
from wattline.sensors.rapl import find_rapl
from wattline.sensors.sensor import Discovery, sysfs_root


def discover(job_environment: Mapping[str, str] | None = None) -> Discovery:
    environment = os.environ if job_environment is None else job_environment
    visible_gpus = environment.get("CUDA_VISIBLE_DEVICES")
    found = Discovery([], [], [])
    for part in (find_rapl(sysfs_root()), find_gpus(load_nvml(), visible_gpus)):
        found.sensors.extend(part.sensors)
        found.missing.extend(part.missing)
        found.caveats.extend(part.caveats)
    return found
