"""Looks for sensors in the background, since any file or driver call may hang."""

import threading
import time
from collections.abc import Callable

from wattline.sensors.sensor import Discovery, Missing

DEVICE_PATIENCE_S = 1.0


class Search(threading.Thread):
    """Starts at once, so that the patience of several searches runs out together."""

    def __init__(
        self,
        name: str,
        component: str,
        find: Callable[[], Discovery],
        patience_s: float = DEVICE_PATIENCE_S,
    ) -> None:
        super().__init__(name="wattline-search", daemon=True)
        self._find = find
        reason = f"it did not answer within {patience_s:g} s"
        self._missing = Missing(name, component, reason, "See `dmesg` for driver errors.", True)
        self._deadline = time.monotonic() + patience_s
        self._lock = threading.Lock()
        self._found: Discovery | None = None
        self._is_late = False
        self.start()

    def run(self) -> None:
        try:
            found = self._find()
        except Exception as error:  # one odd device must not cost the user the run
            reason = f"looking for it failed: {error!r}"
            found = Discovery([], [self._missing._replace(reason=reason, remedy=None)], [])
        with self._lock:
            self._found = found
            if self._is_late:
                found.close()

    def result(self) -> Discovery:
        self.join(max(self._deadline - time.monotonic(), 0))
        with self._lock:
            self._is_late = True
            return self._found or Discovery([], [self._missing], [])
