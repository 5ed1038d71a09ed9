"""`wattline.measure`: records a stretch of the program that calls it."""

from __future__ import annotations

import atexit
import os
import sys
from time import monotonic_ns

from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording
from wattline.regions.protocol import VARIABLE
from wattline.regions.region import send_marks_to
from wattline.regions.sink import set_paused

TYPE_CHECKING = False  # the block should not wait for `typing`, let alone numpy
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO, TypeVar

    from wattline.core.profile import Profile

    Function = TypeVar("Function", bound=Callable[..., Any])

# The helper is given our import path, so it runs no start-up file and never sees the script.
_HELPER = (
    "import sys; sys.path[:] = sys.argv[3:]; from wattline.record.meter import main; "
    "main(int(sys.argv[1]), float(sys.argv[2]))"
)
_SIGTERM = 15  # importing `signal` would take longer than all of this module
_outside_marks: str | None = None  # the folder of an enclosing `wattline run`
_running: list[Measurement] = []


class Measurement:
    """Once it has ended, it has every attribute of its `profile`: `energy_j`, `rows`, `save`..."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._helper: int | None = None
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
            run = Measurement(self._rate_hz).start()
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
        self._file: BinaryIO = open(os.memfd_create("wattline"), "rb")  # noqa: SIM115
        self._helper, answer = _start_helper(self._file.fileno(), self._rate_hz)
        word, _, text = answer.partition(" ")
        if word != "recording":
            self._end_helper()
            raise WattlineError(
                text or f"the recording process did not start under {sys.executable}"
            )
        self._marks = text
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
            _running.remove(self)
            _direct_marks()
            self._recorded = self._end_helper()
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
        if self._marks:
            set_paused(self._marks, paused)

    def _end_helper(self) -> bytes:
        helper, self._helper = self._helper, None
        assert helper
        with self._file:
            try:
                os.kill(helper, _SIGTERM)
                os.waitpid(helper, 0)
            except (ProcessLookupError, ChildProcessError):
                pass  # the program ignores or reaps its children; the helper has ended all the same
            self._file.seek(0)
            return self._file.read()


def measure(*, rate_hz: float = 100.0) -> Measurement:
    """Measures this process and its descendants: a context manager, and a decorator."""
    return Measurement(rate_hz)


def _start_helper(recording_fd: int, rate_hz: float) -> tuple[int, str]:
    package_root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # Without the script's own folder, whose files could shadow the standard library.
    script_folder = sys.path[:1] if not sys.flags.safe_path else []
    path = [entry for entry in sys.path[len(script_folder) :] if isinstance(entry, str) and entry]
    source, sink = os.pipe()
    with open(source, "rb") as answers:
        try:
            helper = os.posix_spawn(
                sys.executable,
                [
                    sys.executable,
                    "-ISc",
                    _HELPER,
                    str(os.getpid()),
                    str(rate_hz),
                    *path,
                    package_root,
                ],
                {**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, sink, 1),
                    (os.POSIX_SPAWN_DUP2, recording_fd, 3),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                ],
                setsid=True,  # Ctrl-C is for the program
                setsigmask=(),
            )
        except OSError as error:
            raise WattlineError(f"cannot start the recording process: {error}") from None
        finally:
            os.close(sink)
        return helper, os.fsdecode(answers.readline()).removesuffix("\n")


def _direct_marks() -> None:
    """To the newest measurement, whose recorder passes them on to those around it."""
    folder = _running[-1]._marks if _running else _outside_marks
    if folder:
        os.environ[VARIABLE] = folder
    else:
        os.environ.pop(VARIABLE, None)
    send_marks_to(folder)


def _disown() -> None:
    """A forked child is part of its parent's measurements, and must not end them."""
    for run in _running:
        run._helper = None
    _running.clear()


@atexit.register
def _stop_all() -> None:
    for run in _running[::-1]:
        run.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
