"""The one trial runner, behind `compare`, `tune` and `scale`.

    fast = Candidate("fast", [Command(["./solver", "--fast"])], params={"mode": "fast"})
    with Runner(TrialOptions(timeout_s=60, log="trials.jsonl"), experiment=description) as runner:
        trial = runner.run(fast)                           # one trial
        for trials in islice(runner.rounds([fast, slow]), 10):  # shuffled rounds
            ...
        runner.basis  # origin, coverage, idle figure and caveats of them all

A failure is a result: look at `trial.ok`. To resume, ask for the same trials again with the same
log: the n-th trial of a candidate comes from the log if it is there, and nothing is run for it.
"""

import os
import random
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording
from wattline.core.profile import Profile
from wattline.core.recording import Recording
from wattline.experiment.candidate import Candidate, Command, Line, digest
from wattline.experiment.figures import (
    Basis,
    Idle,
    attribute_with,
    basis_of,
    figures_of,
    idle_of,
    unseen_s,
)
from wattline.experiment.trial_log import Trial, TrialLog

__all__ = ["Candidate", "Command", "Progress", "Runner", "Trial", "TrialOptions"]

_IDLE_PROBE_S = 0.6
_MOST_UNSEEN_S, _MOST_UNSEEN_SHARE = 0.1, 0.02


class Progress(NamedTuple):
    done: int  # trials, those from the log included
    planned: int | None
    name: str  # of the candidate that is about to run
    failed: int
    resumed: int


class TrialOptions(NamedTuple):
    warmup: int = 0  # unmeasured runs before a candidate's first trial
    timeout_s: float | None = None  # for each run, and each other step
    check: Line | None = None  # gets a run's stdout on its stdin, and must exit with 0
    same_output: bool = False  # stdout must equal that of the first run that succeeded
    log: str | os.PathLike[str] | None = None
    seed: int | None = None  # of the order within rounds
    show_output: bool = False  # on our stderr
    environment: Mapping[str, str] | None = None  # in place of os.environ
    progress: Callable[[Progress], None] | None = None

    def validate(self) -> None:
        if self.warmup < 0:
            raise WattlineError(f"the number of warm-up runs cannot be {self.warmup}")
        if self.timeout_s is not None and not 0 < self.timeout_s < 1e9:
            raise WattlineError(f"the time-out must be above 0 seconds, not {self.timeout_s:g}")


class Runner:
    """`experiment` is anything JSON can hold that says what is run: commands, space, steps. Only
    its digest is logged, and a log with another is refused. `idle` replaces the runner's own."""

    def __init__(
        self, options: TrialOptions | None = None, experiment: Any = None, idle: Idle | None = None
    ) -> None:
        self.options = options = options or TrialOptions()
        options.validate()
        require_recording()
        from wattline.experiment.steps import Steps
        from wattline.sensors.discovery import discover

        self.trials: list[Trial] = []
        self.planned: int | None = None  # the caller's estimate, for the progress bar
        self.resumed = 0
        self.basis: Basis | None = None  # known after the first trial that succeeds
        self._idle = idle
        self._log: TrialLog | None = None
        self._logged: defaultdict[str, deque[Trial]] = defaultdict(deque)
        self._reference: str | None = None
        self._set_up: set[str] = set()
        self._warm: set[str] = set()
        self._built: str | None = None
        self._random = random.Random(options.seed)
        with ExitStack() as cleanup:
            if options.log is not None:
                checks = (options.check, options.same_output, options.timeout_s)
                self._log = TrialLog(options.log, digest([experiment, checks]))
                cleanup.callback(self._log.close)
                self._take_up(self._log)
            self._sensors = discover(options.environment)
            cleanup.callback(self._sensors.close)
            self._steps = Steps(options.timeout_s, options.show_output, options.environment)
            cleanup.callback(self._steps.close)
            self.close = cleanup.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def spent_s(self) -> float:
        return sum(trial.spent_s for trial in self.trials)

    def run(self, candidate: Candidate) -> Trial:
        if logged := self._logged[candidate.key]:
            trial = logged.popleft()
            self.resumed += 1
        else:
            self._announce(candidate)
            self._learn_idle()
            began = time.monotonic()
            trial = self._trial(candidate)._replace(spent_s=time.monotonic() - began)
            if self._log:
                self._log.append(trial.to_dict())
        self.trials.append(trial)
        return trial

    def round(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """One trial of each, run in random order and returned in the order given."""
        order = list(range(len(candidates)))
        self._random.shuffle(order)
        if self.options.same_output and self._reference is None:
            order.sort(key=bool)  # the first candidate's output is the right one
        trials = {index: self.run(candidates[index]) for index in order}
        return [trials[index] for index in range(len(candidates))]

    def rounds(self, candidates: Sequence[Candidate]) -> Iterator[list[Trial]]:
        """Without end: the caller decides when it has seen enough."""
        while True:
            yield self.round(candidates)

    def step(self, candidate: Candidate, line: Line) -> Trial | None:
        """Runs an unmeasured, unlogged command in the candidate's environment, as a build is run.
        Returns a failed trial, or None if all went well."""
        from wattline.experiment.steps import StepError

        try:
            self._steps.run(candidate, "build", line, "build_failed")
        except StepError as error:
            return _failed(candidate, error.status, error.error, error.stderr)
        return None

    def profile(self, candidate: Candidate) -> Profile | None:
        """One more run, with functions. Sampling costs energy, so it is no trial."""
        from wattline.experiment.steps import StepError

        self._announce(candidate)
        self._learn_idle()
        try:
            self._make_ready(candidate)
            return self._run_once(candidate, stacks=True)[0]
        except StepError:
            return None

    def _take_up(self, log: TrialLog) -> None:
        if log.earlier.basis:
            self.basis, self._idle = log.earlier.basis, log.earlier.basis.idle
        for trial in log.earlier.trials:
            self._logged[trial.key].append(trial)
            self._reference = self._reference or trial.output

    def _announce(self, candidate: Candidate) -> None:
        if self.options.progress:
            failed = sum(not trial.ok for trial in self.trials)
            done = len(self.trials)
            self.options.progress(
                Progress(done, self.planned, candidate.name, failed, self.resumed)
            )

    def _learn_idle(self) -> None:
        """From the user's calibration, or else from a pause before the first trial."""
        if self._idle or self.basis or not self._sensors.sensors:
            return
        from wattline.models.calibration import calibration_path
        from wattline.record.program import Launch

        for pause_s in (0.02, _IDLE_PROBE_S)[not os.path.exists(calibration_path()) :]:
            sleep = [sys.executable, "-I", "-S", "-c", f"import time; time.sleep({pause_s})"]
            self._idle = idle_of(attribute_with(self._record(Launch(sleep), False)[0], None))
            if self._idle and self._idle.origin == "calibration":
                return

    def _record(self, launch: Any, stacks: bool) -> tuple[Recording, int]:
        from wattline.record.recorder import Recorder
        from wattline.record.settings import Settings

        outcome = Recorder(Settings(stacks=stacks, source=False), self._sensors).record(launch)
        if outcome.write_error:
            raise WattlineError(outcome.write_error)
        return Recording(outcome.chunks), outcome.exit_status or 0

    def _trial(self, candidate: Candidate) -> Trial:
        from wattline.experiment.steps import StepError

        try:
            self._make_ready(candidate)
            profile, output = self._run_once(candidate)
        except StepError as error:
            return _failed(candidate, error.status, error.error, error.stderr)
        lost = any(caveat.code == "recorder_failed" for caveat in profile.caveats)
        allowed_s = max(_MOST_UNSEEN_S, _MOST_UNSEEN_SHARE * profile.duration_s)
        if lost or profile.energy_j is None or unseen_s(profile) > allowed_s:
            return _failed(candidate, "unmeasured", "part of the run was not seen by a sensor")
        basis = basis_of(profile, self._idle)
        if self.basis is None:
            self.basis = basis
            if self._log:
                self._log.append({"basis": basis.to_dict()})
        elif not (basis.is_like(self.basis) and basis.machine == self.basis.machine):
            return self._unlike(candidate, basis, self.basis)
        figures = figures_of(profile)
        return Trial(candidate.name, candidate.key, candidate.params, output=output, **figures)

    def _unlike(self, candidate: Candidate, basis: Basis, earlier: Basis) -> Trial:
        change = f"{basis.describe()}, and earlier ones {earlier.describe()}"
        if self._log and self._log.earlier.basis:
            how = change if basis.machine == earlier.machine else "on other hardware"
            raise WattlineError(f"cannot resume {self._log.name}: trials are now {how}")
        return _failed(candidate, "unmeasured", f"this run is {change}")

    def _make_ready(self, candidate: Candidate) -> None:
        if not candidate.commands:
            raise WattlineError(f"{candidate.name} has no command")
        if candidate.key not in self._set_up:
            self._steps.run(candidate, "setup", candidate.setup, "build_failed")
            self._set_up.add(candidate.key)
        build = digest([candidate.build, candidate.env, candidate.cwd])
        if candidate.build is not None and build != self._built:
            self._built = None  # a build that fails may have overwritten the last one
            self._steps.run(candidate, "build", candidate.build, "build_failed")
            self._built = build
        if candidate.key not in self._warm:
            for _ in range(self.options.warmup):
                self._run_once(candidate)
            self._warm.add(candidate.key)

    def _run_once(self, candidate: Candidate, stacks: bool = False) -> tuple[Profile, str | None]:
        from wattline.experiment.steps import output_digest, scratch_file

        steps, options = self._steps, self.options
        recordings = []

        def follow(team: Any) -> int:
            recording, status = self._record(team, stacks)
            recordings.append(recording)
            return status

        with ExitStack() as afterwards:
            is_read = options.check is not None or options.same_output
            output = afterwards.enter_context(scratch_file()) if is_read else None
            afterwards.callback(steps.end_trial)
            afterwards.callback(steps.run, candidate, "cleanup", candidate.cleanup)
            steps.run(candidate, "prepare", candidate.prepare)
            steps.run_commands(candidate, follow, output)
            if output and options.check is not None:
                os.lseek(output.fileno(), 0, os.SEEK_SET)
                steps.run(candidate, "the check", options.check, "wrong_output", output)
            printed = output_digest(output) if output and options.same_output else None
            self._check_same(printed)
        return attribute_with(recordings[0], self._idle), printed

    def _check_same(self, printed: str | None) -> None:
        from wattline.experiment.steps import StepError

        self._reference = self._reference or printed
        if printed != self._reference:
            raise StepError("wrong_output", "its output differs from that of the first run")


def _failed(candidate: Candidate, status: str, error: str, stderr: str = "") -> Trial:
    return Trial(candidate.name, candidate.key, candidate.params, status, error, stderr=stderr)
