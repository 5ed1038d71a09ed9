"""Looks for a class's source file. The class itself holds only the file's bare name."""

import os
import re
from functools import cached_property

from wattline.record import procfs

_LAYOUTS = (
    "",
    "src",
    *(
        f"src/{part}/{tongue}"
        for part in ("main", "test")
        for tongue in ("java", "kotlin", "scala")
    ),
)
_BUILT = re.compile(r"(.+?)/(target|build|out|bin|classes|dist)(/[^/]+){0,3}")
_MOST_ENTRIES = 16
_LONGEST_COMMAND = 2**16
_SUFFIXES = (".java", ".kt", ".scala", ".groovy", ".clj")
_PLATFORM = ("java/", "jdk/", "sun/")
_MOST_REMEMBERED = 10_000


class SourceFinder:
    def __init__(self, pid: int) -> None:
        self._directory = os.path.realpath(f"/proc/{pid}/cwd")
        command = procfs.read(f"/proc/{pid}/cmdline", _LONGEST_COMMAND) or b""
        self._arguments = os.fsdecode(command).split("\0")[1:]
        self._found: dict[str, str] = {}

    def find(self, package: str, name: str) -> str:
        """The file's path if it is there, else its path within a source tree."""
        name = os.path.basename(name)
        relative = os.path.join(package, name)
        if not name.endswith(_SUFFIXES):
            return f"<{relative}>"  # a class may name any file, and its text would be kept
        if relative.startswith(_PLATFORM):
            return relative
        if relative not in self._found:
            if len(self._found) > _MOST_REMEMBERED:
                self._found.clear()
            given = (path for path in self._paths if os.path.basename(path) == name)
            places = (*given, *(os.path.join(root, relative) for root in self._roots))
            self._found[relative] = next(filter(os.path.isfile, places), relative)
        return self._found[relative]

    @cached_property
    def _paths(self) -> list[str]:
        """The jars, class folders and source files on the command line."""
        entries = (entry for word in self._arguments for entry in word.split(":") if entry)
        paths = (os.path.normpath(os.path.join(self._directory, entry)) for entry in entries)
        return list(filter(os.path.exists, paths))[:_MOST_ENTRIES]

    @cached_property
    def _roots(self) -> list[str]:
        projects = [self._directory]
        for path in self._paths:
            projects.append(path if os.path.isdir(path) else os.path.dirname(path))
            if built := _BUILT.fullmatch(path):
                projects.append(built[1])
        roots = (os.path.join(project, layout) for project in projects for layout in _LAYOUTS)
        return list(filter(os.path.isdir, dict.fromkeys(roots)))
