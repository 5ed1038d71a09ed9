"""Finds every sensor that can be used.

This runs before every measurement, so a source's module is imported only once its files are seen.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from wattline.core.errors import WattlineError
from wattline.sensors.nvidia import find_gpus, load_nvml
from wattline.sensors.rapl import find_rapl
from wattline.sensors.search import Search
from wattline.sensors.sensor import Discovery, Finish, Sensor, dev_root, merged, sysfs_root
from wattline.sensors.sysfs import entries, own_supplies, text

_POWER_CHIPS = ("ina", "power_meter", "amdgpu", "i915", "xe", "amd_energy", "zenergy")
_IPMI_DEVICES = ("ipmi0", "ipmi/0", "ipmidev/0")  # those that ipmitool tries
_NVML_PATIENCE_S = 20.0  # without persistence mode, the driver takes seconds to start
_RAPL_PATIENCE_S = 3.0


def discover(
    job_environment: Mapping[str, str] | None = None, meters: Sequence[str] = ()
) -> Discovery:
    """`meters` are specs of sources that the user names; by default, those in WATTLINE_METER."""
    environment = os.environ if job_environment is None else job_environment
    sysfs, dev = sysfs_root(), dev_root()
    named: list[Sensor] = []
    with ExitStack() as on_failure:
        finishers = list(_start_searches(sysfs, environment))
        on_failure.callback(lambda: merged(finish() for finish in finishers).close())
        for spec in dict.fromkeys(meters or meters_in_environment()):
            from wattline.sensors.meters import open_meter

            named.append(open_meter(spec))
            on_failure.callback(named[-1].close)
        _refuse_namesakes(named)
        on_failure.pop_all()
    rapl = _search("rapl", "cpu", partial(_best_rapl, sysfs, dev), _RAPL_PATIENCE_S)()
    found = merged([rapl, *(finish() for finish in finishers)])
    found = merged([found, _bmc(dev, [*named, *found.sensors])])
    if not named and found.sensors == rapl.sensors:
        return found
    from wattline.sensors.overlap import without_overlaps

    return without_overlaps(found, named)


def meters_in_environment() -> list[str]:
    """One spec a line, since a spec may hold a command with any other character in it."""
    lines = os.environ.get("WATTLINE_METER", "").splitlines()
    return [line.strip() for line in lines if line.strip()]


def _refuse_namesakes(meters: Sequence[Sensor]) -> None:
    """They would be taken for two views of the same hardware, and one of them left out."""
    names = [name for meter in meters for name in {domain.name for domain in meter.domains}]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise WattlineError(
            f"two meters are named {twice}: set name= on one, or add them up in a rig file"
        )


def _best_rapl(sysfs: str, dev: str | None) -> Discovery:
    """The same registers can be read in three ways; a later one only fills what is lacking."""
    found = find_rapl(sysfs)
    if _lacks_rapl(found) and os.path.isdir(f"{sysfs}/bus/event_source/devices/power"):
        from wattline.sensors.rapl_perf import find_perf_rapl
        from wattline.sensors.rapl_views import filled

        found = filled(found, find_perf_rapl(sysfs))
    if _lacks_rapl(found) and dev and os.path.exists(f"{dev}/cpu/0/msr"):
        from wattline.sensors.rapl_msr import find_msr_rapl
        from wattline.sensors.rapl_views import filled

        found = filled(found, find_msr_rapl(sysfs, dev))
    return found


def _lacks_rapl(found: Discovery) -> bool:
    return not found.sensors or any(missing.present for missing in found.missing)


def _start_searches(sysfs: str, environment: Mapping[str, str]) -> Iterator[Finish]:
    """Each source that may block is looked at in a thread; the result is to be fetched later."""
    visible_gpus = environment.get("CUDA_VISIBLE_DEVICES")
    if (nvml := load_nvml()) is None:
        yield partial(find_gpus, None, visible_gpus)
    else:
        from wattline.sensors.nvidia_asleep import find_without_waking

        find = partial(find_without_waking, nvml, visible_gpus, sysfs)
        yield _search("gpu", "gpu", find, _NVML_PATIENCE_S)

    # Older kernels keep an ACPI meter's files, its name included, one folder down.
    names = {
        folder: text(folder, "name") or text(folder, "device/name")
        for folder in entries(sysfs, "class/hwmon")
    }
    chips = {folder: name for folder, name in names.items() if name.startswith(_POWER_CHIPS)}
    old_jetson = entries(sysfs, "bus/i2c/drivers/ina3221x")
    if chips or old_jetson:
        from wattline.sensors.hwmon import start_searches

        yield from start_searches(chips, old_jetson, environment)

    supplies = f"{sysfs}/class/power_supply"
    if "Battery" in own_supplies(supplies).values():
        from wattline.sensors.battery import find_battery

        yield _search("battery", "system", partial(find_battery, supplies))

    if os.path.isdir(counters := f"{sysfs}/cray/pm_counters"):
        from wattline.sensors.cray import find_cray

        yield _search("cray-node", "system", partial(find_cray, counters))


def _search(name: str, component: str, find: Finish, *patience_s: float) -> Finish:
    return Search(name, component, find, *patience_s).result


def _bmc(dev: str | None, sensors: Sequence[Sensor]) -> Discovery:
    """The slowest way to measure the whole machine, so it is not even tried beside another."""
    paths = [f"{dev}/{name}" for name in _IPMI_DEVICES] if dev else []
    device = next(filter(os.path.exists, paths), None)
    if not device or any(one.component == "system" for each in sensors for one in each.domains):
        return Discovery([], [], [])
    from wattline.sensors.ipmi import find_ipmi

    return find_ipmi(device)
