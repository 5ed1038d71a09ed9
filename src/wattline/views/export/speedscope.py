"""speedscope's own format: flame graphs whose widths are joules."""

from collections.abc import Hashable, Iterator
from typing import Any, BinaryIO

import numpy as np

from wattline import __version__
from wattline.core.arrays import Ints
from wattline.core.frame import Frame
from wattline.core.profile import Profile
from wattline.views.export.encoding import Batches, write_json
from wattline.views.export.labels import on_node, title
from wattline.views.export.stacks import Stacks
from wattline.views.text import printable

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
# speedscope prints three decimals, so a very short run needs a smaller unit.
_UNITS = (("J", 1.0), ("mJ", 1e3), ("µJ", 1e6), ("nJ", 1e9))
_LEAST_READABLE = 0.1


def write(profile: Profile, file: BinaryIO, by: str | None) -> None:
    stacks = Stacks(profile, lines=False, tasks_as_frames=True)
    document = {
        "$schema": _SCHEMA,
        "exporter": f"wattline {__version__}",
        "name": title(profile),
        "shared": {"frames": [_frame(frame) for frame in stacks.tree.frames]},
        "profiles": _graphs(profile, stacks, by),
    }
    write_json(document, file)


def _frame(frame: Frame) -> dict[str, Any]:
    place = printable(frame.file or frame.module or "")
    fields = {"file": place, "line": frame.line}
    return {"name": printable(frame.name)} | {key: one for key, one in fields.items() if one}


def _graphs(profile: Profile, stacks: Stacks, by: str | None) -> Iterator[dict[str, Any]]:
    """Most energy first. There is always one, since speedscope refuses a file with none."""
    names, group_of_thread = _groups(profile, by)
    totals = stacks.totals(group_of_thread)
    group_j = np.bincount(totals.group, totals.joules, len(names))
    whole_j = group_j.sum()
    unit, scale = next((one for one in _UNITS if whole_j * one[1] >= _LEAST_READABLE), _UNITS[0])
    what = "unknown" if profile.active_j is None else f"in {unit}, {profile.origin}"
    frame_numbers = np.arange(len(stacks.tree.frames))
    for group in np.argsort(-group_j, kind="stable")[: max(np.count_nonzero(group_j), 1)]:
        mine = np.arange(*np.searchsorted(totals.group, [group, group + 1]))
        mine = mine[totals.joules[mine] > 0]
        yield {
            "type": "sampled",
            "name": f"active energy {what}: {names[group]}",
            "unit": "none",
            "startValue": 0,
            "endValue": float(group_j[group] * scale),
            "samples": Batches(stacks.paths(totals.stack[mine], frame_numbers)),
            "weights": totals.joules[mine] * scale,
        }


def _groups(profile: Profile, by: str | None) -> tuple[list[str], list[Ints]]:
    """The graphs' names, and for each node the graph of each thread."""
    known: dict[Hashable, tuple[int, str]] = {}
    groups = []
    for index, node in enumerate(profile.nodes):
        numbers = []
        for number, thread in enumerate(node.threads):
            process = node.processes[thread.process]
            key: Hashable
            if by == "thread":
                key, name = (index, number), on_node(_task(thread.name, thread.tid), node, profile)
            elif by == "process":
                key = index, thread.process
                name = on_node(_task(process.name, process.pid), node, profile)
            elif by == "rank":
                key, name = (
                    process.rank,
                    "no rank" if process.rank is None else f"rank {process.rank}",
                )
            else:
                key, name = (index, node.name) if by else (None, profile.command or "whole program")
            numbers.append(known.setdefault(key, (len(known), printable(name)))[0])
        groups.append(np.array(numbers, np.int64))
    return [name for _, name in known.values()] or ["whole program"], groups


def _task(name: str, identity: int | None) -> str:
    return name if identity is None else f"{name} [{identity}]"
