"""What the perf and MSR views of RAPL share. They name their domains as powercap does."""

from collections.abc import Iterable

from wattline.core.domain import Domain
from wattline.sensors.combine import reshaped
from wattline.sensors.rapl import component_of
from wattline.sensors.sensor import Discovery
from wattline.sensors.sysfs import whole_number


def cpu_of_each_package(sysfs: str, cpus: Iterable[int], *, dies_count: bool) -> dict[str, int]:
    """By a name's ending, such as `-0` or `-0-die-1`. Other CPUs would repeat the same counters.

    A CPU whose place the tree does not show is left out.
    """
    first: dict[tuple[int, int], int] = {}
    for cpu in cpus:
        topology = f"{sysfs}/devices/system/cpu/cpu{cpu}/topology"
        package = whole_number(topology, "physical_package_id")
        die = whole_number(topology, "die_id") if dies_count else 0
        if package is not None:
            first.setdefault((package, die or 0), cpu)
    has_dies = len(first) > len({package for package, _ in first})
    return {
        f"-{package}-die-{die}" if has_dies else f"-{package}": cpu
        for (package, die), cpu in sorted(first.items())
    }


def rapl_domain(part: str, ending: str, source: str, scale: float, bits: int) -> Domain:
    name = part if part == "psys" else part + ending
    inside = f"package{ending}" if part in ("core", "uncore") else None
    return Domain(name, component_of(part), source, scale=scale, wrap=2.0**bits, inside=inside)


def filled(found: Discovery, other: Discovery) -> Discovery:
    """`found`, with what it lacks taken from another view of the same registers."""
    have = {domain.name for sensor in found.sensors for domain in sensor.domains}
    lacking = {missing.name for missing in found.missing}
    # Beside working counters, only an exact name shows that one is not a repeat.
    added = reshaped(other.sensors, lambda one: one if not have or one.name in lacking else None)
    gained = {domain.name for sensor in added for domain in sensor.domains}
    if gained and not have:
        parts = {name.partition("-")[0] for name in gained} | {"rapl"}
        missing = [one for one in found.missing if one.name.partition("-")[0] not in parts]
        return Discovery(added, missing + other.missing, [])
    missing = [one for one in found.missing if one.name not in gained]
    if not have:
        # A group for powercap grants far less than the other two need, so its remedy stands alone.
        has_remedy = any(one.present and one.remedy for one in missing)
        missing += [
            one._replace(remedy=None, present=False) if has_remedy else one for one in other.missing
        ]
    return Discovery(found.sensors + added, missing, [])
