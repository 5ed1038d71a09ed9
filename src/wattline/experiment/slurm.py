"""Runs each trial as a Slurm job, through submitit. The job measures it on its own node."""

import io
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import redirect_stderr
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from wattline.core.container import Chunk
from wattline.core.errors import WattlineError
from wattline.core.extras import import_extra
from wattline.core.files import cannot_write
from wattline.core.profile import Profile
from wattline.core.recording import Recording
from wattline.experiment.bench import Bench
from wattline.experiment.candidate import Candidate
from wattline.experiment.figures import Idle, attribute_with
from wattline.experiment.templates import fill_text
from wattline.experiment.trial_log import StepError

if TYPE_CHECKING:
    from wattline.experiment.trials import TrialOptions

# A node's sensors see all its jobs, so a trial gets its nodes to itself. The signal replaces
# submitit's warning of the time limit, which would end a trial's own job steps early.
_SBATCH_DEFAULTS = {"job-name": "wattline-trial", "exclusive": True, "signal": "B:CONT@0"}
_POLL_S, _QUEUE_POLL_S = 0.1, 10.0
_FILE_LAG_S = 10.0  # a shared file system may show a result only after its job has gone


class _Order(NamedTuple):
    candidate: Candidate
    options: "TrialOptions"
    stacks: bool
    idle: Idle | None
    variables: Mapping[str, str | None]  # what undoes our own changes to the environment


class _Result(NamedTuple):
    chunks: list[Chunk] = []  # noqa: RUF012
    idle: Idle | None = None
    output: str | None = None
    failure: tuple[str, str, str] | None = None
    refusal: str | None = None


class SlurmBench(Bench):
    def __init__(self, options: "TrialOptions") -> None:
        self._submitit = import_extra("submitit", "slurm")
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise WattlineError("--slurm needs sbatch and srun, which are not on the PATH")
        for name, value in (options.slurm or {}).items():
            if not re.fullmatch(r"[a-z][a-z_-]*", name):
                raise WattlineError(f"{name!r} is no option of sbatch; write as in partition=short")
            _one_line(value)
        try:  # here, since a node's temporary folder is its own
            self._folder = os.path.abspath(tempfile.mkdtemp(prefix=".wattline-slurm-", dir="."))
        except OSError as error:
            raise cannot_write("the jobs' files in this folder", error) from None
        self._sent: defaultdict[str, deque[Any]] = defaultdict(deque)
        super().__init__(options)

    def close(self) -> None:
        for job in chain.from_iterable(self._sent.values()):
            if not isinstance(job, StepError):
                job.cancel(check=False)
        shutil.rmtree(self._folder, ignore_errors=True)
        super().close()

    def send_ahead(self, candidate: Candidate, *, stacks: bool = False) -> None:
        options = self._options
        shares_files = candidate.build or candidate.setup or options.recording is not None
        if options.jobs > 1 and shares_files:
            raise WattlineError(
                "jobs that run at once would overwrite each other's build, set-up or recording: "
                "leave --jobs out"
            )
        wanted = os.environ if options.environment is None else options.environment
        differing = {name for name, _ in os.environ.items() ^ wanted.items()}
        order = _Order(
            candidate._replace(cwd=candidate.cwd or os.getcwd()),
            options._replace(slurm=None, environment=None, progress=None, log=None),
            stacks,
            self.idle,
            {name: wanted.get(name) for name in differing},
        )
        executor = self._submitit.SlurmExecutor(self._folder)
        executor.update_parameters(
            use_srun=False,
            time=None,
            wckey=None,
            stderr_to_stdout=True,
            additional_parameters=self._sbatch_options(candidate),
        )
        try:
            with redirect_stderr(io.StringIO()):  # the error repeats it
                self._sent[candidate.key].append(executor.submit(_run_here, order))
        except self._submitit.core.utils.FailedJobError as error:
            said = re.findall(r"sbatch: (?:error: )?(.*)", str(error))
            refusal = StepError("failed", f"sbatch refused the job: {'; '.join(said) or error}")
            self._sent[candidate.key].append(refusal)

    def measure(self, candidate: Candidate, *, stacks: bool = False) -> Profile:
        jobs = self._sent[candidate.key]
        if not jobs:
            self.send_ahead(candidate, stacks=stacks)
        if isinstance(jobs[0], StepError):
            raise jobs.popleft()
        arrived = _wait(jobs[0])  # it stays in the queue meanwhile, so that Ctrl-C cancels it
        job = jobs.popleft()
        log = (job.stdout() or "").strip()
        if self._options.show_output:
            os.write(2, f"{log}\n".encode())
        if not arrived:
            raise StepError("failed", f"Slurm job {job.job_id} ended with no result", log[-1000:])
        try:
            result: _Result = job.result()
        except self._submitit.core.utils.FailedJobError:
            raise StepError("failed", f"Slurm job {job.job_id} failed", log[-1000:]) from None
        if result.refusal:
            raise WattlineError(result.refusal)
        if result.failure:
            raise StepError(*result.failure)
        self.require_output(result.output)
        self.idle = self.idle or result.idle
        return attribute_with(Recording(result.chunks), self.idle)

    def _sbatch_options(self, candidate: Candidate) -> dict[str, str | bool]:
        params = {name: str(value) for name, value in candidate.params.items()}
        chosen: dict[str, str | bool] = dict(_SBATCH_DEFAULTS)  # type: ignore[arg-type]
        for name, value in (self._options.slurm or {}).items():
            chosen[name.replace("_", "-")] = _one_line(fill_text(value, params)) or True
        return {name: value for name, value in chosen.items() if value != "no"}


def _one_line(value: str) -> str:
    if not value.isprintable():
        raise WattlineError(f"an option of sbatch cannot hold {value!r}")
    return value


def _wait(job: Any) -> bool:
    """submitit asks `sacct` whether a job has died, which many clusters lack; `squeue` knows."""
    asked_at, gone_at = time.monotonic(), None
    while not job.paths.result_pickle.exists():
        now = time.monotonic()
        if gone_at is not None and now > gone_at + _FILE_LAG_S:
            return False
        if gone_at is None and now > asked_at + _QUEUE_POLL_S:
            asked_at, gone_at = now, now if _has_left_the_queue(job.job_id) else None
        time.sleep(_POLL_S)
    return True


def _has_left_the_queue(job_id: str) -> bool:
    answer = subprocess.run(
        ["squeue", "--noheader", "--jobs", job_id], capture_output=True, text=True, check=False
    )
    return "Invalid job id" in answer.stderr if answer.returncode else not answer.stdout.strip()


def _run_here(order: _Order) -> _Result:
    """On the job's first node."""
    changed = {**os.environ, **order.variables}
    environment = {name: value for name, value in changed.items() if value is not None}
    bench = Bench(order.options._replace(environment=environment))
    try:
        if order.idle:
            bench.fix_idle(order.idle)
        nodes = bench.measure(order.candidate, stacks=order.stacks).recording.nodes
    except StepError as error:
        return _Result(failure=(error.status, error.error, error.stderr))
    except WattlineError as error:
        return _Result(refusal=str(error))
    finally:
        bench.close()
    chunks = [chunk for index, node in enumerate(nodes) for chunk in node.chunks(index)]
    return _Result(chunks, bench.idle, bench.reference)
