"""What must hold of a recording and of its results, since the file may come from anyone.

Each check raises ValueError, which `Recording.checked` reports as damage.
"""

import math
from typing import Any

import numpy as np

from wattline.core.domain import ORIGINS_STRONGEST_FIRST
from wattline.core.limits import check_figures
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording
from wattline.core.results import NodeProfile
from wattline.core.schema import SPANS

_LONGEST_YEARS, _YEAR_S = 10, 365.25 * 86400
_MOST_DOMAINS = 10_000
_LARGEST, _ROUNDING = 1e200, 1e-6
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("command", "kernel", "wattline"), str),
    **dict.fromkeys(("exit_status", "switches_until_ns"), int),
    **dict.fromkeys(("machine", "curve", "calibration", "assembled", "power_model"), dict),
}


def check_facts(node: NodeRecording) -> None:
    for name, kind in _TYPES.items():
        _check_type(node.facts.get(name), name, kind | None)
    for log in node.lists["imports"]:
        for name, kind in (("file", str), ("format", str), ("readings", int), ("domains", list)):
            _check_type(log[name], name, kind)
        if aligned := log["alignment"]:
            needed = ["offset_s", *["correlation"] * (aligned["confidence"] is not None)]
            for name in (*needed, "drift_ppm", "confidence"):
                _check_type(aligned[name], name, int | float | (float if name in needed else None))
            _check_type(aligned["method"], "method", str)
    check_figures([node.facts.get("calibration"), node.lists["imports"]])
    if not abs(node.facts.get("start_unix_s") or 0) < 1e11:
        raise ValueError("its start is no date")


def _check_type(value: object, name: str, kind: Any) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"its {name} is of the wrong type")


def check_run(node: NodeRecording) -> None:
    if len(node.lists["domains"]) > _MOST_DOMAINS:
        raise ValueError(f"a node has over {_MOST_DOMAINS:,} domains")
    if not node.facts.get("log_alone"):
        machine = node.machine
        if not node.duration_s < _LONGEST_YEARS * _YEAR_S:
            raise ValueError(f"it lasts over {_LONGEST_YEARS} years")
        if not all(0 <= (count or 0) < 2**24 for count in (machine.cpus, machine.usable_cpus)):
            raise ValueError("its number of CPUs is impossible")
        if not np.all(np.isfinite(np.diff(node.curve.watts))):
            raise ValueError("its model of power is not finite")
    for domain in node.domains:
        is_named = isinstance(domain.name, str) and isinstance(domain.inside, str | None)
        if not is_named or domain.origin not in ORIGINS_STRONGEST_FIRST:
            raise ValueError("a domain has no valid name or origin")
        if not (0 < domain.scale < math.inf and 0 <= domain.resolution_s < math.inf):
            raise ValueError("a domain has no valid scale or resolution")
    region = node.table(SPANS)["region"]
    if node.lists["regions"] and np.any((region < 0) | (region >= len(node.lists["regions"]))):
        raise ValueError("a span is of no region")


def check_node(node: NodeProfile, *, is_imported: bool = False) -> None:
    """Only rounding may take a figure below zero, or the noise in a part of an imported log."""
    splits = [figure for one in node.domains for figure in (*one.split, one.idle_w) if figure]
    regions = node.regions
    joules = (splits, node.costs.joules, node.thread_idle_j, regions.idle_j, regions.active_j)
    seconds = (node.costs.cpu_s, regions.duration_s, regions.cpu_s, regions.calls)
    for amounts in (joules, seconds, node.counters.values()):
        least = np.min([np.min(one, initial=0) for one in amounts], initial=0)
        most = np.max([np.max(one, initial=0) for one in amounts], initial=0)
        floor = -_LARGEST if is_imported and amounts is joules else -_ROUNDING * (most + 1)
        if not floor <= least <= most < _LARGEST:
            raise ValueError("an energy, time or count comes out negative or not finite")


def checked_profile(profile: Profile) -> Profile:
    check_figures([profile.summary(), [node.placing._asdict() for node in profile.nodes]])
    return profile
