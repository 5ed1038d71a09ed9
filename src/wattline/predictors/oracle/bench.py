"""Flashes one loop after another, reads each one's power, and keeps it in a trial log."""

import os
import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from statistics import fmean
from typing import Any, NamedTuple

from wattline.core.errors import WattlineError
from wattline.experiment.candidate import Candidate, Line, digest
from wattline.experiment.figures import Basis
from wattline.experiment.steps import Steps
from wattline.experiment.templates import check_placeholders, fill, placeholders
from wattline.experiment.trial_log import StepError, Trial, TrialLog, cause_in, is_log, parse_log
from wattline.experiment.trials import Progress
from wattline.logs.options import Options
from wattline.logs.table import parse_table, read_text
from wattline.predictors.oracle.loops import Loop
from wattline.predictors.oracle.readers import CapturedLog, LiveMeters, Reader
from wattline.predictors.oracle.templates import MOST_LOOPS, normalised
from wattline.sensors.discovery import meters_in_environment

_ATTEMPTS = 3  # debug probes and serial meters drop out now and then
_BASIS = Basis("measured", ["board"], "")


class Rig(NamedTuple):
    """How a loop gets onto the board, and how the board's power is read."""

    flash: Line  # with {elf}, or {bin} and {address}; it must leave the image running
    meters: Sequence[str] = ()  # live ones; with none and no `capture`, those in WATTLINE_METER
    capture: Line | None = None  # in place of them: writes a meter's log of {seconds} to {log}
    log_options: Mapping[str, Any] = {}  # those of `import_log`, such as `voltage`
    seconds: float = 1.0  # of reading, for each loop
    settle_s: float = 0.2  # between flashing and reading
    timeout_s: float = 120.0  # for the flash command, and for a capture beyond its `seconds`

    def validate(self) -> None:
        check_placeholders([self.flash], ("elf", "bin", "address"))
        if not {"elf", "bin"} & set(placeholders([self.flash])):
            raise WattlineError("the flash command needs {elf} or {bin}, the image to write")
        check_placeholders([self.capture], ("log", "seconds"))
        if self.capture and "log" not in placeholders([self.capture]):
            raise WattlineError("the capture command needs {log}, the file to write")
        if bool(self.capture) == bool(self.live_meters):
            raise WattlineError("give either --meter or --capture, to read the board's power")
        if self.log_options and not self.capture:
            raise WattlineError(
                f"--{next(iter(self.log_options)).replace('_', '-')} is for a captured log: a live "
                "meter takes its settings in --meter"
            )
        if not (0 < self.seconds < 1e6 and 0 <= self.settle_s < 1e6 and 0 < self.timeout_s < 1e6):
            raise WattlineError("times must be above 0 seconds, and below a million")

    @property
    def live_meters(self) -> Sequence[str]:
        given = [self.meters] if isinstance(self.meters, str) else self.meters
        return given or ([] if self.capture else meters_in_environment())


class Bench:
    """`experiment` is what else must stay the same for the log's readings to be of use."""

    def __init__(
        self, rig: Rig, log: str, experiment: Any, folder: str, address: int, cleanup: ExitStack
    ) -> None:
        self._rig, self._folder, self._address = rig, folder, address
        self._steps = Steps(rig.timeout_s + rig.seconds, False, None)
        cleanup.callback(self._steps.close)
        self._reader = self._open_reader(cleanup)
        self._log = TrialLog(log, digest(["campaign", experiment, self._reader.identity]))
        cleanup.callback(self._log.close)
        if self._log.earlier.basis is None:
            self._log.append({"basis": _BASIS.to_dict()})
        self.watts = logged_watts(self._log.earlier.trials)  # by loop
        self.resumed = 0

    def _open_reader(self, cleanup: ExitStack) -> Reader:
        rig = self._rig
        if not rig.capture:
            return LiveMeters(rig.live_meters, cleanup)
        path = os.path.join(self._folder, "capture.csv")
        line = fill(rig.capture, {"log": path, "seconds": f"{rig.seconds:g}"})
        return CapturedLog(lambda: self._run("capture", line), path, Options(**rig.log_options))

    def measure(
        self, loops: Sequence[Loop], seed: int, progress: Callable[[Progress], None] | None
    ) -> None:
        """In random order, so that a board that warms up does not make some mnemonics dearer."""
        waiting = [loop for loop in loops if loop.text not in self.watts]
        self.resumed = len(loops) - len(waiting)
        random.Random(seed).shuffle(waiting)
        for done, loop in enumerate(waiting, self.resumed):
            if progress:
                progress(Progress(done, len(loops), loop.text, 0, self.resumed))
            self.watts[loop.text] = watts = self._persist(loop)
            seconds = self._rig.seconds
            self._log.append(
                Trial(loop.text, energy_j=watts * seconds, duration_s=seconds).to_dict()
            )

    def _persist(self, loop: Loop) -> float:
        for _ in range(_ATTEMPTS):
            try:
                return self._flash_and_read(loop)
            except WattlineError as error:
                failure = error
            finally:
                self._steps.end_trial()
        raise WattlineError(
            f"at {loop.text!r}, {_ATTEMPTS} times over: {failure}. {self._log.name} has the "
            f"{len(self.watts)} readings so far, and the same command resumes from it"
        )

    def _flash_and_read(self, loop: Loop) -> float:
        binary = os.path.join(self._folder, "loop.bin")
        loop.write_binary(binary)
        image = {"elf": loop.elf, "bin": binary, "address": f"{self._address:#010x}"}
        self._run("flash", fill(self._rig.flash, image))
        time.sleep(self._rig.settle_s)
        watts = self._reader.watts(self._rig.seconds)
        if not watts > 0:
            raise WattlineError(f"the meter read {watts:g} W")
        return watts

    def _run(self, step: str, line: Line) -> None:
        try:
            self._steps.run(Candidate(step, []), f"the {step} command", line)
        except StepError as error:
            last_words = cause_in(error.stderr)
            raise WattlineError(error.error + f" ({last_words})" * bool(last_words)) from None


def logged_watts(trials: Sequence[Trial]) -> dict[str, float]:
    return {
        trial.name: trial.energy_j / trial.duration_s
        for trial in trials
        if trial.energy_j and trial.duration_s
    }


def read_measurements(path: str | os.PathLike[str]) -> dict[str, float]:
    """Watts by loop, from a campaign's log or from a table of `loop` and `power_w`."""
    name, text = os.fspath(path), read_text(path)
    if is_log(text.encode()):
        log = parse_log(text.encode(), name)
        if not log.basis or log.basis.covers != _BASIS.covers:
            raise WattlineError(f"{name} is not the log of a campaign")
        return logged_watts(log.trials)
    table = parse_table(text, name, ["power_w"])
    readings = defaultdict(list)
    for row, loop, watts in zip(
        table.rows, table.texts("loop"), table.numbers("power_w"), strict=True
    ):
        if watts is not None and (watts <= 0 or not loop):
            raise WattlineError(f"{name}, line {row.line} needs a loop, and a power_w above 0")
        if watts is not None:
            readings[normalised(loop)].append(watts)
    if not 0 < len(readings) <= MOST_LOOPS:
        raise WattlineError(
            f"{name} needs power_w for up to {MOST_LOOPS:,} loops, and has {len(readings):,}"
        )
    return {loop: fmean(found) for loop, found in readings.items()}
