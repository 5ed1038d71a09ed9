"""A virtual machine in one process, which explains the frames of the code that it generates.

An engine takes no samples of its own. The native unwinder asks it about each frame, so one
sample can cross from Java or JavaScript into C and back, and no two samples compete.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from wattline.core.frame import Frame
from wattline.core.schema import NONE
from wattline.record.journal import Journal
from wattline.record.memory import Memory, Unreadable, Unsupported
from wattline.record.native.arch import this_arch
from wattline.record.native.cfi import CFA, STACK_POINTER, UNCHANGED, Rule
from wattline.record.native.modules import Module, Site

GC, JIT = Frame("(GC)"), Frame("(JIT compiler)")

# A function that has no frame yet, or no longer; and one that has only pushed the frame pointer.
FRAMELESS = (
    Rule(STACK_POINTER, 8, False, CFA, -8, UNCHANGED, 0)
    if this_arch().link_register is None
    else Rule(STACK_POINTER, 0, False, UNCHANGED, 0, UNCHANGED, 0)
)
HALF_FRAME = Rule(STACK_POINTER, 16, False, CFA, -8, CFA, -16)

# Launchers, and the libraries that an engine is built on or comes with.
_SUPPORT = re.compile(
    r"(lib(c|m|pthread|stdc\+\+|gcc_s|jli|java|jimage|net|nio|zip|uv)|ld)[-.].*"
    r"|\[vdso\]|java|node(js)?"
)
_MOST_CHAINS = 20_000


class NotReady(Exception):  # noqa: N818
    """The engine is still starting."""


class Snapshot:
    """A thread's registers and stack, as they were when it was sampled."""

    def __init__(
        self,
        registers: Sequence[int],
        words: memoryview,
        bottom: int,
        is_generated: Callable[[int], bool],
    ) -> None:
        self.registers, self.bottom, self._words = registers, bottom, words
        self.is_generated = is_generated  # whether an address is in code that no file holds

    def word(self, address: int) -> int:
        """Zero below the stack pointer. IndexError beyond the copy asks the unwinder for more."""
        return self._words[(address - self.bottom) >> 3] if address >= self.bottom else 0


class Engine(ABC):
    name: ClassVar[str]
    language: ClassVar[str]

    def __init__(self, journal: Journal, memory: Memory, library: str) -> None:
        self.memory = memory
        self._journal = journal
        self.library = library
        self._module = Module(journal, f"{self.language} code", None, main=False)
        self._chains: dict[tuple[Frame, ...], int] = {(): NONE}
        self._chores = {journal.location(GC), journal.location(JIT)}

    @abstractmethod
    def _explain(
        self, site: Site, address: int, frame: int, snapshot: Snapshot, leaf: bool
    ) -> tuple[int, Rule | None] | None:
        """The location, NONE for glue, and the way to the caller. None for ordinary native code."""

    def chore(self, tid: int) -> Frame | None:
        """What a thread does, if it only ever serves the engine and so needs no stack."""
        return None

    @classmethod
    def report_unreadable(cls, journal: Journal, reason: str) -> None:
        journal.caveat(
            f"{cls.name.lower()}_unreadable",
            f"A {cls.name} process has native stacks in place of {cls.language} ones: {reason}.",
        )

    def report_attached(self) -> None:  # noqa: B027
        """Says what is lost by having found the engine already running."""

    def close(self) -> None:
        self.memory.close()

    def explain(self, site: Site, address: int, frame: int, snapshot: Snapshot, leaf: bool) -> Site:
        try:
            found = self._explain(site, address, frame, snapshot, leaf)
        except Unreadable:
            return NONE, None, self._module
        except Unsupported as error:
            self.report_unreadable(self._journal, str(error))
            return site
        return (*found, self._module) if found else site

    def shown(self, sites: Sequence[Site]) -> list[int]:
        """The locations worth showing, outermost first.

        What the engine does for a line is that line's cost, as in Python, so its own frames go.
        Those of other libraries stay, with whatever they call.
        """
        if not any(module is self._module and place != NONE for place, _, module in sites):
            native = [place for place, _, _ in reversed(sites) if place != NONE]
            if native and not any(module.name == self.library for _, _, module in sites):
                return native
            return [self._journal.location(Frame(f"({self.name})")), *native]
        locations = []
        foreign = False
        for place, _, module in reversed(sites):
            if module is self._module or module.name == self.library:
                foreign = False
            elif not foreign:
                foreign = not _SUPPORT.fullmatch(module.name)
            if foreign or (module is self._module and place != NONE):
                locations.append(place)
                if place in self._chores:
                    break
        return locations

    def _locate(self, *frames: Frame) -> int:
        """One location for a function and those inlined into it."""
        if frames not in self._chains:
            if len(self._chains) > _MOST_CHAINS:
                self._chains = {(): NONE}
            if len(frames) == 1:
                self._chains[frames] = self._journal.location(frames[0])
            else:
                self._chains[frames] = self._journal.append("locations", (None, None))
                self._journal.name_location(self._chains[frames], list(frames))
        return self._chains[frames]
