"""A counter power model, and its file. docs/fit.md describes both. The recorder loads this too."""

import json
import math
import os
import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from wattline.core.caveat import listed
from wattline.core.counters import CLOCK_CYCLES
from wattline.core.errors import WattlineError
from wattline.core.files import write_text
from wattline.core.limits import read_at_most

FORMAT, VERSION = "wattline-power-model", 1
CPU_TIME = "cpu_time"  # CPU-seconds a second, which every recording has
POWER, FREQUENCY, VOLTAGE = "power_w", "frequency_hz", "voltage_v"
SHAPES = ("linear", "saturating", "square")
STATIC_KINDS = ("constant", "voltage", "voltage_squared", "clock")
SCALINGS = ("none", "voltage_squared")
_LARGEST_MIB = 4
_LARGEST_NUMBER = 1e100

Range = tuple[float, float]


class Term(NamedTuple):
    kind: str  # one of SHAPES, with a counter, or of STATIC_KINDS
    coefficient: float
    counter: str | None = None
    knee: float | None = None  # the rate at which a curve bends
    low: float | None = None  # the coefficient's 95% interval
    high: float | None = None


class Formula(NamedTuple):
    terms: list[Term]
    scaling: str  # what multiplies each counter's terms
    rates: dict[str, Range]  # each counter's least and most in training
    conditions: dict[str, Range]  # likewise POWER and, where known, FREQUENCY and VOLTAGE
    value: str | None = None  # of the column that the model has a formula for each value of


class PowerModel(NamedTuple):
    counters: dict[str, str]  # each counter's event, as `--counters` takes it
    formulas: list[Formula]
    covers: str
    mape_pct: float
    error_range: Range  # measured over modelled, for 90% of held-out rows
    per: str | None = None
    cpu_name: str | None = None
    cpus: int | None = None
    per_cpu_s: Mapping[str, float] | None = None  # usual counts, for CPU time that is not counted
    voltages: list[Range] | None = None  # the usual volts at each frequency, read or inferred
    units: Mapping[str, float] | None = None  # for each of its event's, if not 1: 1,000 for ms

    @property
    def is_per_frequency(self) -> bool:
        spans = sorted(one.conditions.get(FREQUENCY, (0.0, math.inf)) for one in self.formulas)
        return len(spans) > 1 and all(lower[1] < upper[0] for lower, upper in pairwise(spans))

    @property
    def needs_frequency(self) -> bool:
        return self.is_per_frequency or any(one.scaling != "none" for one in self.formulas)

    def to_dict(self) -> dict[str, Any]:
        formulas = [
            _known(one._asdict()) | {"terms": [_known(term._asdict()) for term in one.terms]}
            for one in self.formulas
        ]
        fields = _known(self._asdict())
        del fields["formulas"]
        return {"format": FORMAT, "version": VERSION, **fields, "formulas": formulas}

    def as_fact(self, name: str, *, required: bool = False) -> dict[str, Any]:
        """As a recording keeps it. A model that is not `required` may prove unusable."""
        return {"name": os.path.basename(name), "required": required, "model": self.to_dict()}

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(path, _readable(self.to_dict()) + "\n")


def recorded_name(event: str) -> str:
    """The name under which a recording holds an event, such as `coherence=r04d2:uk`."""
    return re.sub(":[uk]+$", "", event.partition("=")[0] if re.match(r"[\w.-]+=", event) else event)


def lacking(model: PowerModel, recorded: Collection[str]) -> str | None:
    """What the model needs beyond these counters, in words."""
    names = [recorded_name(event) for event in model.counters.values()]
    if absent := [name for name in names if name not in (CPU_TIME, *recorded)]:
        return f"the counter{'s' * (len(absent) > 1)} {listed(absent, 8)}"
    if len(model.formulas) > 1 and not model.is_per_frequency:
        return f"a value of {model.per}, to choose among its {len(model.formulas)} formulas"
    if model.needs_frequency and not {CLOCK_CYCLES, "cycles"} & {*recorded}:
        return "the CPU's frequency, from cpufreq or a count of cycles"
    if not model.voltages and any(one.scaling == "voltage_squared" for one in model.formulas):
        return "the CPU's voltage"
    return None


def load_model(path: str | os.PathLike[str]) -> PowerModel:
    """Reads a model that `fit` or `calibrate` saved."""
    name = os.fspath(path)
    try:
        fields = json.loads(read_at_most(name, _LARGEST_MIB))
    except (ValueError, RecursionError):
        raise _not_a_model(name, "it is not whole JSON") from None
    return parse_model(fields, name)


def parse_model(fields: Any, name: str) -> PowerModel:
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise _not_a_model(name, f'a model is JSON with "format": "{FORMAT}"')
    try:
        if fields["version"] > VERSION:
            raise WattlineError(
                f"{name} is a model of version {fields['version']}, and this wattline reads up to "
                f"version {VERSION}: upgrade it"
            )
        return _model(fields)
    except KeyError as error:
        raise WattlineError(f"the model {name} is damaged: it lacks {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise WattlineError(f"the model {name} is damaged: {error}") from None


def _not_a_model(name: str, why: str) -> WattlineError:
    return WattlineError(f"{name} is not a power model: {why}. `wattline fit` makes one")


def _model(fields: dict[str, Any]) -> PowerModel:
    counters = {name: str(event) for name, event in fields["counters"].items()}
    formulas = [_formula(one, counters) for one in fields["formulas"]]
    if not formulas:
        raise ValueError("it has no formula")
    usual = fields.get("per_cpu_s")
    return PowerModel(
        counters,
        formulas,
        str(fields["covers"]),
        _number(fields["mape_pct"]),
        _range(fields["error_range"]),
        fields.get("per") and str(fields["per"]),
        fields.get("cpu_name") and str(fields["cpu_name"]),
        fields.get("cpus") and int(_number(fields["cpus"])),
        usual and {name: _number(usual[name]) for name in counters},
        sorted((_number(hz), _number(volts)) for hz, volts in fields.get("voltages", ())) or None,
        {name: _positive(one, "unit") for name, one in fields.get("units", {}).items()} or None,
    )


def _formula(fields: dict[str, Any], counters: dict[str, str]) -> Formula:
    if fields["scaling"] not in SCALINGS:
        raise ValueError(f"a scaling is not one of {', '.join(SCALINGS)}")
    conditions = {name: _range(span) for name, span in fields["conditions"].items()}
    if conditions[POWER][0] <= 0:
        raise ValueError("its least power is not above 0")
    terms = [_term(one, counters) for one in fields["terms"]]
    if fields["scaling"] == "none" and any(one.kind in STATIC_KINDS[1:] for one in terms):
        raise ValueError("it has a voltage or clock term, but no scaling")
    rates = {name: _range(fields["rates"][name]) for name in counters}
    value = fields.get("value") and str(fields["value"])
    return Formula(terms, fields["scaling"], rates, conditions, value)


def _term(fields: dict[str, Any], counters: dict[str, str]) -> Term:
    kind = fields["kind"]
    if kind not in (*SHAPES, *STATIC_KINDS):
        raise ValueError(f"a term's kind is not one of {', '.join((*SHAPES, *STATIC_KINDS))}")
    counter = fields["counter"] if kind in SHAPES else None
    if kind in SHAPES and counter not in counters:
        raise ValueError(f"{counter} is not among its counters")
    knee = _positive(fields["knee"], "knee") if kind in SHAPES[1:] else None
    low, high = (fields.get(end) and _number(fields[end]) for end in ("low", "high"))
    return Term(kind, _number(fields["coefficient"]), counter, knee, low, high)


def _number(value: Any) -> float:
    if not isinstance(value, int | float) or not abs(value) < _LARGEST_NUMBER:
        raise ValueError(f"{str(value)[:40]} is not a usable number")
    return float(value)


def _positive(value: Any, what: str) -> float:
    if (number := _number(value)) <= 0:
        raise ValueError(f"a {what} is not above 0")
    return number


def _range(values: Any) -> Range:
    low, high = map(_number, values)
    if not 0 <= low <= high:
        raise ValueError(f"{low:g} to {high:g} is not a range")
    return low, high


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _readable(value: Any, indent: str = "") -> str:
    """JSON with a line for each term and each range."""
    inner = indent + "  "
    if isinstance(value, dict) and value and not isinstance(value.get("coefficient"), float):
        lines = [f"{inner}{json.dumps(key)}: {_readable(one, inner)}" for key, one in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _readable(one, inner) for one in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)
