"""Keeps asyncio tasks that share a thread from being charged for each other's work.

The event loop offers no hook for when a task runs, so once a region is opened in a task while
recording, the method through which the standard loop runs every step is wrapped.
"""

import asyncio
from contextvars import Context, ContextVar
from typing import TYPE_CHECKING, Any

from wattline.regions.protocol import END, WORKING

if TYPE_CHECKING:
    from wattline.regions.region import Region

# A task started inside a region inherits its cell, which is emptied when the region closes.
_open: ContextVar[tuple[list["Region"], ...]] = ContextVar("wattline_regions", default=())
_Handle: Any = asyncio.Handle
_run_step = _Handle._run
_unwrapped: list[Any] = []


class Tasks:
    @staticmethod
    def opened(region: "Region") -> None:
        _open.set((*(cell for cell in _open.get() if cell), [region]))
        if _Handle._run is _run_step:
            _Handle._run = _run_marked
            # The step that is running began unwrapped, so end it with the very next callback.
            loop: Any = asyncio.get_running_loop()
            _unwrapped.append(asyncio.Handle(_mark, ((), 0), loop, Context()))
            loop._ready.appendleft(_unwrapped[0])
        for step in _unwrapped:
            step._args = (_open.get(), WORKING | END)

    @staticmethod
    def closed(region: "Region") -> None:
        for cell in reversed(_open.get()):
            if cell == [region]:
                cell.clear()
                return


def running_tasks() -> type[Tasks] | None:
    """None outside a loop, and in one such as uvloop, whose regions are charged by thread."""
    loop = asyncio._get_running_loop()
    return Tasks if loop is not None and isinstance(loop, asyncio.BaseEventLoop) else None


def _mark(cells: tuple[list["Region"], ...], flags: int) -> None:
    for cell in cells:
        for region in cell:
            region.mark(flags)


def _run_marked(handle: Any) -> None:
    context = handle._context
    _unwrapped.clear()
    _mark(context.get(_open, ()), WORKING)
    try:
        _run_step(handle)
    finally:
        _mark(context.get(_open, ()), WORKING | END)
