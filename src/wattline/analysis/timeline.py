"""Puts the nodes of a job on one timeline, which begins when the first of them did."""

from collections.abc import Sequence

from wattline.core.recording import NodeRecording
from wattline.core.results import Placing

_LAUNCH_S = 2.0  # the ranks of a brief job may miss each other by this much


def placings(nodes: Sequence[NodeRecording]) -> list[Placing]:
    """A wall clock is believed unless it says that its node never ran with the others."""
    found = [_by_own_clock(node) for node in nodes]
    dated = [
        (one.start_unix_s, node.duration_s, one.method)
        for one, node in zip(found, nodes, strict=True)
        if one.start_unix_s is not None
    ]
    if not dated:
        return found
    trusted = sorted([one for one in dated if one[2] == "reference"] or dated)
    usual, usual_s, _ = trusted[(len(trusted) - 1) // 2]
    for index, (one, node) in enumerate(zip(found, nodes, strict=True)):
        if one.start_unix_s is None or (
            one.method == "wall_clock"
            and not (node.facts.get("clock") or {}).get("in_turns")
            and not -node.duration_s - _LAUNCH_S < one.start_unix_s - usual < usual_s + _LAUNCH_S
        ):
            found[index] = Placing(start_unix_s=usual, method="start")
    starts = [one.start_unix_s or 0.0 for one in found]
    first = min(starts)
    return [one._replace(offset_s=start - first) for one, start in zip(found, starts, strict=True)]


def _by_own_clock(node: NodeRecording) -> Placing:
    if (start := node.facts.get("start_unix_s")) is None:
        return Placing()
    clock = node.facts.get("clock") or {}
    uncertainty_s = clock.get("uncertainty_s")
    return Placing(
        start_unix_s=float(start + clock.get("offset_s", 0.0)),
        method=str(clock.get("method", "wall_clock")),
        uncertainty_s=None if uncertainty_s is None else float(uncertainty_s),
    )
