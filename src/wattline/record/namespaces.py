"""A program in a process namespace of its own knows its threads by other ids than we do."""

import os
import time
from array import array
from contextlib import suppress

from wattline.record import procfs
from wattline.record.tree import ProcessTree
from wattline.regions.protocol import RECORD

_BEYOND_ANY_ID = 2**22  # the kernel's PID_MAX_LIMIT
_WORDS, _THREAD_WORD = RECORD.size // 4, 2


class Namespace:
    def __init__(self) -> None:
        self.processes: set[int] = set()
        self.ours: dict[int, int] = {}  # by the id inside. Kept after a thread ends, for its marks
        self._seen: set[int] = set()

    def look(self) -> None:
        threads = {tid: pid for pid in self.processes for tid in procfs.tids(pid)}
        for tid in threads.keys() - self._seen:
            if ids := procfs.ids_inward(threads[tid], tid):
                self.ours[ids[-1]] = tid
        self._seen = set(threads)

    def translated(self, marks: bytes) -> bytes:
        """A thread that ended unseen gets an id that no other can have."""
        words = memoryview(bytearray(marks)).cast("i")
        inside = words[_THREAD_WORD::_WORDS].tolist()
        if set(inside) - self.ours.keys():
            self.look()
        ours = {tid: self.ours.get(tid, tid | _BEYOND_ANY_ID) for tid in set(inside)}
        words[_THREAD_WORD::_WORDS] = memoryview(array("i", map(ours.__getitem__, inside)))
        return words.tobytes()


class Namespaces:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._names: dict[int, str | None] = {}  # by process; None for our own namespace
        self._living: dict[str, Namespace] = {}
        self._just_ended: list[Namespace] = []

    def exist(self) -> bool:
        """Whether any may be there to look at. Far cheaper than looking."""
        self._name_members()
        return bool(self._living) or any(self._names.values())

    def look(self, *, closely: bool) -> bool:
        """Returns whether any process is now in a namespace of the program's."""
        if closely:
            self._tree.discover(time.monotonic_ns())
        self._name_members()
        found: dict[str, set[int]] = {}
        for pid, name in self._names.items():
            if name and os.path.exists(f"/proc/{pid}"):
                found.setdefault(name, set()).add(pid)
        before, self._living = self._living, {}
        for name, processes in found.items():
            # The kernel gives an ended namespace's name to the next.
            goes_on = name in before and before[name].processes & processes
            self._living[name] = namespace = before.pop(name) if goes_on else Namespace()
            namespace.processes = processes
            namespace.look()
        self._just_ended = list(before.values())
        return bool(found)

    def of_writer(self, owner: int, stem: str) -> Namespace | None:
        """None for ours. Each namespace has a process 1, so who has the file mapped decides."""
        known = (*self._just_ended, *self._living.values())
        if not (having := [namespace for namespace in known if owner in namespace.ours]):
            return None
        is_ours_too = int(procfs.status(owner, "Tgid") or 0) in self._tree.members
        if len(having) > 1 or is_ours_too:
            for namespace in having:
                with suppress(OSError), open(f"/proc/{namespace.ours[owner]}/maps", "rb") as maps:
                    if os.fsencode(f"/{stem}.") in maps.read():
                        return namespace
        return None if is_ours_too else having[0]

    def _name_members(self) -> None:
        old, members = self._names, self._tree.members
        if old.keys() != members.keys():
            self._names = {pid: old[pid] if pid in old else _name(pid) for pid in members}


def _name(pid: int) -> str | None:
    with suppress(OSError):
        if len(procfs.ids_inward(pid, pid)) > 1:
            return os.readlink(f"/proc/{pid}/ns/pid")
    return None
