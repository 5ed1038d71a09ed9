"""The call tree of a recording, with inlined functions as frames of their own."""

import numpy as np

from wattline.core.arrays import Ints
from wattline.core.calltree import CallTree
from wattline.core.frame import GPU, KERNEL, UNSAMPLED, Frame
from wattline.core.recording import NodeRecording
from wattline.core.schema import STACKS

# The tree's first stacks.
UNSAMPLED_STACK, KERNEL_STACK, GPU_STACK = range(3)
_PLACEHOLDERS = (UNSAMPLED, KERNEL, GPU)
_FREELY_INLINED, _MOST_INLINED = 2**22, 50  # in all, and beyond that on average


def call_tree(node: NodeRecording) -> tuple[CallTree, Ints]:
    """The tree, and its stack for each stack of the recording."""
    numbers = {Frame(name): index for index, name in enumerate(_PLACEHOLDERS)}
    named = dict(node.code("symbols"))  # a later name replaces an earlier one
    chains = []
    for location, (module, _) in enumerate(node.code("locations")):
        frames = [checked_frame(*fields) for fields in named.get(location, ())] or [
            Frame(f"({node.lists['modules'][module]})", module=node.lists["modules"][module])
        ]
        chains.append([numbers.setdefault(frame, len(numbers)) for frame in frames])
    chain_length = np.array([len(chain) for chain in chains], np.int64)
    chain_start = np.cumsum(chain_length) - chain_length
    chained = np.array([frame for chain in chains for frame in chain], np.int64)

    stacks = node.table(STACKS)
    length = chain_length[stacks["location"]]
    first = np.cumsum(length) - length
    count, offset = int(length.sum()), len(_PLACEHOLDERS)
    # Repeated rows take next to no room in a file, so they earn none here.
    inlined = count - len(stacks) - _FREELY_INLINED
    if inlined > 0 and inlined > _MOST_INLINED * len(np.unique(stacks.view(np.int64))):
        raise ValueError(f"its calls have over {_MOST_INLINED} inlined frames each")
    innermost = first + length - 1 + offset
    frame = chained[np.repeat(chain_start[stacks["location"]] - first, length) + np.arange(count)]
    parent = np.arange(count) + offset - 1
    parent[first] = np.where(stacks["parent"] >= 0, innermost[stacks["parent"]], -1)
    frame, parent = np.append(np.arange(offset), frame), np.append(np.full(offset, -1), parent)
    return CallTree(list(numbers), frame, parent), innermost


def checked_frame(
    name: str, file: str | None, line: int | None, first_line: int | None, module: str | None
) -> Frame:
    """Checks the types, since a recording may come from anyone."""
    return Frame(
        str(name),
        None if file is None else str(file),
        None if line is None else int(line),
        None if first_line is None else int(first_line),
        None if module is None else str(module),
    )


def source_lines(node: NodeRecording) -> tuple[dict[str, dict[int, str]], dict[str, int]]:
    """The kept lines of each file by number, and each file's length."""
    sources: dict[str, dict[int, str]] = {}
    lengths = {}
    for entry in node.code("sources"):
        lines = {int(number): str(text) for number, text in entry["lines"].items()}
        sources.setdefault(str(entry["file"]), {}).update(lines)
        lengths[str(entry["file"])] = int(entry["length"])
    return sources, lengths
