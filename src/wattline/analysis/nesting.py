"""Which domains hold which, where their sensors do not say."""

from typing import NamedTuple

from wattline.core.domain import Domain

_ENOUGH_OF_INNER, _ENOUGH_ALONE = 0.9, 0.5  # of the run, for a system meter to be counted
_SAME_COVERAGE = 0.98


class Outer(NamedTuple):
    """A domain that was seen, and that no other is known to include."""

    domain: Domain
    joules: float
    seen_s: float


class Nesting(NamedTuple):
    inside: dict[str, str]  # by name, the system or platform domain that includes it
    aside: set[str]  # system and platform domains that are not counted


def covers_cpu(domain: Domain) -> bool:
    return domain.component in ("cpu", "platform", "system") and not domain.inside


def choose_system(outer: list[Outer], run_s: float = 0.0) -> tuple[str | None, dict[str, str]]:
    """The system meter that sets the total, or else why each of them cannot."""
    systems = [one for one in outer if one.domain.component == "system"]
    others = [one for one in outer if one.domain.component != "system"]
    nesting = _nest_in_psys(others)
    inner = [one for one in others if one.domain.name not in {*nesting.inside, *nesting.aside}]
    cpu_seen_s = max((one.seen_s for one in inner if covers_cpu(one.domain)), default=0.0)
    least_s = max(_ENOUGH_OF_INNER * cpu_seen_s, 0.0 if cpu_seen_s else _ENOUGH_ALONE * run_s)
    objections = {}
    for one in systems:
        inner_j = sum(part.joules * min(one.seen_s / part.seen_s, 1.0) for part in inner)
        if one.seen_s < least_s:
            share = one.seen_s / max(run_s, cpu_seen_s)
            objections[one.domain.name] = f"it saw only {share:.0%} of the run"
        elif one.joules < inner_j:
            objections[one.domain.name] = "it reads less than the sensors that it should include"
    fit = [one for one in systems if one.domain.name not in objections]
    if not fit:
        return None, objections
    most_s = max(one.seen_s for one in fit)
    widest = (one.domain for one in fit if one.seen_s >= _SAME_COVERAGE * most_s)
    return min(widest, key=lambda domain: domain.resolution_s).name, {}


def nest_in_platform(outer: list[Outer]) -> Nesting:
    """Puts domains into the platform domain that holds them, and all into the system meter."""
    system, _ = choose_system(outer)
    others = [one for one in outer if one.domain.component != "system"]
    inside, aside = _nest_in_psys(others)
    if system:
        loose = {one.domain.name for one in others} - {*inside, *aside}
        inside |= dict.fromkeys(loose, system)
    systems = {one.domain.name for one in outer if one.domain.component == "system"}
    return Nesting(inside, aside | (systems - {system}))


def _nest_in_psys(outer: list[Outer]) -> Nesting:
    """What psys covers varies by machine, so it sets the total only where it can be trusted to
    hold everything else. It is never added to the rest."""
    platforms = [one for one in outer if one.domain.component == "platform"]
    others = [one for one in outer if one.domain.component != "platform"]
    if not platforms:
        return Nesting({}, set())
    platform = platforms[0]
    if not any(one.domain.component == "cpu" for one in others):
        inner = [one for one in others if one.domain.component != "gpu"]
    elif (
        len(platforms) == 1
        and all(one.domain.component != "gpu" for one in others)
        and platform.joules >= sum(one.joules for one in others)
        and platform.seen_s >= 0.99 * max(one.seen_s for one in others)
    ):
        inner = others
    else:
        return Nesting({}, {one.domain.name for one in platforms})
    inside = {one.domain.name: platform.domain.name for one in inner}
    return Nesting(inside, {one.domain.name for one in platforms[1:]})
