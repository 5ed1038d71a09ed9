"""Finds every sensor that can be used."""

import os
from collections.abc import Mapping, Sequence

from wattline.sensors.nvidia import find_gpus, load_nvml
from wattline.sensors.rapl import find_rapl
from wattline.sensors.sensor import Discovery, sysfs_root


def discover(
    job_environment: Mapping[str, str] | None = None, meters: Sequence[str] = ()
) -> Discovery:
    """`meters` are specs of sources that the user names; by default, those in WATTLINE_METER."""
    environment = os.environ if job_environment is None else job_environment
    visible_gpus = environment.get("CUDA_VISIBLE_DEVICES")
    found = Discovery([], [], [])
    try:
        for spec in dict.fromkeys(meters or meters_in_environment()):
            from wattline.sensors.meters import open_meter  # most runs name none

            found.sensors.append(open_meter(spec))
    except BaseException:
        found.close()
        raise
    for part in (find_rapl(sysfs_root()), find_gpus(load_nvml(), visible_gpus)):
        found.sensors.extend(part.sensors)
        found.missing.extend(part.missing)
        found.caveats.extend(part.caveats)
    return found


def meters_in_environment() -> list[str]:
    """One spec a line, since a spec may hold a command with any other character in it."""
    lines = os.environ.get("WATTLINE_METER", "").splitlines()
    return [line.strip() for line in lines if line.strip()]
