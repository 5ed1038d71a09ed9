"""Keeps one view of each piece of hardware, where several sources see it."""

from collections.abc import Sequence
from functools import partial

from wattline.core.domain import Domain
from wattline.sensors.combine import reshaped
from wattline.sensors.sensor import Discovery, Missing, Sensor

# Best first. The CPU's own counters beat an APU's averaged power, and Cray's parts come last.
_SYSTEM_SOURCES = ("cray", "ina", "acpi", "battery", "ipmi")
_PART_SOURCES = {
    "cpu": (("powercap", "perf", "msr"), ("amd_energy",), ("grace",), ("amdgpu",), ("ina",)),
    "memory": (("powercap", "perf", "msr"), ("grace",), ("ina",)),
    "gpu": (("nvml", "amdgpu", "i915", "xe"), ("ina",)),
}


def without_overlaps(found: Discovery, named: Sequence[Sensor]) -> Discovery:
    """`named` are the user's own meters, which outrank whatever was found."""
    theirs = [domain for sensor in named for domain in sensor.domains]
    ours = [domain for sensor in found.sensors for domain in sensor.domains]
    missing = list(found.missing)
    unwanted = _second_views(ours) | {domain.name for domain in theirs}
    systems = [one for one in theirs if one.component == "system"] + sorted(
        (one for one in ours if one.component == "system"),
        key=lambda one: _SYSTEM_SOURCES.index(one.source),
    )
    for domain in systems:
        if domain in ours and domain.name not in {systems[0].name, *unwanted}:
            unwanted.add(domain.name)
            reason = f"it is not used, since {systems[0].name} measures the whole machine too"
            missing.append(Missing(domain.name, "system", reason))
    holders = {
        one.component: one.name for one in reversed(theirs) if one.component in _PART_SOURCES
    }
    if module := next((one for one in ours if _is_grace_module(one)), None):
        holders["gpu"] = module.name
    sensors = [*named, *reshaped(found.sensors, partial(_place, unwanted, holders))]
    kept = [domain for sensor in sensors for domain in sensor.domains]
    missing = [
        one._replace(present=one.present and not _is_made_up_for(one, kept))
        for one in missing
        if all(one.name != domain.name for domain in kept)
    ]
    return Discovery(sensors, missing, found.caveats)


def _is_grace_module(domain: Domain) -> bool:
    return domain.source == "grace" and domain.component == "platform"


def _second_views(domains: list[Domain]) -> set[str]:
    """By name: views of a CPU, memory or GPU for which there is a better source."""
    unwanted = set()
    for component, ranks in _PART_SOURCES.items():
        views = [one for one in domains if one.component == component]
        # Grace's sensor includes its memory.
        sources = {one.source for one in domains if one in views or one.source == "grace"}
        if best := next((rank for rank in ranks if not sources.isdisjoint(rank)), None):
            better = {one.name for one in views if one.source in best}
            unwanted |= {one.name for one in views} - better
    return unwanted


def _place(unwanted: set[str], holders: dict[str, str], domain: Domain) -> Domain | None:
    if domain.name in unwanted or domain.inside in unwanted:
        return None
    return domain._replace(inside=domain.inside or holders.get(domain.component))


def _is_made_up_for(missing: Missing, domains: list[Domain]) -> bool:
    """Whether the total is whole without it."""
    rapl = _PART_SOURCES["cpu"][0]
    return any(
        domain.component == "system"
        or (missing.component == domain.component == "cpu" and domain.source not in rapl)
        for domain in domains
    )
