"""Each domain's energy over the run, and which domains make up the total."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wattline.analysis.energy import Series, integrate
from wattline.analysis.load import Load
from wattline.core.arrays import Floats, running_total
from wattline.core.caveat import Caveat
from wattline.core.curve import PowerCurve
from wattline.core.domain import Domain
from wattline.core.recording import NodeRecording
from wattline.core.schema import PAUSE_ASKED, PAUSE_SUSPEND, PAUSES, READINGS
from wattline.core.units import duration, quantity

MODELLED = Domain("cpu-model", "cpu", "model", kind="power", resolution_s=0.1, origin="modelled")
_LEAST_UPDATES = 5
_ENOUGH_UPDATES = 20
_DISAGREEMENT = 0.15


class Channel(NamedTuple):
    domain: Domain
    number: int  # of its first series in the recording; -1 if it was derived
    series: Series
    method: str


class Outer(NamedTuple):
    """A domain that was seen, and that no other is known to include."""

    domain: Domain
    joules: float
    seen_s: float


class Nesting(NamedTuple):
    inside: dict[str, str]  # by name, the platform domain that includes it
    aside: set[str]  # platform domains that are not counted


class Channels:
    def __init__(self, node: NodeRecording, load: Load, caveats: list[Caveat]) -> None:
        self._node = node
        self._caveats = caveats
        self.asked_pauses = _pauses(node, PAUSE_ASKED)
        self.all = self._measured()
        if not any(self._is_seen_cpu(channel) for channel in self.all):
            self._add_model(load)
        self._nest_in_platform()
        self.counted = [
            channel
            for channel in self.all
            if channel.domain.inside is None and channel.domain.name not in self._aside
        ]
        for channel in list(self.all):
            self._add_rest(channel)
        self._note_limits()

    def parts(self, channel: Channel) -> list[Channel]:
        """What a counted domain is attributed as: inner sensors shape an outer one's split."""
        if channel.domain.component != "platform":
            return [channel]
        return self._inside(channel) or [channel]

    def _inside(self, outer: Channel) -> list[Channel]:
        return [channel for channel in self.all if channel.domain.inside == outer.domain.name]

    @staticmethod
    def _is_seen_cpu(channel: Channel) -> bool:
        return covers_cpu(channel.domain) and channel.series.total_seen_s > 0

    def _measured(self) -> list[Channel]:
        node = self._node
        readings = node.table(READINGS)
        suspends = _pauses(node, PAUSE_SUSPEND)
        if len(suspends):
            message = "The machine was suspended during the run; that time is not counted."
            self._caveats.append(Caveat("suspended", message))
        views: dict[str, list[Channel]] = {}
        for index, domain in enumerate(node.domains):
            mine = readings[readings["domain"] == index]
            times = node.seconds(mine["time"])
            series = integrate(domain, times, mine["value"], node.duration_s, suspends)
            method = "counter" if domain.kind == "counter" else "integrated power"
            channel = Channel(
                domain, index, series.within(node.duration_s, self.asked_pauses), method
            )
            views.setdefault(domain.name, []).append(channel)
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

    def _add_model(self, load: Load) -> None:
        curve = self._node.curve
        joules = modelled_watts(self._node, load) * np.diff(load.times)
        series = Series(load.times, running_total(joules), load.times)
        series = series.within(self._node.duration_s, self.asked_pauses)
        # The model is of a whole machine but for its GPUs, so no other CPU-side sensor adds to it.
        self.all = [
            channel._replace(domain=channel.domain._replace(inside=MODELLED.name))
            if channel.domain.component != "gpu" and not channel.domain.inside
            else channel
            for channel in self.all
        ]
        self.all.insert(0, Channel(MODELLED, -1, series, "model of load"))
        self._caveats.extend(model_caveats(curve))

    def _nest_in_platform(self) -> None:
        nesting = nest_in_platform(
            [
                Outer(one.domain, one.series.total_j, one.series.total_seen_s)
                for one in self.all
                if not one.domain.inside and one.series.total_seen_s
            ]
        )
        self._aside = nesting.aside
        self.all = [
            one._replace(domain=one.domain._replace(inside=nesting.inside[one.domain.name]))
            if one.domain.name in nesting.inside
            else one
            for one in self.all
        ]

    def _add_rest(self, outer: Channel) -> None:
        inner = [one for one in self._inside(outer) if one.series.total_seen_s]
        if not inner or outer.domain.origin != "measured":
            return
        times = outer.series.times
        joules = outer.series.joules - sum(np.interp(times, *one.series[:2]) for one in inner)
        series = Series(times, never_falling(joules), outer.series.seen_s)
        is_package = outer.domain.name.startswith("package")
        name = outer.domain.name.replace("package", "rest") if is_package else "rest"
        domain = outer.domain._replace(name=name, inside=outer.domain.name)
        after = max(i for i, one in enumerate(self.all) if one.domain.inside == outer.domain.name)
        self.all.insert(after + 1, Channel(domain, -1, series, "difference"))

    def _note_limits(self) -> None:
        node = self._node
        expected_s = (
            node.duration_s - np.ptp(np.clip(self.asked_pauses, 0, node.duration_s), axis=1).sum()
        )
        self._caveats.extend(missing_caveats(node.facts))
        for channel in self.all:
            name, seen_s = channel.domain.name, channel.series.total_seen_s
            counted = any(channel is one for one in self.counted)
            if not seen_s and (counted or channel.domain.inside == MODELLED.name):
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
        resolution_s = max(
            (one.domain.resolution_s for one in self.counted if one.number >= 0), default=0
        )
        if node.duration_s < _ENOUGH_UPDATES * resolution_s:
            message = (
                f"The run took {duration(node.duration_s)} and a sensor updates every "
                f"{duration(resolution_s)}, so the figures are rough. Repeat the work."
            )
            self._caveats.append(Caveat("short_run", message))


def covers_cpu(domain: Domain) -> bool:
    return domain.component in ("cpu", "platform") and not domain.inside


def nest_in_platform(outer: list[Outer]) -> Nesting:
    """What psys covers varies by machine, so it sets the total only where it can be trusted to
    hold everything else. It is never added to the rest."""
    platforms = [one for one in outer if one.domain.component == "platform"]
    others = [one for one in outer if one.domain.component != "platform"]
    if not platforms:
        return Nesting({}, set())
    platform = platforms[0]
    if not any(one.domain.component == "cpu" for one in others):
        inner = [one for one in others if one.domain.component != "gpu"]
    elif (
        len(platforms) == 1
        and all(one.domain.component != "gpu" for one in others)
        and platform.joules >= sum(one.joules for one in others)
        and platform.seen_s >= 0.99 * max(one.seen_s for one in others)
    ):
        inner = others
    else:
        return Nesting({}, {one.domain.name for one in platforms})
    inside = {one.domain.name: platform.domain.name for one in inner}
    return Nesting(inside, {one.domain.name for one in platforms[1:]})


def model_caveats(curve: PowerCurve) -> list[Caveat]:
    message = (
        f"No CPU energy sensor could be read, so that part is modelled from load, not "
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


def never_falling(cumulative: Floats) -> Floats:
    """Noise can make a difference dip; the dip is paid back from what follows it."""
    return np.clip(np.maximum.accumulate(cumulative), 0, max(cumulative[-1], 0))


def _pauses(node: NodeRecording, reason: int) -> Floats:
    rows = node.table(PAUSES)
    rows = rows[rows["reason"] == reason]
    return np.column_stack((node.seconds(rows["start"]), node.seconds(rows["end"])))
