"""Everything that `profile` adds to `run`: stack samplers, symbols and source text."""

import time
from collections.abc import Callable

from wattline.record.activity import CALM_S
from wattline.record.cpython.sampler import PERIOD_S, PythonSampler
from wattline.record.journal import Journal
from wattline.record.managed.tracer import Tracer
from wattline.record.native.modules import Modules
from wattline.record.native.sampler import NativeSampler
from wattline.record.pacer import Paced
from wattline.record.sources import Sources
from wattline.record.tree import ProcessTree


class Stacks:
    def __init__(self, journal: Journal, tree: ProcessTree, *, keep_source: bool) -> None:
        self._journal = journal
        self._tree = tree
        self._sources = Sources(journal) if keep_source else None
        self._modules = Modules(journal)
        self._python = PythonSampler(journal, tree)
        self.native = NativeSampler(journal, self._modules, self._python)
        self._tracer = Tracer(journal, tree, self.native)
        self._python_job = self._job(self._sample_python, budget=0.1)
        self._python.when_expecting = self._python_job.run_soon

    def attach(self) -> None:
        for pid in self._tree.members:
            self.native.adopt_process(pid)
            if engine := self.native.engines.of(pid):
                engine.report_attached()
        self._python.sample(time.monotonic_ns())  # finding an interpreter is slow the first time

    def jobs(self, *, has_perf: bool) -> list[Paced]:
        self._python.is_told = has_perf
        if has_perf:
            return [self._python_job]
        discovery = Paced(self._tree.discover, PERIOD_S, budget=0.02)
        return [self._python_job, self._job(self._tracer.sample, budget=0.15), discovery]

    def name_new_code(self) -> None:
        """Done as the run goes, so that a recorder that is killed leaves names behind."""
        self._modules.name_cheaply()
        self._keep_sources()

    def finish(self) -> None:
        self._tracer.close()
        self._tracer.collect()
        self.native.engines.close()
        self._modules.name_fully(self._python.sampled_ns / self.native.period_ns)
        self._keep_sources()
        self.native.report()

    def close(self) -> None:
        self._tracer.close()
        self.native.engines.close()
        self._python.close()
        self._modules.close()

    def _sample_python(self, now: int) -> None:
        self._python.sample(now)
        self._python_job.rest_s = 0 if self._python.has_work else CALM_S

    def _job(self, sample: Callable[[int], None], budget: float) -> Paced:
        """Samplers read memory that may hold anything, and the energy must outlast their errors."""

        def attempt(now: int) -> None:
            try:
                sample(now)
            except Exception as error:
                message = f"Some stacks are missing: a sampler failed ({type(error).__name__})."
                self._journal.caveat("sampler_failed", message)

        return Paced(attempt, PERIOD_S, budget)

    def _keep_sources(self) -> None:
        frames, self._journal.new_frames = self._journal.new_frames, []
        if self._sources:
            self._sources.keep(frames)
