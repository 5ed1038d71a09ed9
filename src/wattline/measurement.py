"""`wattline.measure`: records a stretch of the program that calls it."""

from __future__ import annotations

import atexit
import os
import sys
from time import monotonic_ns

from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording
from wattline.record.helper import Helper
from wattline.regions.protocol import VARIABLE
from wattline.regions.region import send_marks_to
from wattline.regions.sink import set_paused
from wattline.regions.workers import lead_workers_to

TYPE_CHECKING = False  # the block should not wait for `typing`, let alone numpy
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    from wattline.core.profile import Profile
    from wattline.record.settings import Counters, Meters, Path

    Function = TypeVar("Function", bound=Callable[..., Any])

_outside_marks: str | None = None  # the folder of an enclosing `wattline run`
_running: list[Measurement] = []


class Measurement:
    """Once it has ended, it has every attribute of its `profile`: `energy_j`, `rows`, `save`..."""

    def __init__(self, options: Mapping[str, object]) -> None:
        self._options = options
        self._helper: Helper | None = None
        self._recorded: bytes | None = None
        self._window = [0, 0]
        self._profile: Profile | None = None

    def __enter__(self) -> Measurement:
        return self.start()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.stop()

    def __call__(self, function: Function) -> Function:
        """Each call is measured, and the function's `measurement` holds the latest to end."""
        from contextlib import contextmanager

        from wattline.regions.decorate import decorate

        @contextmanager
        def measured() -> Any:
            run = Measurement(self._options).start()
            try:
                yield
            finally:
                wrapper.measurement = run.stop()  # type: ignore[attr-defined]
                self._recorded, self._window, self._profile = run._recorded, run._window, None

        wrapper = decorate(function, measured)
        wrapper.measurement = None  # type: ignore[attr-defined]
        return wrapper

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.profile, name)

    def __repr__(self) -> str:
        if self._recorded is None:
            return f"<Measurement: {'running' if self._helper else 'not started'}>"
        return repr(self.profile)

    def start(self) -> Measurement:
        require_recording()
        if self._helper is not None:
            raise WattlineError("this measurement is already running")
        self._recorded = self._profile = None
        self._helper = Helper(self._options, meanwhile=_load_analysis_if_harmless)
        if not _running:
            global _outside_marks
            _outside_marks = os.environ.get(VARIABLE)
        _running.append(self)
        _direct_marks()
        self._window = [monotonic_ns(), 0]
        return self

    def stop(self) -> Measurement:
        if self._helper is not None:
            self._window[1] = monotonic_ns()
            for later in _running[_running.index(self) + 1 :]:
                self._helper.take_marks_from(later._helper)
            _running.remove(self)
            _direct_marks()
            helper, self._helper = self._helper, None
            self._recorded = helper.end()
        return self

    def pause(self) -> None:
        """Leaves the time until `resume` out of this measurement."""
        self._set_paused(True)

    def resume(self) -> None:
        self._set_paused(False)

    @property
    def profile(self) -> Profile:
        if self._profile is None:
            if self._recorded is None:
                raise WattlineError("a measurement has results only once it has ended")
            from io import BytesIO

            from wattline.analysis.attribution import attribute
            from wattline.core.recording import Recording

            recording = Recording.read(BytesIO(self._recorded), "the measurement")
            facts = recording.nodes[0].facts
            start_ns, end_ns = self._window
            facts["start_unix_s"] += (start_ns - facts["start_ns"]) / 1e9
            facts.update(start_ns=start_ns, end_ns=min(end_ns, facts["end_ns"]))
            self._profile = attribute(recording)
        return self._profile

    def _set_paused(self, paused: bool) -> None:
        if self._helper is None:
            raise WattlineError("this measurement is not running")
        if self._helper.marks:
            set_paused(self._helper.marks, paused)


def measure(
    *,
    rate_hz: float = 100.0,
    meters: Meters = (),
    counters: Counters = False,
    model: Path | None = None,
) -> Measurement:
    """Measures this process and its descendants: a context manager, and a decorator.

    The options are those of `wattline.run`.
    """
    options: dict[str, object] = {"rate_hz": float(rate_hz)}
    if meters or counters or model:
        from wattline.record.settings import counter_names, meter_specs

        options["meters"] = list(map(str, meter_specs(meters)))
        options["counters"] = list(map(str, counter_names(counters)))
        options["model"] = model and str(os.fspath(model))
    return Measurement(options)


def _load_analysis_if_harmless() -> None:
    """Importing numpy starts threads that spin, and they would be measured."""
    if "numpy" in sys.modules:
        import wattline.analysis.attribution  # noqa: F401


def _direct_marks() -> None:
    """To the newest measurement, whose recorder passes them on to those around it."""
    newest = _running[-1]._helper if _running else None
    folder = newest.marks if newest else _outside_marks
    if folder:
        os.environ[VARIABLE] = folder
    else:
        os.environ.pop(VARIABLE, None)
    send_marks_to(folder)
    lead_workers_to(folder if newest else None)


def _disown() -> None:
    """A forked child is part of its parent's measurements, and must not end them."""
    for run in _running:
        if run._helper:
            run._helper.forget()
        run._helper = None
    _running.clear()


@atexit.register
def _stop_all() -> None:
    for run in _running[::-1]:
        run.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
