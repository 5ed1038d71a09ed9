"""Applies a counter power model to a recording: to the total, and to the split of any total."""

from collections.abc import Callable, Iterator

import numpy as np

from wattline.analysis.counters import counts_by_cost
from wattline.analysis.load import Load
from wattline.analysis.rates import frequency_hz, program_rates, with_cpu_time
from wattline.analysis.segments import Segments
from wattline.analysis.sharing import mean_over
from wattline.analysis.slices import spread
from wattline.analysis.tasks import Tasks
from wattline.analysis.watts import Weights
from wattline.core.arrays import Floats, distinct, ratio, sums
from wattline.core.caveat import Caveat, listed
from wattline.core.counters import CLOCK_CYCLES
from wattline.core.curve import PowerCurve
from wattline.core.errors import WattlineError
from wattline.core.recording import NodeRecording
from wattline.core.units import quantity
from wattline.models import formula as arithmetic
from wattline.models.formula import Activity
from wattline.models.power_model import (
    CPU_TIME,
    FREQUENCY,
    PowerModel,
    lacking,
    parse_model,
    recorded_name,
)

_LEAST_WEIGHT = 0.05  # of the mean: no work is free
_MARGIN = 0.1  # of a range, on each side
_NOTABLE_SHARE = 0.1
_CHECK_WINDOW_S, _FEWEST_WINDOWS = 0.1, 10
_ROUNDING = 1e-3
_CLEARLY_WORSE, _NOISE = 2.0, 0.1


def pricing_of(
    node: NodeRecording, tasks: Tasks, load: Load, caveats: list[Caveat]
) -> "Pricing | None":
    """None if the recording lacks what its model needs, and may do without the model."""
    fact = node.facts["power_model"]
    model = parse_model(fact["model"], f"{fact['name']}, as kept in the recording,")
    counts = with_cpu_time(node, load.slices, counts_by_cost(node, tasks, load.slices))
    if problem := lacking(model, counts):
        message = f"the model {fact['name']} needs {problem}, which the recording does not have"
        if fact.get("required"):
            raise WattlineError(
                f"{message}. Record again with `--model`, or fit one with `--counters {CPU_TIME}`"
            )
        caveats.append(Caveat("model_unused", f"No power model was used: {message}."))
        return None
    pricing = Pricing(node, tasks, load, model, counts, caveats)
    caveats += pricing.doubts(str(fact["name"]))
    return pricing


class Pricing:
    """`watts` is the whole machine's power in each of the load's intervals."""

    def __init__(
        self,
        node: NodeRecording,
        tasks: Tasks,
        load: Load,
        model: PowerModel,
        counts: dict[str, Floats],
        caveats: list[Caveat],
    ) -> None:
        self._node, self._tasks, self._load, self._model = node, tasks, load, model
        self._caveats = caveats
        own = program_rates(load.slices, counts, load.times)
        self._busy = own[CPU_TIME]
        cpu_s = counts[CPU_TIME].sum() or 1.0
        # Other processes are not counted, so they are taken to do the usual work.
        self._usual = model.per_cpu_s or {
            name: amounts.sum() / cpu_s for name, amounts in self._as_modelled(counts).items()
        }
        rates = {
            name: rate + load.others_cpus * self._usual[name]
            for name, rate in self._as_modelled(own).items()
        }
        self._activity = Activity(rates, *self._operating_point(own))
        self._shares = self._formula_shares()
        resting = self._activity._replace(rates={name: 0 * rates[name] for name in rates})
        idle_w = float(self._watts(resting).min())
        self.watts = np.maximum(self._watts(self._activity), idle_w)
        self.curve = PowerCurve((idle_w,), *model.error_range, model.covers)

    def _as_modelled(self, recorded: dict[str, Floats]) -> dict[str, Floats]:
        """Under the model's names, and in its units."""
        units = self._model.units or {}
        return {
            name: recorded[recorded_name(event)] * units.get(name, 1.0)
            for name, event in self._model.counters.items()
        }

    def _operating_point(self, own: dict[str, Floats]) -> tuple[Floats, Floats]:
        hz = frequency_hz(own, CLOCK_CYCLES if CLOCK_CYCLES in own else "cycles")
        trained = [one.conditions.get(FREQUENCY, (np.nan,))[0] for one in self._model.formulas]
        hz = np.where(np.isnan(hz), min(trained), hz)
        if not self._model.voltages:
            return hz, np.full(len(hz), np.nan)
        return hz, np.interp(hz, *np.transpose(self._model.voltages))

    def _formula_shares(self) -> Floats:
        """Between two formulas' frequencies, each has a share in an interval's power."""
        formulas, hz = self._model.formulas, self._activity.frequency_hz
        if len(formulas) == 1:
            return np.ones((1, len(hz)))
        middles = np.array([np.mean(one.conditions[FREQUENCY]) for one in formulas])
        order = np.sort(middles)
        return np.array([np.interp(hz, order, 1.0 * (order == middle)) for middle in middles])

    def _watts(self, activity: Activity) -> Floats:
        each = [arithmetic.watts(formula, activity) for formula in self._model.formulas]
        return np.asarray(np.sum(self._shares * each, axis=0))

    def weights(
        self,
        segments: Segments,
        edges: Floats,
        measured_j: Floats | None,
        refine: Callable[[Segments], Weights],
    ) -> Weights:
        """Relative watts by the model, refined by what the sensor can add to it.

        `measured_j` is the energy above idle between `edges`, where there is a sensor.
        """
        if not segments.cpu_s.any():
            return refine(segments)
        joules, others_w = self._segment_joules(segments)
        mean_w = joules.sum() / segments.cpu_s.sum()
        if mean_w <= 0:
            return refine(segments)
        relative = np.maximum(ratio(joules, segments.cpu_s) / mean_w, _LEAST_WEIGHT)
        others = max(others_w / mean_w, _LEAST_WEIGHT)
        if measured_j is not None:
            self._caveats.append(self._agreement(float(measured_j.sum())))
            if self._is_belied(segments, relative, others, edges, measured_j):
                message = (
                    "The power model follows the sensor clearly worse than CPU time alone does, "
                    "so it had no say in the split."
                )
                self._caveats[-1] = Caveat("model_unused", message)
                return refine(segments)
        refined = refine(segments._replace(cpu_s=segments.cpu_s * relative))
        tells_apart = bool(np.ptp(relative[segments.cpu_s > 0]) > _ROUNDING)
        return refined._replace(
            segment=relative * refined.segment,
            others=others if refined.others == 1.0 else refined.others,
            fitted=refined.fitted or tells_apart,
            inseparable=() if tells_apart else refined.inseparable,
        )

    def _segment_joules(self, segments: Segments) -> tuple[Floats, float]:
        """Each counter's watts go to whoever caused its counts. Also gives others' watts a CPU."""
        counts = with_cpu_time(
            self._node, segments, counts_by_cost(self._node, self._tasks, segments)
        )
        times, formulas = self._load.times, self._model.formulas
        each = [arithmetic.watts_by_counter(formula, self._activity) for formula in formulas]
        joules, others_w = np.zeros(len(segments.cpu_s)), np.zeros(len(self.watts))
        for name, amounts in self._as_modelled(counts).items():
            parts = zip(self._shares, each, strict=True)
            watts = np.sum([share * one.get(name, 0.0) for share, one in parts], axis=0)
            price = ratio(watts, self._activity.rates[name])
            joules += amounts * mean_over(segments.start, segments.end, times, price)
            others_w += price * self._usual[name]
        busy_s = (self._busy + self._load.others_cpus) * np.diff(times)
        return joules, float(np.average(others_w, weights=busy_s + 1e-12))

    def _is_belied(
        self, segments: Segments, relative: Floats, others: float, edges: Floats, joules: Floats
    ) -> bool:
        window = ((edges[1:] + edges[:-1]) / 2 // _CHECK_WINDOW_S).astype(np.int64)
        if len(distinct(window)) < _FEWEST_WINDOWS:
            return False
        measured, others_s = sums(window, joules), self._load.others(edges)

        def error(cpu_s: Floats, others_weight: float) -> float:
            own = spread(segments.start, segments.end, cpu_s, edges)
            claims = sums(window, own + others_weight * others_s)
            return float(abs(measured - claims * measured.sum() / claims.sum()).sum())

        plain = max(error(segments.cpu_s, 1.0), _NOISE / _CLEARLY_WORSE * measured.sum())
        return error(segments.cpu_s * relative, others) > _CLEARLY_WORSE * plain

    def _agreement(self, measured_j: float) -> Caveat:
        modelled_j = float((self.watts - self.curve.watts[0]) @ np.diff(self._load.times))
        return Caveat(
            "model_split",
            "The total is measured, and a power model shapes its split. Above idle, the model "
            f"gives {quantity(modelled_j, 'J')} where the sensor saw {quantity(measured_j, 'J')}.",
        )

    def doubts(self, name: str) -> Iterator[Caveat]:
        model, machine = self._model, self._node.machine
        if model.cpu_name is None:
            message = (
                f"The model {name} does not say which CPU it was fitted on. It holds only there, "
                "and only if its counters were in counts a second for the whole machine."
            )
            yield Caveat("model_other_cpu", message)
        elif (model.cpu_name, model.cpus or machine.cpus) != (machine.cpu_name, machine.cpus):
            trained = f"{model.cpus} CPUs of {model.cpu_name}" if model.cpus else model.cpu_name
            message = (
                f"The model {name} was fitted on another machine, with {trained}; this run had "
                f"{machine.cpus} of {machine.cpu_name or 'an unknown CPU'}. Its stated error does "
                "not hold here."
            )
            yield Caveat("model_other_cpu", message)
        if strays := list(self._strays()):
            message = (
                f"The run is outside the range that the model {name} was trained on, so its "
                f"stated error does not hold: {listed(strays, 3)}."
            )
            yield Caveat("model_out_of_range", message)

    def _strays(self) -> Iterator[str]:
        formulas, activity = self._model.formulas, self._activity
        spans = {name: [one.rates[name] for one in formulas] for name in activity.rates}
        values = dict(activity.rates)
        if all(FREQUENCY in one.conditions for one in formulas):
            spans["frequency"] = [one.conditions[FREQUENCY] for one in formulas]
            values["frequency"] = activity.frequency_hz
        seconds = np.diff(self._load.times)
        for name, value in values.items():
            low, high = np.min(spans[name]), np.max(spans[name])
            margin = _MARGIN * (high if name == "frequency" else high - low)
            for side, limit, beyond in (("above", high, value - high), ("below", low, low - value)):
                if (share := seconds[beyond > margin].sum() / seconds.sum()) > _NOTABLE_SHARE:
                    yield f"{name} {side} {limit:.3g}/s for {share:.0%} of the time"
