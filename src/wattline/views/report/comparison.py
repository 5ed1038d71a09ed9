"""What two runs have in common, and whether their joules may be compared."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from wattline.core.arrays import Ints, numbered
from wattline.core.profile import Profile
from wattline.core.units import quantity
from wattline.experiment.figures import is_whole
from wattline.views.report.code import Code
from wattline.views.trees import merge

_SAME_IDLE = 0.02


def comparison(profiles: Sequence[Profile], codes: Sequence[Code]) -> dict[str, Any]:
    # Two versions of a program seldom share paths, so calls match by their chain of names.
    tree, places = merge([code.boxes for code in codes], lambda frame: frame.name)
    obstacles = _obstacles(*profiles)
    return {
        "obstacles": obstacles,
        "notes": [] if obstacles else _notes(profiles),
        "names": [frame.name for frame in tree.frames],
        "boxes": {"parent": tree.parent, "label": tree.frame},
        "box_of": places,
        "row_of": _function_rows(codes),
    }


def _obstacles(a: Profile, b: Profile) -> list[str]:
    if a.energy_j is None or b.energy_j is None:
        return [f"The energy of {'A' if a.energy_j is None else 'B'} is unknown."]
    found = [
        f"The energy of {letter} covers only part of its run."
        for letter, profile in zip("AB", (a, b), strict=True)
        if not is_whole(profile)
    ]
    if a.origin != b.origin:
        found.append(f"Their origins differ: A is {a.origin} and B is {b.origin}.")
    if set(a.covers) != set(b.covers):
        covers = f"A covers {', '.join(a.covers)} and B covers {', '.join(b.covers)}"
        found.append(f"Their coverage differs: {covers}.")
    if (a.active_j is None) != (b.active_j is None):
        whole = "A" if a.active_j is None else "B"
        found.append(f"Their coverage differs: {whole} is all that a meter saw, not one program.")
    return found


def _notes(profiles: Sequence[Profile]) -> list[str]:
    notes = ["One run of each cannot tell a small difference from noise: `wattline compare` can."]
    idle_w = [
        sum(one.idle_w or 0.0 for node in profile.nodes for one in node.domains if one.counted)
        for profile in profiles
    ]
    if not math.isclose(*idle_w, rel_tol=_SAME_IDLE):
        a, b = (quantity(watts, "W") for watts in idle_w)
        notes.append(
            f"Idle power was taken as {a} in A and {b} in B, which moves energy between idle and "
            f"the program's functions."
        )
    return notes


def _function_rows(codes: Sequence[Code]) -> list[Ints]:
    """For each run's functions, a row number that the other run's counterpart shares."""
    counts = [Counter(frame.name for frame in code.boxes.frames) for code in codes]
    shared = {name for count in counts for name in count if count[name] > 1}
    _, rows = numbered(
        (one.name, os.path.basename(one.file or one.module or "") if one.name in shared else "")
        for code in codes
        for one in code.boxes.frames
    )
    return np.split(rows, [len(codes[0].boxes.frames)])
