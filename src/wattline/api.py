"""The commands, as functions."""

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wattline.core.errors import WattlineError
from wattline.core.platform import recording_obstacle, require_recording
from wattline.record.settings import DEFAULT_RATE_HZ, Settings

if TYPE_CHECKING:
    from wattline.core.profile import Profile

Path = str | os.PathLike[str]
Meters = Path | Sequence[Path]  # specs, as for --meter
DEFAULT_CALIBRATION_S = 3.0


def load(path: Path) -> "Profile":
    """Opens a recording, and works out where its energy went."""
    from wattline.analysis.attribution import profile_of

    return profile_of(path)


def run(
    command: Sequence[Path],
    *,
    output: Path | None = None,
    rate_hz: float = DEFAULT_RATE_HZ,
    meters: Meters = (),
    **popen_options: Any,
) -> "Profile":
    """Runs a command and measures it with its descendants.

    Other keywords, such as `cwd`, `env` and `stdout`, go to `subprocess.Popen`.
    """
    return _record(Settings(output, rate_hz=rate_hz, meters=_specs(meters)), command, popen_options)


def profile(
    command: Sequence[Path] | None = None,
    *,
    pid: int | None = None,
    duration_s: float | None = None,
    output: Path | None = None,
    source: bool = True,
    rate_hz: float = DEFAULT_RATE_HZ,
    meters: Meters = (),
    **popen_options: Any,
) -> "Profile":
    """As `run`, with functions and lines. With `pid`, follows a running process instead."""
    settings = Settings(output, True, source, rate_hz, duration_s, _specs(meters))
    if (command is None) == (pid is None):
        raise WattlineError("give either a command or a pid")
    return _record(settings, pid if command is None else command, popen_options)


def doctor(*, meters: Meters = ()) -> dict[str, Any]:
    """What can be measured here: `domains` and `features`, each with a reason and a remedy."""
    if obstacle := recording_obstacle():
        row = {"name": "cpu", "origin": "measured", "available": False, "reason": obstacle}
        return {"machine": None, "domains": [row | {"remedy": None}], "features": []}
    from wattline.record.doctor import examine

    return examine(_specs(meters))


def calibrate(seconds: float = DEFAULT_CALIBRATION_S, *, meters: Meters = ()) -> dict[str, Any]:
    """Learns this machine's idle power and keeps it for later runs."""
    require_recording()
    from wattline.record.calibrate import calibrate_idle

    return calibrate_idle(seconds, _specs(meters))


def include_path() -> str:
    """The folder of the C, Fortran and Java clients for regions."""
    return os.path.join(os.path.dirname(__file__), "clients")


def _specs(meters: Meters) -> list[str]:
    specs = [meters] if isinstance(meters, str | os.PathLike) else meters
    return [os.fspath(spec) for spec in specs]


def _record(
    settings: Settings, program: Sequence[Path] | int | None, popen_options: dict[str, Any]
) -> "Profile":
    require_recording()
    from wattline.analysis.attribution import attribute
    from wattline.core.recording import Recording
    from wattline.record.program import Launch
    from wattline.record.recorder import Recorder

    if not isinstance(program, int) and (not program or isinstance(program, str | bytes)):
        raise WattlineError("a command is a list of arguments, such as ['make', '-j4']")
    target = (
        program
        if isinstance(program, int)
        else Launch([os.fspath(word) for word in program], **popen_options)
    )
    outcome = Recorder(settings).record(target)
    if outcome.write_error:
        warnings.warn(outcome.write_error, RuntimeWarning, stacklevel=3)
    return attribute(Recording(outcome.chunks))
