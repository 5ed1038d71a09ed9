"""A machine and a model, which together put a price on a counted control flow."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.core.prediction import Prediction
from wattline.predictors.c.flow import Flow
from wattline.predictors.cost.doubts import table_caveats
from wattline.predictors.cost.table import MachineTable, is_table, load_table
from wattline.predictors.cost.toolchain import Build
from wattline.predictors.inputs import Path
from wattline.predictors.psim.additive import predict_additive
from wattline.predictors.psim.prices import Price, Prices, read_prices
from wattline.predictors.source import CSource, Source

MODELS = ("bottleneck", "additive")
THIS_MACHINE = "here"
Machine = MachineTable | Prices


class Method(NamedTuple):
    model: str | None  # by default, the best that the source and the machine allow
    build: Build
    probe: bool


def load_machines(paths: Sequence[Path]) -> list[Machine]:
    """A table of opcode chains is no machine: it gives its powers to the others."""
    found = [_load(path) for path in paths or [THIS_MACHINE]]
    chains = [chain for one in found if isinstance(one, Prices) for chain in one.chains]
    machines = [one for one in found if isinstance(one, MachineTable) or one.by_opcode]
    if not machines:
        raise WattlineError(
            f"{os.fspath(paths[0])} has powers but no times: add --machine with a cmodel table or "
            "an HMCL object"
        )
    return [_as_prices(one)._replace(chains=chains) if chains else one for one in machines]


def price(source: Source, flow: Flow, machine: Machine, method: Method) -> Prediction:
    if method.model not in (None, *MODELS):
        raise WattlineError(f"the model is one of {', '.join(MODELS)}, not {method.model!r}")
    title = describe_call(flow.root.name, flow.values)
    is_additive = method.model == "additive"
    if isinstance(source, CSource) and isinstance(machine, MachineTable) and not is_additive:
        from wattline.predictors.cost.model import predict_costs

        return predict_costs(source, flow, machine, method.build, method.probe, title)
    if method.model == "bottleneck" or method.probe:
        raise WattlineError(
            "probes and the bottleneck model go together, and need C source and a machine file "
            "from `wattline calibrate`"
        )
    prediction = predict_additive(flow, _as_prices(machine), title)
    if isinstance(machine, Prices):
        return prediction
    return prediction._replace(
        facts={**prediction.facts, "power_origin": machine.power.origin},
        caveats=[*prediction.caveats, *table_caveats(machine)],
    )


def describe_call(function: str, values: Mapping[str, float]) -> str:
    settings = ", ".join(f"{name}={value:.15g}" for name, value in values.items())
    return f"{function}({settings})" if settings else function


def _load(path: Path) -> Machine:
    if path == THIS_MACHINE:
        return load_table()
    return load_table(path) if is_table(path) else read_prices(path)


def _as_prices(machine: Machine) -> Prices:
    if isinstance(machine, Prices):
        return machine
    power = machine.power
    by_opcode = {
        opcode: Price(seconds, seconds * power.compute_w)
        for opcode, seconds in machine.opcode_s.items()
    }
    return Prices(machine.name, by_opcode, (), power.idle_w, (power.low, power.high))
