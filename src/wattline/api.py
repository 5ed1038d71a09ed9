"""The commands, as functions."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from wattline.core.errors import WattlineError
from wattline.core.files import Path
from wattline.core.platform import recording_obstacle, require_recording
from wattline.record.settings import (
    DEFAULT_RATE_HZ,
    Counters,
    Meters,
    Settings,
    counter_names,
    meter_specs,
)

if TYPE_CHECKING:
    from wattline.core.profile import Profile

Progress = Callable[[float, str], None]  # the share that is done, and what is being done
DEFAULT_CALIBRATION_S = 3.0
CALIBRATION_STEPS = {"idle": 4, "model": 60, "costs": 30}  # about how many seconds each takes


def load(path: Path, *, model: Path | None = None) -> "Profile":
    """Opens a recording, and works out where its energy went; with `model`, by that power model."""
    from wattline.analysis.attribution import profile_of

    if model is None:
        return profile_of(path)
    from wattline.analysis.repricing import with_model

    return with_model(path, model)


def run(
    command: Sequence[Path],
    *,
    output: Path | None = None,
    rate_hz: float = DEFAULT_RATE_HZ,
    meters: Meters = (),
    counters: Counters = False,
    model: Path | None = None,
    **popen_options: Any,
) -> "Profile":
    """Runs a command and measures it with its descendants.

    Other keywords, such as `cwd`, `env` and `stdout`, go to `subprocess.Popen`.
    """
    settings = Settings(
        output,
        rate_hz=rate_hz,
        meters=meter_specs(meters),
        counters=counter_names(counters),
        model=model,
    )
    return _record(settings, command, popen_options)


def profile(
    command: Sequence[Path] | None = None,
    *,
    pid: int | None = None,
    duration_s: float | None = None,
    output: Path | None = None,
    source: bool = True,
    rate_hz: float = DEFAULT_RATE_HZ,
    meters: Meters = (),
    counters: Counters = False,
    model: Path | None = None,
    **popen_options: Any,
) -> "Profile":
    """As `run`, with functions and lines. With `pid`, follows a running process instead."""
    settings = Settings(
        output,
        stacks=True,
        source=source,
        rate_hz=rate_hz,
        duration_s=duration_s,
        meters=meter_specs(meters),
        counters=counter_names(counters),
        model=model,
    )
    if (command is None) == (pid is None):
        raise WattlineError("give either a command or a pid")
    return _record(settings, pid if command is None else command, popen_options)


def doctor(*, meters: Meters = ()) -> dict[str, Any]:
    """What can be measured here: `domains` and `features`, each with a reason and a remedy."""
    if obstacle := recording_obstacle():
        row = {"name": "cpu", "origin": "measured", "available": False, "reason": obstacle}
        return {"machine": None, "domains": [row | {"remedy": None}], "features": []}
    from wattline.record.doctor import examine

    return examine(meter_specs(meters))


def calibrate(
    seconds: float = DEFAULT_CALIBRATION_S,
    *,
    meters: Meters = (),
    only: str | None = None,
    output: Path | None = None,
    report: Path | None = None,
    counters: Counters = False,
    workload_s: float | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Learns this machine's idle power, power model and operation costs, and keeps them.

    The idle step's keys are at the top, the others' under `model` and `costs`. Each has a `path`,
    or else the reason for which it was `skipped`. A machine too busy for the idle step is an
    error, raised once the other steps have been tried.
    """
    require_recording()
    from wattline.learn.training import check_plan
    from wattline.record.calibrate import BusyMachineError, calibrate_idle, skipped_idle

    if only not in (None, *CALIBRATION_STEPS):
        raise WattlineError(f"the steps are {', '.join(CALIBRATION_STEPS)}, not {only!r}")
    if (only == "idle" and output) or (only in ("idle", "costs") and report):
        raise WattlineError(f"the {only} step has no such file to write")
    specs, names = meter_specs(meters), counter_names(counters)
    check_plan(specs if only in ("model", "costs") else (), names, workload_s, [output, report])
    steps = {step: size for step, size in CALIBRATION_STEPS.items() if only in (None, step)}

    def advance(step: str) -> Progress:
        before = sum(list(steps.values())[: list(steps).index(step)])
        whole, tell = sum(steps.values()), progress or (lambda share, text: None)
        return lambda share, text: tell((before + share * steps[step]) / whole, f"{step}: {text}")

    def attempt(step: str, work: Callable[..., dict[str, Any]], *given: Any) -> dict[str, Any]:
        if step not in steps:
            return {"path": None, "skipped": "it was not asked for"}
        try:
            return work(advance(step), specs, *given) | {"skipped": None}
        except WattlineError as error:
            return {"path": None, "skipped": str(error)}

    idle, busy = skipped_idle("it was not asked for"), None
    if "idle" in steps:
        advance("idle")(0.0, "watching the sensors")
        try:
            idle = calibrate_idle(seconds, specs)
        except BusyMachineError as error:
            if only:
                raise
            busy = error
    others = {
        "model": attempt("model", _calibrate_model, names, workload_s, output, report),
        "costs": attempt("costs", _calibrate_costs, output if only else None),
    }
    if busy:
        fates = (
            f"The {step} step was skipped: {one['skipped']}."
            if one["skipped"]
            else f"The {step} step was done all the same, and saved in {one['path']}."
            for step, one in others.items()
        )
        raise WattlineError(" ".join([f"{busy}, with `--only idle`.", *fates]))
    return idle | others


def _calibrate_model(
    progress: Progress,
    meters: list[str],
    counters: Sequence[str],
    seconds: float | None,
    output: Path | None,
    report: Path | None,
) -> dict[str, Any]:
    from wattline.learn.training import calibrate_model
    from wattline.views.fit_report import fit_report

    result = calibrate_model(progress, meters, counters, seconds)
    if output is not None:
        result.model.save(output)
    if report is not None:
        fit_report(result, report)
    return result.to_dict() | {"path": result.path, "output": output and os.fspath(output)}


def _calibrate_costs(progress: Progress, meters: list[str], output: Path | None) -> dict[str, Any]:
    from wattline.predictors.cost.calibrate import calibrate_costs

    return calibrate_costs(progress, meters, output)


def include_path() -> str:
    """The folder of the C, Fortran and Java clients for regions."""
    return os.path.join(os.path.dirname(__file__), "clients")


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
