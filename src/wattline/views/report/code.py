"""The functions, lines and stacks of every node, numbered once."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wattline.core.arrays import Ints
from wattline.core.calltree import CallTree
from wattline.core.frame import Frame, first_line_of
from wattline.core.results import NodeProfile


class Merged(NamedTuple):
    """Trees as one, in which calls from one place to frames with the same key are one call."""

    tree: CallTree  # its frames are the first of each key
    place: list[Ints]  # for each given tree, where each of its nodes went


def merge(trees: Sequence[CallTree], key: Callable[[Frame], Hashable]) -> Merged:
    firsts: dict[Hashable, tuple[int, Frame]] = {}
    groups, parents = [], []
    offsets = np.cumsum([0, *map(len, trees)])
    for tree, offset in zip(trees, offsets[:-1], strict=True):
        numbers = [firsts.setdefault(key(frame), (len(firsts), frame))[0] for frame in tree.frames]
        groups.append(np.array(numbers, np.int64)[tree.frame])
        parents.append(np.where(tree.parent < 0, -1, tree.parent + offset))
    frames = [frame for _, frame in firsts.values()]
    forest = CallTree(frames, np.concatenate(groups), np.concatenate(parents))

    place = np.full(len(forest) + 1, -1)  # the last stands for a root's parent
    calls, count = [], 0
    for level in forest.levels:
        call = (place[forest.parent[level]] + 1) * len(frames) + forest.frame[level]
        different, which = np.unique(call, return_inverse=True)
        place[level] = count + which
        calls.append(different)
        count += len(different)
    parent, frame = np.divmod(np.concatenate(calls), max(len(frames), 1))
    return Merged(CallTree(frames, frame, parent - 1), np.split(place[:-1], offsets[1:-1]))


class Code:
    """`stacks` tell lines apart, and `boxes`, which the flame graph draws, only functions."""

    def __init__(self, nodes: Sequence[NodeProfile]) -> None:
        self.stacks, self.stack_of = merge([node.tree for node in nodes], lambda frame: frame)
        self.boxes, (self._box_of,) = merge([self.stacks], lambda frame: frame.function_key)

    def data(self) -> dict[str, Any]:
        frames = self.stacks.frames
        files = {file: n for n, file in enumerate(dict.fromkeys(one.file for one in frames))}
        function_of = {frame.function_key: n for n, frame in enumerate(self.boxes.frames)}
        members: list[list[Frame]] = [[] for _ in function_of]
        lines: dict[Hashable, tuple[int, Frame]] = {}
        line_of_frame = []
        for frame in frames:
            members[function_of[frame.function_key]].append(frame)
            line_of_frame.append(lines.setdefault(frame.line_key, (len(lines), frame))[0])
        return {
            "files": list(files),
            "functions": [
                (first.name, files[first.file], first_line_of(group), first.module)
                for first, group in zip(self.boxes.frames, members, strict=True)
            ],
            "line_function": np.array(
                [function_of[frame.function_key] for _, frame in lines.values()], np.int64
            ),
            "line_number": np.array([frame.line or 0 for _, frame in lines.values()], np.int64),
            "stacks": {
                "parent": self.stacks.parent,
                "label": np.array(line_of_frame, np.int64)[self.stacks.frame],
            },
            "boxes": {"parent": self.boxes.parent, "label": self.boxes.frame},
            "box_of_stack": self._box_of,
        }
