"""Runs a job's settings through the trial runner."""

from collections.abc import Sequence

from wattline.core.caveat import Caveat
from wattline.core.units import duration
from wattline.experiment.parameters import Params
from wattline.experiment.trials import Runner, Trial
from wattline.experiment.tuning.job import Job
from wattline.experiment.tuning.result import Tuning

_SHORT_S = 0.05


class Bench:
    def __init__(self, runner: Runner, job: Job) -> None:
        self.runner, self._job = runner, job

    def trials(self, params: Params) -> list[Trial]:
        return [self.runner.run(self._job.candidate(params))]

    def send_ahead(self, settings: Sequence[Params]) -> None:
        self.runner.send_ahead([self._job.candidate(params) for params in settings])

    def round(self, settings: Sequence[Params]) -> list[Trial]:
        return self.runner.round([self._job.candidate(params) for params in settings])

    def build(self, params: Params) -> Trial | None:
        """Returns the failure, if there is one."""
        candidate = self._job.candidate(params)
        return None if candidate.build is None else self.runner.step(candidate, candidate.build)

    def annotate(self, tuning: Tuning) -> None:
        """Says what the figures rest on."""
        basis = self.runner.basis
        assert basis
        tuning.origin, tuning.covers = basis.origin, basis.covers
        tuning.caveats += [*self.runner.caveats, *self._job.cores.caveats]
        if basis.origin == "modelled":
            message = "The ranking reflects CPU time and load only, not which instructions ran."
            tuning.caveats.append(Caveat("modelled_ranking", message))
        if (tuning.best.duration_s or 0) < _SHORT_S:
            message = (
                f"The best run takes {duration(tuning.best.duration_s)}, so starting it and the "
                "sensor's steps weigh heavily. Give the program more work."
            )
            tuning.caveats.append(Caveat("short_run", message))
