"""One search from start to end: the default, the trials, the finalists and the verdict."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from statistics import median_low
from typing import NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.units import duration, quantity
from wattline.experiment.parameters import Params, describe
from wattline.experiment.statistics import (
    FINAL_RISK,
    Estimate,
    early_risk,
    paired_ratio,
    unpaired_ratio,
)
from wattline.experiment.trial_log import Trial, cause_in
from wattline.experiment.tuning.bench import Bench
from wattline.experiment.tuning.goal import Goal
from wattline.experiment.tuning.result import Setting, Tuning
from wattline.experiment.tuning.search import Search
from wattline.experiment.tuning.space import Point, Space

# The trials of a setting; or those of an equivalent setting that was asked for before.
Costs = Callable[[Params], list[Trial]]

_SMALL_SPACE, _USUAL_TRIALS = 100, 50
_TRIES_PER_TRIAL = 4  # a setting that proves to be one already tried spends no trial
_MOST_HEATS = 3
_NEGLIGIBLE = 0.01  # a gain that cannot be larger is not worth more rounds


class Effort(NamedTuple):
    trials: int | None = None
    finalists: int = 3
    rounds: int = 16  # at most, in which the finalists and the default run again; 0 for none
    seed: int | None = None

    def validate(self) -> None:
        least = {"trials": 1, "finalists": 1, "rounds": 0, "seed": 0}
        for name, value in self._asdict().items():
            if value is not None and value < least[name]:
                raise WattlineError(f"{name} must be {least[name]} or more, not {value}")

    def budget(self, space: Space, extra: int = 0) -> int:
        small = space.size is not None and space.size <= _SMALL_SPACE
        most = math.inf if space.size is None else space.size + extra
        return int(min(self.trials or (most if small else _USUAL_TRIALS), most))


class Study:
    """Without a bench to run things on, `costs` is all there is, and nothing is measured again."""

    def __init__(
        self, space: Space, costs: Costs, goal: Goal, effort: Effort, bench: Bench | None = None
    ) -> None:
        self._space, self._trials, self._goal, self._bench = space, costs, goal, bench
        self._effort = effort
        self._settings: dict[str, Setting] = {}  # by name, as are those below
        self._names: dict[Point, str] = {}
        self._penalised: dict[Point, float] = {}
        self._penalised_from_s: float | None = None
        self._queue: list[Point] = []  # chosen, and not yet in
        self._first: dict[str, list[Trial]] = {}
        self._heats: list[dict[str, list[Trial]]] = []  # another follows one that all rivals fail
        self._risk = FINAL_RISK
        self._default: str | None = None
        self._last_words = ""

    def run(
        self, default: Params | None, at: Point | None = None, starts: Sequence[Point] = ()
    ) -> Tuning:
        """`at` is the default's place in the space, if it has one. `starts` are tried next."""
        outside = int(default is not None and at is None)
        budget = self._effort.budget(self._space, outside)
        contenders = min(self._effort.finalists + (default is not None), budget)
        if self._bench:
            self._bench.runner.planned = budget + contenders * self._effort.rounds
        if default is not None:
            self._default = self._try(default, at)
            self._require_default()
        search = Search(self._space, budget - outside, self._effort.seed or 0)
        waiting = (point for point in (*starts, *search.in_full) if point not in self._names)
        in_vain = 0
        for _ in range(budget * _TRIES_PER_TRIAL):
            known = len(self._settings)
            if known >= budget:
                break
            # Changes that make no difference look safe to the model, and it would keep to them.
            self._fill_queue(search, waiting, budget - known, afar=in_vain % 3 == 2)
            if not self._queue:
                break
            point = self._queue.pop(0)
            self._try(self._space.params(point), point)
            in_vain = in_vain + 1 if len(self._settings) == known else 0
        self._require_success()
        return self._result(*self._final())

    def _fill_queue(self, search: Search, waiting: Iterator[Point], left: int, afar: bool) -> None:
        """A setting that is under way is taken to be middling, so the next is sought elsewhere."""
        at_once = self._bench.runner.options.jobs if self._bench else 1
        while len(self._queue) < min(at_once, left):
            point = next(waiting, None)
            if point is None:
                costs = self._costs()
                if self._queue:
                    costs = costs | dict.fromkeys(self._queue, median_low(costs.values() or [1.0]))
                point = search.propose(costs, afar)
            if point is None:
                return
            if point not in self._queue:
                self._queue.append(point)
                if self._bench and at_once > 1:
                    self._bench.send_ahead([self._space.params(point)])

    def _try(self, params: Params, point: Point | None) -> str:
        trials = self._trials(params)
        name = trials[0].name
        if name not in self._settings:
            self._settings[name], self._first[name] = self._setting(trials), trials
        if point is not None:
            self._names[point] = name
        return name

    def _setting(self, trials: list[Trial]) -> Setting:
        setting = Setting.of(trials)
        for trial in trials:
            self._last_words = cause_in(trial.stderr) or self._last_words
        if setting.status == "ok" and self._goal.cost(setting) == math.inf:
            error = "its run was too short for the sensor to see"
            return Setting(setting.params, runs=setting.runs, status="unmeasured", error=error)
        return setting

    def _costs(self) -> dict[Point, float]:
        """Those of new trials are added; all are worked out anew if the reference has changed."""
        known, reference_s = self._penalised, self._reference_s()
        if reference_s != self._penalised_from_s:
            known.clear()
        self._penalised_from_s = reference_s
        for point, name in islice(self._names.items(), len(known), None):
            known[point] = self._goal.penalised(self._settings[name], reference_s)
        return known

    def _reference(self) -> str | None:
        """The setting that the others are held against: the default, or else the fastest."""
        if self._default is not None or self._goal.max_slowdown is None:
            return self._default
        return min(self._settings, key=self._duration_s, default=None)

    def _duration_s(self, name: str) -> float:
        return self._settings[name].duration_s or math.inf

    def _reference_s(self) -> float | None:
        reference = self._reference()
        return None if reference is None else self._settings[reference].duration_s

    def _ranked(self, names: Sequence[str], reference_s: float | None) -> list[str]:
        """Those that succeeded: the cheapest within the caps first, then the nearest to them."""
        goal, settings = self._goal, self._settings
        return sorted(
            (name for name in names if settings[name].status == "ok"),
            key=lambda name: (
                goal.overshoot(settings[name], reference_s),
                goal.cost(settings[name]),
            ),
        )

    def _final(self) -> tuple[str, float | None]:
        """The winner, and the time from which its slow-down is counted. The cheapest of many
        noisy trials was partly lucky, so only fresh runs decide."""
        reference, reference_s = self._reference(), self._reference_s()
        ranked = self._ranked(list(self._settings), reference_s)
        waiting = [name for name in ranked if name != reference]
        while self._bench and self._effort.rounds and len(self._heats) < _MOST_HEATS:
            rivals, waiting = waiting[: self._effort.finalists], waiting[self._effort.finalists :]
            names = [*filter(None, [reference]), *rivals]
            self._run_heat(self._bench, names)
            if reference is not None:
                reference_s = self._settings[reference].duration_s or reference_s
            ranked = self._ranked(names, reference_s)
            standing = [name for name in ranked if self._is_within(name, reference_s)]
            if not waiting or set(standing) & set(rivals):
                break
        if not ranked:
            errors = {self._settings[name].error for name in self._heats[-1]}
            raise self._failure(f"every finalist failed when it was run again: {errors.pop()}")
        if not self._is_within(ranked[0], reference_s):
            nearest = self._settings[ranked[0]]
            raise WattlineError(
                f"no setting that was tried is within the cap; the nearest, {ranked[0]}, draws "
                f"{quantity(nearest.power_w, 'W')} and takes {duration(nearest.duration_s)}"
            )
        return ranked[0], reference_s

    def _is_within(self, name: str, reference_s: float | None) -> bool:
        return self._goal.overshoot(self._settings[name], reference_s) <= 1

    def _run_heat(self, bench: Bench, names: list[str]) -> None:
        """Interleaved rounds, until the gain is clear. A setting that fails is out."""
        runs: dict[str, list[Trial]] = {name: [] for name in names}
        self._heats.append(runs)
        for count in range(1, self._effort.rounds + 1):
            trials = bench.round([self._settings[name].params for name in names])
            for name, trial in zip(names, trials, strict=True):
                runs[name].append(trial)
                self._settings[name] = self._setting(runs[name])
            self._require_default()
            names = [name for name in names if self._settings[name].status == "ok"]
            risk = early_risk(count) if count < self._effort.rounds else None
            if not names or (risk and self._is_settled(names, risk)):
                self._risk = risk or FINAL_RISK
                return
        self._risk = FINAL_RISK

    def _is_settled(self, names: list[str], risk: float) -> bool:
        gain = self._gain(self._ranked(names, self._reference_s())[0], risk)
        if gain is None or gain.low is None:
            return True
        return gain.is_clear_of(1) or gain.is_above(1 - _NEGLIGIBLE)

    def _gain(self, best: str, risk: float) -> Estimate | None:
        if self._default is None:
            return None
        if best == self._default:
            return Estimate(1.0)
        runs = self._heats[-1] if self._heats else self._first
        a, b = ([*map(self._goal.cost, runs[name])] for name in (self._default, best))
        if min(len(a), len(b)) < 2 or math.inf in (*a, *b):
            default, winner = (self._settings[name] for name in (self._default, best))
            return Estimate(self._goal.cost(winner) / self._goal.cost(default))
        ratio = paired_ratio if self._heats else unpaired_ratio
        return ratio(a, b, risk / (len(runs) - 1))  # shared among all that could have won

    def _result(self, best: str, reference_s: float | None) -> Tuning:
        settings = list(self._settings.values())
        exhaustive = len(self._names) == self._space.size
        return Tuning(
            self._goal,
            self._settings[best],
            settings,
            [one for name, one in self._settings.items() if any(name in h for h in self._heats)],
            None if self._default is None else self._settings[self._default],
            self._gain(best, self._risk),
            reference_s,
            self._space.size,
            exhaustive,
            caveats=self._caveats(settings, exhaustive),
        )

    def _caveats(self, settings: list[Setting], exhaustive: bool) -> list[Caveat]:
        caveats = []
        if failed := [one for one in settings if one.status != "ok"]:
            message = f"{len(failed)} of {len(settings)} settings failed, such as"
            example = f"{describe(failed[0].params)}: {failed[0].error}"
            caveats.append(Caveat("failed_trials", f"{message} {example}."))
        if not exhaustive:
            message = "Only part of the space was tried; more --trials may find a better setting."
            caveats.append(Caveat("partial_search", message))
        return caveats

    def _require_default(self) -> None:
        if self._default is not None and (error := self._settings[self._default].error):
            raise self._failure(f"the default, {self._default}, failed: {error}")

    def _require_success(self) -> None:
        errors = Counter(setting.error for setting in self._settings.values())
        if None not in errors:
            ((commonest, count),) = errors.most_common(1)
            which = "" if count == errors.total() else f" in {count} of them"
            raise self._failure(f"all {errors.total()} trials failed{which}: {commonest}")

    def _failure(self, message: str) -> WattlineError:
        return WattlineError(f"{message} ({self._last_words})" if self._last_words else message)
