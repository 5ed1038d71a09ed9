"""Chips in the kernel's hwmon class that measure power or energy."""

from collections.abc import Iterator, Mapping, Sequence

from wattline.sensors.sensor import Finish


def start_searches(
    chips: Mapping[str, str], old_jetson: Sequence[str], environment: Mapping[str, str]
) -> Iterator[Finish]:
    """`chips` are names by folder. Any other chip, such as a battery seen again, is left alone."""

    def named(*beginnings: str) -> list[str]:
        return [folder for folder, name in chips.items() if name.startswith(beginnings)]

    if folders := named("amd_energy", "zenergy"):
        from wattline.sensors.hwmon.amd_energy import search_sockets

        yield search_sockets(folders[0])
    if folders := named("power_meter"):
        from wattline.sensors.hwmon.acpi import search_meters

        yield search_meters(folders)
    if folders := named("amdgpu"):
        from wattline.sensors.hwmon.gpus import search_amd

        yield from search_amd(folders, environment)
    if folders := named("i915", "xe"):
        from wattline.sensors.hwmon.gpus import search_intel

        yield from search_intel({folder: chips[folder] for folder in folders})
    if (folders := named("ina")) or old_jetson:
        from wattline.sensors.hwmon.rails import search_rails

        yield search_rails({folder: chips[folder] for folder in folders}, old_jetson)
