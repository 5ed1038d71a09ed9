"""`wattline.region`: names a stretch of a program, so that it gets a row of its own."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from time import monotonic_ns

from wattline.regions.protocol import BEGIN, CODE_SHIFT, END, FAMILY, VARIABLE
from wattline.regions.sink import Sink, set_paused
from wattline.regions.workers import is_pool_worker, lead_workers_to, leaders_folder

TYPE_CHECKING = False  # importing `typing` would take longer than everything else here
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

_modules = sys.modules
_LOOK_EVERY_NS = 10_000_000
_sink: Sink | None = None
_next_look = 0  # when a worker next looks for its parent's measurement; 0 in any other process


def send_marks_to(folder: str | None, *, as_worker: bool = False) -> None:
    global _sink, _next_look
    _sink = Sink(folder) if folder and sys.platform == "linux" else None
    _next_look = int(as_worker)


def _follow_parent() -> None:
    global _next_look
    current = _sink.folder if _sink else None
    folder = leaders_folder() or (current if current and os.path.isdir(current) else _inherited)
    if folder != current:
        send_marks_to(folder)
    _next_look = monotonic_ns() + _LOOK_EVERY_NS


def _after_fork() -> None:
    send_marks_to(_sink.folder if _sink else None, as_worker=True)
    lead_workers_to(None)


_inherited = os.environ.get(VARIABLE)
send_marks_to(_inherited, as_worker=is_pool_worker())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Region:
    """Holds nothing about any one use, so it may be nested, overlapped and shared by threads."""

    __slots__ = ("_begin", "_end", "_flags", "_sink", "name")

    def __init__(self, name: str, flags: int = 0) -> None:
        self.name = name
        self._flags = flags
        self._sink: Sink | None = None
        self._begin = self._end = 0

    # These two repeat `Sink.mark` because a further call would add a third to a region's cost.
    def __enter__(self) -> Region:
        if _next_look and monotonic_ns() > _next_look:
            _follow_parent()
        if (sink := _sink) is not None:
            if sink is not self._sink:
                self._announce(sink)
            if "asyncio" in _modules and (tasks := _running_tasks()):
                tasks.opened(self)
            word, now = sink.thread.id | self._begin, monotonic_ns()
            slots, times, words = sink.file
            for slot in slots:
                words[slot] = word
                times[slot] = now
                break
            else:
                sink.mark(self._begin)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if (sink := _sink) is not None:
            if sink is not self._sink:
                self._announce(sink)
            word, now = sink.thread.id | self._end, monotonic_ns()
            slots, times, words = sink.file
            for slot in slots:
                words[slot] = word
                times[slot] = now
                break
            else:
                sink.mark(self._end)
            if "asyncio" in _modules and (tasks := _running_tasks()):
                tasks.closed(self)

    async def __aenter__(self) -> Region:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: Function) -> Function:
        from wattline.regions.decorate import decorate

        return decorate(function, lambda: self, self.mark)

    def mark(self, flags: int) -> None:
        if (sink := _sink) is not None:
            if sink is not self._sink:
                self._announce(sink)
            sink.mark(self._begin & ~(BEGIN << CODE_SHIFT) | flags << CODE_SHIFT)

    def _announce(self, sink: Sink) -> None:
        begin = sink.announce(self.name) | self._flags | BEGIN
        self._begin, self._end = begin << CODE_SHIFT, (begin | END) << CODE_SHIFT
        self._sink = sink


class _SynchronisedRegion(Region):
    __slots__ = ("_sync",)

    def __init__(self, name: str, flags: int, sync: Callable[[], object]) -> None:
        super().__init__(name, flags)
        self._sync = sync

    def __enter__(self) -> Region:
        if _sink is not None:
            self._sync()
        return super().__enter__()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if _sink is not None:
                self._sync()
        finally:
            super().__exit__(kind, error, traceback)


@lru_cache(maxsize=4096)
def region(
    name: str, *, whole_process: bool = False, sync: Callable[[], object] | None = None
) -> Region:
    """A context manager and decorator that does nothing when no one records.

    The region is charged for its own thread's work, or with `whole_process` for that of every
    thread and child process. `sync`, such as `torch.cuda.synchronize`, is called as the region
    begins and ends, to wait for work that was only queued.
    """
    if callable(name):  # used bare, as `@region`
        return Region(getattr(name, "__qualname__", repr(name)))(name)  # type: ignore[return-value]
    flags = FAMILY if whole_process else 0
    return Region(str(name), flags) if sync is None else _SynchronisedRegion(str(name), flags, sync)


def pause() -> None:
    """Leaves the time until `resume` out of the recording, for every thread and process."""
    if _sink is not None:
        set_paused(_sink.folder, True)


def resume() -> None:
    if _sink is not None:
        set_paused(_sink.folder, False)


def _running_tasks() -> Any:
    """Stands in for the loop's own check until asyncio has been imported in full."""
    global _running_tasks
    if not hasattr(_modules.get("asyncio"), "BaseEventLoop"):
        return None
    from wattline.regions.tasks import running_tasks

    _running_tasks = running_tasks
    return running_tasks()
