"""The recorder's one loop: periodic jobs, and descriptors that end its wait."""

import os
import select
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from wattline.core.units import NS_PER_S
from wattline.record.pacer import Paced
from wattline.record.promptness import waking_promptly

Handler = Callable[[int], object]  # is given the time
_MOST_EVENTS = 32


class Doorbell:
    """Ends the recorder's wait, from another thread or a signal handler."""

    def __init__(self) -> None:
        self._file = open(os.eventfd(0), "r+b", buffering=0)  # noqa: SIM115
        self.fd = self._file.fileno()
        self.rung = False

    def ring(self) -> None:
        self.rung = True
        with suppress(ValueError):  # closed: no one waits any more
            self._file.write((1).to_bytes(8, "little"))

    def close(self) -> None:
        self._file.close()


class Loop:
    def __init__(self) -> None:
        self.stop = Doorbell()
        self.jobs: list[Paced] = []
        self._handlers: dict[int, Handler] = {}
        self._rings: set[int] = set()
        self._waiting = select.epoll()  # `poll` would go through every CPU's rings at each wait
        self._waiting.register(self.stop.fd, select.EPOLLIN)

    def close(self) -> None:
        self.stop.close()
        self._waiting.close()

    def watch(self, fd: int, handler: Handler) -> None:
        self._handlers[fd] = handler
        self._waiting.register(fd, select.EPOLLIN)

    def watch_rings(self, fds: Iterable[int], handler: Handler) -> None:
        """A ring hangs up for good when the thread that it was opened on ends."""
        for fd in fds:
            self._rings.add(fd)
            self.watch(fd, handler)

    def unwatch(self, fd: int) -> None:
        del self._handlers[fd]
        self._waiting.unregister(fd)

    @waking_promptly()
    def run(self, start_ns: int) -> None:
        """Until `stop` rings. Jobs keep to one beat from `start_ns`, and so share wake-ups."""
        for job in self.jobs:
            job.begin(start_ns)
        clock = time.monotonic_ns
        while not self.stop.rung:
            now = clock()
            due = now + NS_PER_S
            for job in self.jobs:
                if job.due <= now:
                    job.run(now)
                if job.due < due:
                    due = job.due
            wait_ns = due - clock()
            if events := self._waiting.poll(wait_ns / 1e9 if wait_ns > 0 else 0, _MOST_EVENTS):
                self._handle(events)

    def _handle(self, events: list[tuple[int, int]]) -> None:
        handlers = dict.fromkeys(self._handlers[fd] for fd, _ in events if fd != self.stop.fd)
        for fd, event in events:
            if fd in self._rings and event & select.EPOLLHUP:
                self.unwatch(fd)
        for handler in handlers:
            if not self.stop.rung:
                handler(time.monotonic_ns())
