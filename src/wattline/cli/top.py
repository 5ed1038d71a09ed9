"""Watch live watts per process and per container or cgroup.

In a terminal it fills the screen: q quits, Tab switches between processes and cgroups, and space
pauses. Piped, or with --count, --once or --json, it prints snapshots.

examples:
  wattline top
  wattline top --by cgroup --interval 5 --count 12
  wattline top --json
"""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING

from wattline.cli.output import add_json_option, print_json, seconds, terminal_width, whole_number
from wattline.live.snapshot import Snapshot, top
from wattline.live.text import VIEWS, render

if TYPE_CHECKING:
    import curses

_KEYS = " q quit   tab processes/cgroups   space pause "
_KEY_WAIT_MS = 100
_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--by",
        choices=(*VIEWS, "container"),
        default=VIEWS[0],
        help="the rows to show; containers are cgroups",
    )
    add("--interval", type=seconds, default=1.0, metavar="S", help="seconds per snapshot (1)")
    how_many = parser.add_mutually_exclusive_group().add_argument
    how_many("--count", type=whole_number, metavar="N", help="print N snapshots; 0 for no end")
    how_many("--once", dest="count", action="store_const", const=1, help="the same as --count 1")
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    count = 1 if arguments.json and arguments.count is None else arguments.count
    view = "cgroup" if arguments.by == "container" else arguments.by
    snapshots = top(arguments.interval, count or None)
    if count is None and _has_screen():
        return _full_screen(snapshots, view)
    for snapshot in snapshots:
        if arguments.json:
            print_json(snapshot.to_dict())
        else:
            print(*render(snapshot, view, terminal_width(sys.stdout)), "", sep="\n", flush=True)
    return 0


def _has_screen() -> bool:
    if not (os.isatty(0) and os.isatty(1)):
        return False
    try:
        import curses
    except ImportError:  # some Pythons are built without it
        return False
    with suppress(curses.error):
        curses.setupterm()
        return bool(curses.tigetstr("cup"))
    return False


def _full_screen(snapshots: Iterator[Snapshot], view: str) -> int:
    import curses

    # Snapshots, a failure, or the number of a signal: all end up in the loop that owns the screen.
    events: SimpleQueue[Snapshot | Exception | int] = SimpleQueue()

    def sample() -> None:
        try:
            for snapshot in snapshots:
                events.put(snapshot)
        except Exception as error:
            events.put(error)

    for name in _ENDING_SIGNALS:
        signal.signal(signal.Signals[name], lambda number, _: events.put(number))
    threading.Thread(target=sample, name="wattline-top", daemon=True).start()
    with suppress(curses.error):  # a terminal that has hung up cannot be restored
        return curses.wrapper(_interact, events, view)
    return 128 + signal.SIGHUP


def _interact(
    screen: "curses.window", events: SimpleQueue[Snapshot | Exception | int], view: str
) -> int:
    import curses

    with suppress(curses.error):
        curses.use_default_colors()
    with suppress(curses.error):
        curses.curs_set(0)
    screen.timeout(_KEY_WAIT_MS)
    shown, paused, changed = None, False, True
    while True:
        if changed:
            _draw(screen, shown, view, paused)
        key = screen.getch()
        if key in (ord("q"), ord("Q")):
            return 0
        other_view = VIEWS[view == VIEWS[0]]
        view = {ord("\t"): other_view, ord("p"): "process", ord("c"): "cgroup"}.get(key, view)
        paused ^= key == ord(" ")
        changed = key != -1
        while not events.empty():
            event = events.get()
            if isinstance(event, Exception):
                raise event
            if isinstance(event, int):
                return 128 + event
            if not paused:
                shown, changed = event, True


def _draw(screen: "curses.window", snapshot: Snapshot | None, view: str, paused: bool) -> None:
    import curses

    height, width = screen.getmaxyx()
    lines = render(snapshot, view, width - 1, height - 1) if snapshot else ["measuring..."]
    placed = [(y, line, curses.A_BOLD if y in (0, 3) else 0) for y, line in enumerate(lines)]
    keys = (height - 1, _KEYS + "(paused) " * paused, curses.A_REVERSE)
    screen.erase()
    for y, line, style in (*placed[: height - 1], keys):
        with suppress(curses.error):  # the window may have shrunk meanwhile
            shown = line.encode(screen.encoding, "replace").decode(screen.encoding)
            screen.addnstr(y, 0, shown, width - 1, style)
    screen.refresh()
