"""Copies into the recording the source text that explains its samples, and no more."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from wattline.core.frame import Frame
from wattline.record.journal import Journal

_CONTEXT_LINES = 2
_LONGEST_LEAD = 60
_LONGEST_LINE = 400
_FILES_HELD = 8
_LARGEST_FILE_BYTES = 16 * 2**20


class Sources:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._kept: defaultdict[str, set[int]] = defaultdict(set)
        self._read_lines = lru_cache(_FILES_HELD)(_read_lines)  # a large one yields lines for long

    def keep(self, frames: Iterable[Frame]) -> None:
        wanted: defaultdict[str, set[int]] = defaultdict(set)
        for frame in frames:
            if frame.file and frame.line:
                wanted[frame.file].update(_lines_around(frame, frame.line))
        for path, numbers in wanted.items():
            numbers -= self._kept[path]
            self._kept[path] |= numbers
            if numbers and (lines := self._read_lines(path)):
                text = {
                    number: lines[number - 1][:_LONGEST_LINE]
                    for number in sorted(numbers)
                    if 0 < number <= len(lines)
                }
                self._journal.append("sources", {"file": path, "length": len(lines), "lines": text})


def _lines_around(frame: Frame, line: int) -> range:
    if frame.name == "<module>":
        return range(line, line + 1)  # a script's top level is where settings and keys live
    if frame.first_line and frame.first_line <= line:
        start = max(frame.first_line, line - _LONGEST_LEAD)
    else:
        start = line - _CONTEXT_LINES
    return range(start, line + _CONTEXT_LINES + 1)


def _read_lines(path: str) -> list[str]:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FILE_BYTES:
            return []
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read().removesuffix("\n").split("\n")
    except (OSError, ValueError):
        return []
