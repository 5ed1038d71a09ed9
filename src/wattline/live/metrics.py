"""The steps as Prometheus metrics."""

import threading
from collections import defaultdict
from typing import Any

from wattline.core.domain import Domain
from wattline.core.extras import import_extra
from wattline.live.cgroups import Owner
from wattline.live.ledger import Ledger, Source
from wattline.live.meter import Draw
from wattline.live.monitor import Charge, Monitor, Step, split
from wattline.views.text import printable

_SOURCE = ("component", "origin")
_ROWS_HELP = (
    'Energy by {}; adds up to wattline_energy_joules_total. Leave kind="retired" out of rates: '
    "it takes over the totals of series that have ended."
)
_LONGEST_LABEL = 200


class Metrics:
    """A collector for prometheus-client. What is unknown has no series, since a counter that
    stood still would read as 0 W."""

    def __init__(self, monitor: Monitor, max_rows: int) -> None:
        self._families = import_extra("prometheus_client.core", "serve")
        self._monitor = monitor
        self._lock = threading.Lock()
        self._ledgers = {
            view: Ledger(max_rows, monitor.activity.living) for view in ("process", "cgroup")
        }
        self._joules: dict[Domain, float] = defaultdict(float)
        self._seen_s: dict[Domain, float] = defaultdict(float)
        self._draws: list[Draw] = []

    def add(self, step: Step) -> None:
        by_source: dict[Source, list[Charge]] = defaultdict(list)
        for charge in step.charges:
            if charge.draw.seen_s:
                by_source[_source(charge.draw.domain)].append(charge)
        with self._lock:
            for view, ledger in self._ledgers.items():
                ledger.add(
                    {key: split(part, view) for key, part in by_source.items()}, step.seconds
                )
            self._draws = [charge.draw for charge in step.charges]
            for draw in self._draws:
                self._joules[draw.domain] += draw.joules
                self._seen_s[draw.domain] += draw.seen_s

    def collect(self) -> list[Any]:
        with self._lock:
            up = [draw.domain for draw in self._draws if not draw.gone]
            sources = set(map(_source, up))
            return [*self._energy(sources), *self._domains(up), *self._quality(sources)]

    def _energy(self, sources: set[Source]) -> list[Any]:
        counter = self._families.CounterMetricFamily
        total = counter("wattline_energy_joules", "The whole machine's energy.", labels=_SOURCE)
        for source in sorted(sources):
            joules = sum(part for one, part in self._joules.items() if _source(one) == source)
            total.add_metric(source, joules)
        families = [total]
        for view, ledger in self._ledgers.items():
            family = counter(f"wattline_{view}_joules", _ROWS_HELP.format(view))
            for owner, number, source, joules in ledger.totals():
                if source in sources:
                    labels = _labels(owner, number) | dict(zip(_SOURCE, source, strict=True))
                    family.add_sample(f"{family.name}_total", labels, joules)
            families.append(family)
        return families

    def _domains(self, up: list[Domain]) -> list[Any]:
        counter, gauge = self._families.CounterMetricFamily, self._families.GaugeMetricFamily
        labels = ("domain", "origin")
        joules = counter("wattline_domain_joules", "Energy by domain.", labels=labels)
        seen = counter("wattline_domain_seen_seconds", "The time that it covers.", labels=labels)
        is_up = gauge("wattline_domain_up", "0 while a sensor gives no reading.", labels=labels)
        for domain, *_ in self._draws:
            values = domain.name, domain.origin
            is_up.add_metric(values, domain in up)
            seen.add_metric(values, self._seen_s[domain])
            if domain in up:
                joules.add_metric(values, self._joules[domain])
        return [joules, seen, is_up]

    def _quality(self, sources: set[Source]) -> list[Any]:
        gauge = self._families.GaugeMetricFamily
        modelled = any(origin == "modelled" for _, origin in sources)
        error = gauge(
            "wattline_model_error_ratio",
            "True energy is expected between these multiples of the modelled.",
            labels=["bound"],
        )
        if modelled:
            error.add_metric(["low"], self._monitor.curve.low)
            error.add_metric(["high"], self._monitor.curve.high)
        idle = gauge(
            "wattline_idle_info", "Where idle power comes from.", labels=["domain", "idle_origin"]
        )
        for draw in self._draws:
            if draw.idle_origin:
                idle.add_metric([draw.domain.name, draw.idle_origin], 1)
        caveats = gauge("wattline_caveat_info", "What limits the figures.", labels=["code"])
        for code in sorted({caveat.code for caveat in self._monitor.caveats(modelled)}):
            caveats.add_metric([code], 1)
        return [error, idle, caveats]


def _source(domain: Domain) -> Source:
    return "gpu" if domain.component == "gpu" else "cpu", domain.origin


def _labels(owner: Owner, number: int | None) -> dict[str, str]:
    # Some programs write their command line over their name, so only its first word is shown.
    name = owner.name if owner.pid is None else owner.name.partition(" ")[0]
    labels = owner._replace(name=name)._asdict() | {"series": number}
    return {key: printable(str(value))[:_LONGEST_LABEL] for key, value in labels.items() if value}
