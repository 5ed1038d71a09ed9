"""The functions, lines and stacks of every node, numbered once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wattline.core.arrays import numbered
from wattline.core.frame import Frame, first_line_of
from wattline.core.results import NodeProfile
from wattline.views.trees import distinct_frames, merge


class Code:
    """`stacks` tell lines apart, and `boxes`, which the flame graph draws, only functions."""

    def __init__(self, nodes: Sequence[NodeProfile]) -> None:
        self.stacks, self.stack_of = merge([node.tree for node in nodes], lambda frame: frame)
        self.boxes, (self._box_of,) = merge([self.stacks], lambda frame: frame.function_key)

    def data(self) -> dict[str, Any]:
        frames = self.stacks.frames
        files, file_of = numbered(one.file for one in self.boxes.frames)
        function_of = {frame.function_key: n for n, frame in enumerate(self.boxes.frames)}
        members: list[list[Frame]] = [[] for _ in function_of]
        for frame in frames:
            members[function_of[frame.function_key]].append(frame)
        lines, line_of_frame = distinct_frames(frames, lambda frame: frame.line_key)
        return {
            "files": files,
            "functions": [
                (first.name, file, first_line_of(group), first.module)
                for first, file, group in zip(
                    self.boxes.frames, file_of.tolist(), members, strict=True
                )
            ],
            "line_function": np.array([function_of[one.function_key] for one in lines], np.int64),
            "line_number": np.array([one.line or 0 for one in lines], np.int64),
            "stacks": {"parent": self.stacks.parent, "label": line_of_frame[self.stacks.frame]},
            "boxes": {"parent": self.boxes.parent, "label": self.boxes.frame},
            "box_of_stack": self._box_of,
        }
