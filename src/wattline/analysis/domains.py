"""Each domain's energy over the run, and which domains make up the total."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wattline.analysis.energy import Series, gaps_of, integrate
from wattline.analysis.load import Load
from wattline.analysis.nesting import Outer, choose_system, covers_cpu, nest_in_platform
from wattline.analysis.slow import SLOW_S, without_lag
from wattline.core.arrays import Flags, Floats, distinct, grouped, running_total
from wattline.core.caveat import Caveat
from wattline.core.curve import PowerCurve
from wattline.core.domain import Domain
from wattline.core.recording import NodeRecording
from wattline.core.schema import PAUSE_ASKED, PAUSE_SUSPEND, PAUSES, READINGS
from wattline.core.units import duration, quantity

if TYPE_CHECKING:
    from wattline.analysis.pricing import Pricing

MODELLED = Domain("cpu-model", "cpu", "model", kind="power", resolution_s=0.1, origin="modelled")
LEARNED = MODELLED._replace(name="counter-model")
_MODELS = (MODELLED.name, LEARNED.name)
_LEAST_UPDATES = 5
_ENOUGH_UPDATES = 20
_DISAGREEMENT = 0.15
_REACH_UPDATES = 1.5
_METHODS = {
    "counter": "counter",
    "power": "integrated power",
    "mean": "interval means",
    "held": "power held until it changes",
    "steps": "energy per interval",
}


class Channel(NamedTuple):
    domain: Domain
    number: int  # of its first series in the recording; -1 if it was derived
    series: Series
    method: str
    idle_w: float = 0.0  # a model's own, as is the next
    error_range: tuple[float, float] | None = None


class Channels:
    """With no `load`, the node is a log that was imported alone, and nothing is modelled."""

    def __init__(
        self,
        node: NodeRecording,
        load: Load | None,
        caveats: list[Caveat],
        pricing: "Pricing | None" = None,
    ) -> None:
        self._node = node
        self._load = load
        self._caveats = caveats
        self.asked_pauses = _pauses(node, PAUSE_ASKED)
        self.paused_s = np.ptp(np.clip(self.asked_pauses, 0, node.duration_s), axis=1).sum()
        self._expected_s = node.duration_s - self.paused_s
        self.all = self._measured()
        self._aside = {one.domain.name for one in self.all if one.domain.shown_only}
        self._choose_system()
        if load and not any(covers_cpu(one.domain) for one in self._outer()):
            self._add_model(load, pricing)
        self._nest()
        self._counted_names = {
            one.domain.name for one in self.all if not one.domain.inside
        } - self._aside
        for name in [one.domain.name for one in self.all]:
            if name in self._counted_names:
                self._settle(name)
        self.counted = [one for one in self.all if one.domain.name in self._counted_names]
        self._note_limits()

    def is_counted(self, channel: Channel) -> bool:
        return any(channel is one for one in self.counted)

    def parts(self, channel: Channel) -> list[Channel]:
        """What a counted domain is attributed as: inner sensors shape an outer one's split."""
        inner = self._inside(channel)
        if not any(one.method == "difference" for one in inner):
            return [channel]
        parts = [part for one in inner for part in self.parts(one)]
        is_whole = channel.domain.component in ("system", "platform")
        is_mixed = len({part.domain.component == "gpu" for part in parts}) > 1
        fits = sum(one.series.total_j for one in inner) <= channel.series.total_j * (1 + 1e-9)
        return parts if fits and (is_whole or is_mixed) else [channel]

    def gaps(self, edges: Floats) -> Floats:
        """When a part of the total went unseen, as (start, end) rows of these edges."""
        read = [one for one in self.counted if one.series.total_seen_s]
        return gaps_of(saw_all(read, edges), edges, self.asked_pauses)

    def _inside(self, outer: Channel) -> list[Channel]:
        return [channel for channel in self.all if channel.domain.inside == outer.domain.name]

    def _outer(self) -> list[Outer]:
        return [
            Outer(one.domain, one.series.total_j, one.series.total_seen_s)
            for one in self.all
            if not one.domain.inside
            and one.series.total_seen_s
            and one.domain.name not in self._aside
        ]

    def _move(self, inside: Mapping[str, str | None]) -> None:
        self.all = [
            one._replace(
                domain=one.domain._replace(inside=inside.get(one.domain.name, one.domain.inside))
            )
            for one in self.all
        ]

    def _change(self, name: str, series: Series) -> None:
        self.all = [
            one._replace(series=series) if one.domain.name == name else one for one in self.all
        ]

    def _measured(self) -> list[Channel]:
        node = self._node
        readings = node.table(READINGS)
        suspends = _pauses(node, PAUSE_SUSPEND)
        if len(suspends):
            message = "The machine was suspended during the run; that time is not counted."
            self._caveats.append(Caveat("suspended", message))
        views: dict[str, list[Channel]] = {}
        rows_of, none = grouped(readings["domain"]), np.zeros(0, np.int64)
        last = None
        for index, domain in enumerate(node.domains):
            mine = rows_of.pop(index, none)
            times = node.seconds(readings["time"][mine])
            series = integrate(domain, times, readings["value"][mine], node.duration_s, suspends)
            if self._load and domain.resolution_s >= SLOW_S:
                series = series.reaching(node.duration_s, _REACH_UPDATES * domain.resolution_s)
                series = series.coarsened(domain.resolution_s)
            series = series.within(node.duration_s, self.asked_pauses)
            if last:  # sensors that are read together need their times only once
                pairs = zip(last, series, strict=True)
                series = Series._make(
                    old if np.array_equal(old, new) else new for old, new in pairs
                )
            last, method = series, _METHODS[domain.read_as or domain.kind]
            views.setdefault(domain.name, []).append(Channel(domain, index, series, method))
        return [self._best_view(*channels) for channels in views.values()]

    def _best_view(self, counter: Channel, power: Channel | None = None) -> Channel:
        if power is None or not power.series.total_seen_s:
            return counter
        too_short = self._node.duration_s < _LEAST_UPDATES * counter.domain.resolution_s
        if too_short or counter.series.total_seen_s < power.series.total_seen_s / 2:
            return power._replace(number=counter.number)
        counter_w, power_w = (
            view.series.total_j / view.series.total_seen_s for view in (counter, power)
        )
        long_enough = self._node.duration_s > _ENOUGH_UPDATES * counter.domain.resolution_s
        if long_enough and abs(counter_w - power_w) > _DISAGREEMENT * max(counter_w, power_w):
            message = (
                f"{counter.domain.name}'s energy counter, which is used, gives "
                f"{quantity(counter.series.total_j, 'J')}, but its power readings add up to "
                f"{quantity(power.series.total_j, 'J')}."
            )
            self._caveats.append(Caveat("sensor_disagreement", message))
        return counter

    def _add_model(self, load: Load, pricing: "Pricing | None") -> None:
        curve = pricing.curve if pricing else self._node.curve
        watts = pricing.watts if pricing else modelled_watts(self._node, load)
        domain, method = (LEARNED, "model of counters") if pricing else (MODELLED, "model of load")
        series = Series(load.times, running_total(watts * np.diff(load.times)), load.times)
        series = series.within(self._node.duration_s, self.asked_pauses)
        # The model is of a whole machine but for its GPUs, so no other CPU-side sensor adds to it.
        self.all = [
            channel._replace(domain=channel.domain._replace(inside=domain.name))
            if channel.domain.component != "gpu"
            and not channel.domain.inside
            and channel.domain.name not in self._aside
            else channel
            for channel in self.all
        ]
        idle_w, error_range = float(curve.watts[0]), (curve.low, curve.high)
        self.all.insert(0, Channel(domain, -1, series, method, idle_w, error_range))
        self._caveats.extend(model_caveats(curve, "counters" if pricing else "load"))

    def _choose_system(self) -> None:
        """Sets all but one whole-system meter aside, and frees what they were said to hold."""
        loose = {
            one.domain.name
            for one in self.all
            if one.domain.component == "system"
            or (one.domain.component == "platform" and not one.series.total_seen_s)
        }
        self._move({one.domain.name: None for one in self.all if one.domain.inside in loose})
        chosen, objections = choose_system(self._outer(), self._expected_s if self._load else 0.0)
        for name, objection in objections.items():
            self._caveats.append(Caveat("system_uncounted", f"{name} is not counted: {objection}."))
        self._aside |= {one.domain.name for one in self.all if one.domain.component == "system"} - {
            chosen
        }

    def _nest(self) -> None:
        nesting = nest_in_platform(self._outer())
        self._aside |= nesting.aside
        self._move(nesting.inside)

    def _named(self, name: str) -> Channel:
        return next(one for one in self.all if one.domain.name == name)

    def _settle(self, name: str) -> None:
        """Makes a domain, and each level within it, the sum of its inner domains and a rest."""
        outer = self._named(name)
        is_whole = outer.domain.component in ("system", "platform")
        has_gaps = outer.series.total_seen_s < self._node.duration_s * (1 - 1e-9)
        for one in self._inside(outer):
            if is_whole and has_gaps and outer.series.total_seen_s:
                self._change(one.domain.name, one.series.only_while(outer.series))
            self._settle(one.domain.name)
        inner = [one.series for one in self._inside(outer) if one.series.total_seen_s]
        if outer.domain.origin != "measured":
            return
        series = outer.series
        is_slow = outer.domain.resolution_s >= SLOW_S
        if self._load and is_slow and not has_gaps and outer.domain.component != "gpu":
            series = without_lag(series, outer.domain.resolution_s, inner, self._load)
            self._change(name, series)
        if not inner:
            return
        rest = series._replace(joules=never_falling(series.joules - _sum_at(series.times, inner)))
        self._add_rest(outer, rest)
        if self._load and is_slow:
            times = distinct(np.concatenate([one.times for one in (rest, *inner)]))
            joules = _sum_at(times, [rest, *inner])
            if joules[-1] <= series.total_j * (1 + 1e-9):
                seen_s = np.interp(times, series.times, series.seen_s)
                self._change(name, Series(times, joules, seen_s))

    def _add_rest(self, outer: Channel, series: Series) -> None:
        name = outer.domain.name
        name = name.replace("package", "rest") if name.startswith("package") else "rest"
        is_outermost = outer.domain.name in self._counted_names
        taken = any(one.domain.name == name for one in self.all)
        if taken or (name == "rest" and not is_outermost):
            name = f"rest of {outer.domain.name}"
        domain = outer.domain._replace(name=name, inside=outer.domain.name)
        if domain.component == "system":
            domain = domain._replace(component="other")
        after = max(i for i, one in enumerate(self.all) if one.domain.inside == outer.domain.name)
        self.all.insert(after + 1, Channel(domain, -1, series, "difference"))

    def _note_limits(self) -> None:
        node, expected_s = self._node, self._expected_s
        self._caveats.extend(missing_caveats(node.facts))
        for channel in self.all:
            name, seen_s = channel.domain.name, channel.series.total_seen_s
            counted = self.is_counted(channel)
            if not seen_s and (counted or channel.domain.inside in _MODELS):
                message = (
                    f"{name} gave no usable reading, so its energy is unknown and not counted."
                )
                self._caveats.append(Caveat("sensor_silent", message))
            elif counted and expected_s - seen_s > max(1e-3 * expected_s, 1e-3):
                message = (
                    f"{name} was not seen for {duration(expected_s - seen_s)} of "
                    f"{duration(expected_s)}; the total covers only the time that it was."
                )
                self._caveats.append(Caveat("gap", message))
        if not self._load:
            return
        resolution_s = max(
            (one.domain.resolution_s for one in self.counted if one.number >= 0), default=0
        )
        if node.duration_s < _ENOUGH_UPDATES * resolution_s:
            message = (
                f"The run took {duration(node.duration_s)} and a sensor updates every "
                f"{duration(resolution_s)}, so the figures are rough. Repeat the work."
            )
            self._caveats.append(Caveat("short_run", message))


def saw_all(channels: list[Channel], edges: Floats) -> Flags:
    """For each interval between edges, whether every channel saw the whole of it."""
    return np.asarray(np.all([one.series.saw_all(edges) for one in channels], axis=0))


def model_caveats(curve: PowerCurve, source: str = "load") -> list[Caveat]:
    message = (
        f"No CPU energy sensor could be read, so that part is modelled from {source}, not "
        f"measured: expect {curve.low:.2f} to {curve.high:.2f} times the figure. It covers "
        f"{curve.covers}."
    )
    notes = [Caveat(str(code), str(text)) for code, text in curve.notes]
    return [Caveat("modelled", message), *notes]


def missing_caveats(facts: Mapping[str, Any]) -> list[Caveat]:
    return [
        Caveat(
            "sensor_unreadable",
            f"{missing['name']} is not measured: {missing['reason']}. See `wattline doctor`.",
        )
        for missing in facts.get("missing", ())
    ]


def curve_watts(curve: PowerCurve, busy_share: Floats) -> Floats:
    watts = np.array(curve.watts, np.float64)
    return np.interp(busy_share, np.linspace(0, 1, len(watts)), watts)


def modelled_watts(node: NodeRecording, load: Load) -> Floats:
    """The no-sensor model's power in each of the load's intervals."""
    return curve_watts(node.curve, (load.program_cpus + load.others_cpus) / load.cpus)


def _sum_at(times: Floats, series: list[Series]) -> Floats:
    return np.asarray(sum(np.interp(times, one.times, one.joules) for one in series))


def never_falling(cumulative: Floats) -> Floats:
    """Noise can make a difference dip; the dip is paid back from what follows it."""
    return np.clip(np.maximum.accumulate(cumulative), 0, max(cumulative[-1], 0))


def _pauses(node: NodeRecording, reason: int) -> Floats:
    rows = node.table(PAUSES)
    rows = rows[rows["reason"] == reason]
    return np.column_stack((node.seconds(rows["start"]), node.seconds(rows["end"])))
