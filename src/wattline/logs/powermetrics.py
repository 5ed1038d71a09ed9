"""The text that macOS's powermetrics prints: a block for each interval."""

import re
from typing import NamedTuple

import numpy as np

from wattline.core.caveat import listed
from wattline.core.domain import Domain
from wattline.logs.options import Options
from wattline.logs.source import Source, lines_of
from wattline.logs.stamps import Stamps, Start
from wattline.logs.table import column_key
from wattline.logs.trace import Faults, Integrator, Log

_SAMPLE = re.compile(r"\*\*\* (Sampled|Summary) system activity \((.*?)\) \(([\d.,]+) ?ms elapsed")
_POWER = re.compile(r"\s*([^:]*power[^:]*):\s*(\d[\d.,]*)\s*(m?)W\s*$", re.IGNORECASE)
_WHOLES = ("Package Power", "Combined Power", "Intel energy model derived package power")
_PARTS = {
    "CPU Power": "cpu",
    "Clusters Total Power": "cpu",
    "GPU Power": "gpu",
    "ANE Power": "other",
    "DRAM Power": "memory",
}


class _Sample(NamedTuple):
    line: int
    stamp: str
    seconds: float
    watts: dict[str, float]


def is_powermetrics(source: Source) -> bool:
    return any("***" in line and _SAMPLE.search(line) for line in source.head)


def read_powermetrics(source: Source, options: Options, window: tuple[float, float] | None) -> Log:
    samples = _samples(source)
    names = list(dict.fromkeys(name for sample in samples for name in sample.watts))
    domains = _domains(names, options, source)
    times = np.cumsum([sample.seconds for sample in samples])
    lines = np.array([sample.line for sample in samples])
    broken, traces = Faults(), []
    for domain in domains:
        watts = np.array([sample.watts.get(domain.name, np.nan) for sample in samples])
        for line in lines[np.isnan(watts) & (domain.inside is None)].tolist():
            broken.add(line, f"this sample has no {domain.name}")
        integrator = Integrator(domain, options, Faults(), window, zero=0.0)
        integrator.add(times, watts[np.newaxis] * options.scale, lines)
        traces.append(integrator.finish())
    caveats = broken.caveats("broken_rows", "Samples of the log that were left out")
    return Log("powermetrics", list(filter(None, traces)), _start(samples), caveats)


def _samples(source: Source) -> list[_Sample]:
    samples: list[_Sample] = []
    watts: dict[str, float] = {}
    lines = (line for block in source.blocks() for line in lines_of(block))
    for number, line in enumerate(lines, 1):
        try:
            if "***" in line and (heading := _SAMPLE.search(line)):
                watts = {}
                if heading[1] == "Sampled":  # a summary repeats them all
                    seconds = float(heading[3].replace(",", ".")) / 1e3
                    samples.append(_Sample(number, heading[2], seconds, watts))
            elif "ower" in line and (power := _POWER.match(line)):
                value = float(power[2].replace(",", ".")) * (1e-3 if power[3] else 1.0)
                watts.setdefault(power[1].strip(), value)
        except ValueError:
            raise source.error(f"cannot read the number in {line[:80]!r}", number) from None
    return samples


def _domains(names: list[str], options: Options, source: Source) -> list[Domain]:
    def domain(name: str, inside: str | None = None) -> Domain:
        component = (
            _PARTS.get(name, "cpu") if inside else options.component or _PARTS.get(name, "cpu")
        )
        return Domain(name, component, "powermetrics", "mean", inside=inside)

    def named(start: str) -> list[str]:
        return [name for name in names if column_key(name).startswith(column_key(start))][:1]

    wholes = [name for start in _WHOLES for name in named(start)]
    chosen = [named(start) for start in options.column] or [wholes[:1] or named("CPU Power")]
    if not all(chosen):
        found = (
            f"pass --column with one of {listed(names, 10)}"
            if names
            else "use its cpu_power sampler"
        )
        raise source.error(
            f"has no line of {' or '.join(options.column) or 'package power'}: {found}"
        )
    if options.column or not wholes:
        return [domain(name) for (name,) in chosen]
    # Combined Power is only CPU, GPU and ANE.
    parts = [
        one for one in names if one in _PARTS and ("DRAM" not in one or "Package" in wholes[0])
    ]
    if "CPU Power" in parts:
        parts = [one for one in parts if one != "Clusters Total Power"]
    return [domain(wholes[0]), *(domain(name, wholes[0]) for name in parts)]


def _start(samples: list[_Sample]) -> Start | None:
    """A stamp is cut to the second and ends its interval, so the latest one is the nearest."""
    stamps, elapsed_s, starts = Stamps(), 0.0, []
    for sample in samples[:100]:
        elapsed_s += sample.seconds
        # `Sat Nov  8 15:54:21 2025 +0900` has its year between the time and the zone.
        seconds = stamps.seconds(re.sub(r"(\S+) (\d{4}) ([-+]\d{4})", r"\2 \1\3", sample.stamp))
        if seconds is not None:
            starts.append(seconds - elapsed_s)
    return stamps.start and stamps.start._replace(seconds=stamps.start.seconds + max(starts))
