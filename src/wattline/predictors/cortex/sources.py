"""The source text that is kept with a prediction.

An ELF file may come from anyone and name any file, so only those of its own project are read.
"""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from wattline.core.errors import WattlineError
from wattline.core.frame import Frame
from wattline.core.limits import read_at_most

_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".hh", ".s", ".rs", ".zig", ".ino")
_BUILD_FOLDER = re.compile(r"(?i)(.*[-_])?build([-_].*)?|out|bin|obj|target|debug|release|\.pio")
_DEEPEST_BUILD = 3  # as in target/thumbv7em-none-eabi/release
_CONTEXT_LINES, _LARGEST_MIB = 3, 4


def source_lines(frames: Iterable[Frame], elf: str) -> dict[str, dict[int, str]]:
    """By file and number, those around the frames."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for frame in frames:
        if frame.file and frame.line:
            around = range(frame.line - _CONTEXT_LINES, frame.line + _CONTEXT_LINES + 1)
            wanted[frame.file].update(around)
    # The ELF's own links are not resolved, since a build folder may be a link out of its project.
    given = Path(os.path.abspath(elf))
    folders = [Path(os.path.realpath(one)) for one in given.parents]
    project = _project(folders)
    found = {}
    for name, numbers in wanted.items():
        with suppress(OSError, WattlineError):
            path = Path(os.path.realpath(name))
            is_own = path.is_relative_to(project) if project else path.parent == folders[0]
            if is_own and path.suffix.lower() in _SUFFIXES and path.is_file():
                text = read_at_most(path, _LARGEST_MIB).decode("utf-8-sig", "replace")
                lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
                found[name] = {n: lines[n - 1] for n in sorted(numbers) if 0 < n <= len(lines)}
    return found


def _project(folders: list[Path]) -> Path | None:
    """The outermost of the ELF's folder, the folder that holds its build folder, its repository,
    and the current folder if it is above."""
    # These, and the folders above them, hold many projects.
    shared = [*map(Path, map(os.path.realpath, (os.path.expanduser("~"), tempfile.gettempdir())))]
    narrow = [one for one in folders if not any(other.is_relative_to(one) for other in shared)]
    repository = next((one for one in narrow if os.path.exists(one / ".git")), None)
    here = next((one for one in narrow if os.path.samefile(one, os.curdir)), None)
    builds = pairwise(folders[: _DEEPEST_BUILD + 1])
    holders = [outer for one, outer in builds if _BUILD_FOLDER.fullmatch(one.name)]
    candidates = (folders[0], *holders, repository, here)
    return next((one for one in reversed(narrow) if one in candidates), None)
