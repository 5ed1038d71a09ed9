"""The one trial runner, behind `compare`, `tune` and `scale`.

    fast = Candidate("fast", [Command(["./solver", "--fast"])], params={"mode": "fast"})
    with Runner(TrialOptions(timeout_s=60, log="trials.jsonl"), experiment=description) as runner:
        trial = runner.run(fast)  # one trial
        trials = runner.round([fast, slow])  # one of each, in shuffled order
        runner.basis  # origin, coverage, idle figure and caveats of them all

A failure is a result: look at `trial.ok`. To resume, ask for the same trials again with the same
log: the n-th trial of a candidate comes from the log if it is there, and nothing is run for it.
"""

import os
import random
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording
from wattline.core.profile import Profile
from wattline.experiment.candidate import Candidate, Command, Line, digest
from wattline.experiment.figures import Basis, basis_of, cluster_of, figures_of, is_whole
from wattline.experiment.trial_log import StepError, Trial, TrialLog

if TYPE_CHECKING:
    from wattline.experiment.bench import Bench

__all__ = ["Candidate", "Command", "Orders", "Progress", "Runner", "Trial", "TrialOptions"]

_WORTH_KEEPING_S = 30.0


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
    recording: str | os.PathLike[str] | None = None  # each run writes it, and it gives the figures
    slurm: Mapping[str, str] | None = None  # sbatch's options; each trial is then a job
    jobs: int = 1  # in Slurm's queue at once

    def validate(self) -> None:
        if self.warmup < 0:
            raise WattlineError(f"the number of warm-up runs cannot be {self.warmup}")
        if self.timeout_s is not None and not 0 < self.timeout_s < 1e9:
            raise WattlineError(f"the time-out must be above 0 seconds, not {self.timeout_s:g}")
        if self.jobs < 1 or (self.jobs > 1 and self.slurm is None):
            raise WattlineError("--jobs needs --slurm, and a number from 1")


class Orders:
    """Random Latin squares: each candidate takes each place once, so that no run of luck lets the
    first or last place in a round pass for a difference."""

    def __init__(self, seed: int | None) -> None:
        self._random = random.Random(seed)
        self._shuffled: list[int] = []
        self._shifts: list[int] = []

    def next(self, count: int, *, first_leads: bool = False) -> list[int]:
        if not self._shifts or len(self._shuffled) != count:
            self._shuffled = self._random.sample(range(count), count)
            self._shifts = self._random.sample(range(count), count)
            if first_leads:
                self._shifts.sort(key=self._shuffled.__getitem__, reverse=True)
        shift = self._shifts.pop() if count else 0
        return self._shuffled[shift:] + self._shuffled[:shift]


class Runner:
    """`experiment` is anything JSON can hold that says what is run: commands, space, steps. Only
    its digest is logged, and a log with another is refused."""

    def __init__(self, options: TrialOptions | None = None, experiment: Any = None) -> None:
        self.options = options = options or TrialOptions()
        options.validate()
        require_recording()
        self.trials: list[Trial] = []
        self.planned: int | None = None  # the caller's estimate, for the progress bar
        self.resumed = self._failures = 0
        self.spent_s = 0.0
        self.basis: Basis | None = None  # known after the first trial that succeeds
        self._log: TrialLog | None = None
        self._logged: defaultdict[str, deque[Trial]] = defaultdict(deque)
        self._rounds = 0
        self._orders = Orders(options.seed)
        checks: list[Any] = [options.check, options.same_output, options.timeout_s]
        checks += [] if options.slurm is None else [options.slurm]
        self._experiment = digest([experiment, checks])
        with ExitStack() as cleanup:
            self._bench = _bench_for(options)
            cleanup.callback(self._bench.close)
            if options.log is not None:
                self._log = TrialLog(options.log, self._experiment)
                cleanup.callback(self._log.close)
                self._take_up(self._log)
            self.close = cleanup.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if error and not self._log and self.spent_s > _WORTH_KEEPING_S:
            with suppress(OSError, WattlineError):
                error.add_note(f"the finished trials are kept: --log {self._keep()} resumes them")

    @property
    def caveats(self) -> list[Caveat]:
        """What all the trials rest on."""
        caveats = list(self.basis.caveats) if self.basis else []
        if self._log and self.resumed:
            message = (
                f"{self.resumed} of {len(self.trials)} runs are taken from {self._log.name}. If "
                "the program has changed since, delete that file."
            )
            caveats.append(Caveat("resumed", message))
        return caveats

    def run(self, candidate: Candidate) -> Trial:
        return self._run(candidate, None, 0)

    def send_ahead(self, candidates: Sequence[Candidate]) -> None:
        """Tells which trials will be asked for next, so that Slurm can run them at once."""
        for candidate in candidates if self.options.jobs > 1 else ():
            if not self._logged[candidate.key]:
                self._bench.send_ahead(candidate)

    def round(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """One trial of each, run in shuffled order and returned in the order given."""
        # The first candidate's output is the right one.
        needs_reference = self.options.same_output and self._bench.reference is None
        order = self._orders.next(len(candidates), first_leads=needs_reference)
        trials = {}
        self.send_ahead([candidates[index] for index in order[: self.options.jobs]])
        for done, index in enumerate(order):
            trials[index] = self._run(candidates[index], self._rounds, index)
            self.send_ahead([candidates[one] for one in order[done + self.options.jobs :][:1]])
        self._rounds += 1
        return [trials[index] for index in range(len(candidates))]

    def is_job(self, candidate: Candidate) -> bool:
        """Whether a launcher runs it, and its figures come from a recording of its own."""
        return self._bench.is_job(candidate)

    def step(self, candidate: Candidate, line: Line) -> Trial | None:
        """Runs an unmeasured, unlogged command in the candidate's environment, as a build is run.
        Returns a failed trial, or None if all went well."""
        try:
            self._bench.steps.run(candidate, "build", line, "build_failed")
        except StepError as error:
            return _failed(candidate, error)
        return None

    def profile(self, candidate: Candidate) -> Profile | None:
        """One more run, with functions. Sampling costs energy, so it is no trial."""
        self._announce(candidate)
        try:
            return self._bench.measure(candidate, stacks=True)
        except StepError:
            return None

    def _run(self, candidate: Candidate, round_number: int | None, place: int) -> Trial:
        if logged := self._logged[candidate.key]:
            trial = logged.popleft()
            self.resumed += 1
        else:
            self._announce(candidate)
            began = time.monotonic()
            try:
                trial = self._trial(candidate)
            except StepError as error:
                trial = _failed(candidate, error)
            trial = trial._replace(
                round=round_number, place=place, spent_s=time.monotonic() - began
            )
            if self._log:
                self._log.append(trial.to_dict())
        self.trials.append(trial)
        self.spent_s += trial.spent_s
        self._failures += not trial.ok
        return trial

    def _keep(self) -> str:
        """Makes a log after the fact, so that Ctrl-C or a late error does not cost hours."""
        descriptor, path = tempfile.mkstemp(".jsonl", "wattline-trials-")
        os.close(descriptor)
        with closing(TrialLog(path, self._experiment)) as log:
            if self.basis:
                log.append({"basis": self.basis.to_dict()})
            for trial in self.trials:
                log.append(trial.to_dict())
        return path

    def _take_up(self, log: TrialLog) -> None:
        self.basis = log.earlier.basis
        if self.basis:
            self._bench.fix_idle(self.basis.idle)
        for trial in log.earlier.trials:
            self._logged[trial.key].append(trial)
            self._bench.reference = self._bench.reference or trial.output

    def _announce(self, candidate: Candidate) -> None:
        if progress := self.options.progress:
            done = len(self.trials)
            progress(Progress(done, self.planned, candidate.name, self._failures, self.resumed))

    def _trial(self, candidate: Candidate) -> Trial:
        profile = self._bench.measure(candidate)
        if not is_whole(profile):
            raise StepError("unmeasured", "part of the run was not seen by a sensor")
        basis = basis_of(profile, self._bench.idle)
        if self.is_job(candidate) or self.options.slurm is not None:
            basis = basis._replace(machine=cluster_of(profile))
        if self.basis is None:
            self.basis = basis
            if self._log:
                self._log.append({"basis": basis.to_dict()})
        self._check_basis(basis, self.basis)
        identity = (candidate.name, candidate.key, candidate.params)
        return Trial(*identity, output=self._bench.reference, **figures_of(profile))

    def _check_basis(self, basis: Basis, earlier: Basis) -> None:
        if not basis.is_like(earlier):
            change = f"this run is {basis.describe()}, and earlier ones {earlier.describe()}"
        elif basis.machine != earlier.machine:
            change = "earlier runs were on other hardware, or on other CPUs"
        else:
            return
        if self._log and self._log.earlier.basis:
            raise WattlineError(f"cannot resume {self._log.name}: {change}")
        raise StepError("unmeasured", change)


def _bench_for(options: TrialOptions) -> "Bench":
    """They load only on Linux."""
    if options.slurm is not None:
        from wattline.experiment.slurm import SlurmBench

        return SlurmBench(options)
    from wattline.experiment.bench import Bench

    return Bench(options)


def _failed(candidate: Candidate, failure: StepError) -> Trial:
    identity = (candidate.name, candidate.key, candidate.params)
    return Trial(*identity, failure.status, failure.error, stderr=failure.stderr)
