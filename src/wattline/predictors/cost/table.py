"""Machine files: what operations, memory and power cost on one computer."""

import json
import os
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

from wattline.core.errors import WattlineError
from wattline.core.files import cannot_write, write_text
from wattline.core.limits import MISFITS, read_at_most
from wattline.core.machine import Machine
from wattline.models.calibration import calibration_path
from wattline.models.estimate import power_curve
from wattline.predictors.inputs import Path
from wattline.sensors.machine import describe_machine

FORMAT, VERSION = "wattline-machine", 1
CURVES = (
    "read",
    "update",
    "stream_busy",
    "strided",
    "strided_update",
    "strided_busy",
    "pages",
    "crowded",
    "scattered",
    "chased",
)
_LARGEST_MIB = 1


class Power(NamedTuple):
    origin: str  # measured or modelled
    idle_w: float
    compute_w: float  # above idle, for one busy core
    memory_w: float  # likewise, while it streams from main memory
    low: float  # the true power is expected between these multiples
    high: float
    covers: str


class Correction(NamedTuple):
    """measured = k * predicted + c, in seconds, for one compiler and its flags."""

    k: float
    c_s: float
    kernels: int
    error_before_pct: float
    error_held_out_pct: float
    least_s: float  # the shortest prediction that it was fitted on


class MachineTable(NamedTuple):
    name: str
    machine: Machine
    clock_hz: float
    throughput_cycles: Mapping[str, float]  # between independent operations
    latency_cycles: Mapping[str, float]  # between dependent ones
    short_loop_cycles: Sequence[float]  # for an iteration of 1, 2, 3... instructions
    window_instructions: float  # how far the core works ahead of a chain
    mispredict_cycles: float
    page_fault_s: float
    unsteadiness: float  # how much the core's speed varied, as its slowest over its fastest
    call_cycles: Mapping[str, Sequence[float]]  # the C library's: throughput and latency
    caches: Sequence[Mapping[str, float]]  # `level` and `bytes`, as the kernel lists them
    working_set_bytes: Sequence[float]
    line_s: Mapping[str, Sequence[float]]  # for each of CURVES, at each working set
    power: Power
    opcode_s: Mapping[str, float]  # PSim's
    corrections: Mapping[str, Correction]  # by build
    pairs: Sequence[Mapping[str, Any]]  # what `validate` has predicted and measured
    mean_slowdown: float = 1.0  # of the core over seconds, from others that share it
    calibrated: bool = True  # false where the reference table stands in

    def is_of(self, machine: Machine) -> bool:
        mine = self.machine
        return (mine.cpu_name, mine.arch, mine.cpu_family, mine.cpu_model) == (
            machine.cpu_name,
            machine.arch,
            machine.cpu_family,
            machine.cpu_model,
        )


def table_path() -> str:
    return os.path.join(os.path.dirname(calibration_path()), f"machine-{os.uname().nodename}.json")


def is_table(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            start = file.read(4096)
    except OSError:
        return False
    return start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"{")


def load_table(path: Path | None = None) -> MachineTable:
    """With no path, this machine's; the reference table if it has never been calibrated."""
    if path is not None:
        return _read(path)
    machine = describe_machine()
    if os.path.exists(table_path()) and (table := _read(table_path())).is_of(machine):
        return table
    return _reference()._replace(
        name=machine.cpu_name or "this machine",
        machine=machine,
        power=modelled_power(machine),
        calibrated=False,
    )


def save_table(table: MachineTable, path: Path | None = None) -> str:
    if path is None:
        path = table_path()
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        except OSError as error:
            raise cannot_write(path, error) from None
    fields = {"format": FORMAT, "version": VERSION, **table._asdict()}
    del fields["calibrated"]
    fields["machine"], fields["power"] = table.machine._asdict(), table.power._asdict()
    fields["corrections"] = {build: one._asdict() for build, one in table.corrections.items()}
    write_text(path, _laid_out(fields) + "\n")
    return os.fspath(path)


def modelled_power(machine: Machine) -> Power:
    curve = power_curve(machine)
    steps = len(curve.watts) - 1
    step, within = divmod(steps / (machine.cpus or 1), 1)
    below, above = curve.watts[int(step)], curve.watts[min(int(step) + 1, steps)]
    busy_w = round(below + within * (above - below) - curve.watts[0], 4)
    return Power("modelled", curve.watts[0], busy_w, busy_w, curve.low, curve.high, curve.covers)


def _laid_out(value: Any, indent: str = "") -> str:
    """As json's own indentation, but with each list of numbers on one line."""
    inner = indent + "  "
    if isinstance(value, Mapping) and value:
        items = [f"{inner}{json.dumps(key)}: {_laid_out(one, inner)}" for key, one in value.items()]
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        return "[\n" + ",\n".join(inner + json.dumps(one) for one in value) + f"\n{indent}]"
    return json.dumps(value)


def _reference() -> MachineTable:
    return _table(json.loads(resources.files(__package__).joinpath("reference.json").read_bytes()))


def _read(path: Path) -> MachineTable:
    content = read_at_most(path, _LARGEST_MIB)
    try:
        fields = json.loads(content)
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise ValueError("`wattline calibrate` did not write it")
        if fields["version"] > VERSION:
            raise ValueError("it is from a newer wattline")
        table = _table(fields)
        _check(table, _reference())
    except MISFITS as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise WattlineError(f"cannot use {os.fspath(path)} as a machine file: {reason}") from None
    return table


def _table(fields: Mapping[str, Any]) -> MachineTable:
    fields = {**MachineTable._field_defaults, **fields}
    own = {name: fields[name] for name in MachineTable._fields if name != "calibrated"}
    own["name"] = str(own["name"])
    own["machine"] = Machine(*map(own["machine"].get, Machine._fields))
    own["power"] = Power(*(own["power"][name] for name in Power._fields))
    own["corrections"] = {
        build: Correction(*(one[name] for name in Correction._fields))
        for build, one in own["corrections"].items()
    }
    return MachineTable(**own)


def _check(table: MachineTable, reference: MachineTable) -> None:
    sizes = table.working_set_bytes
    positive: dict[str, Any] = {
        "clock_hz": [table.clock_hz],
        "unsteadiness": [table.unsteadiness],
        "mean_slowdown": [table.mean_slowdown],
        "short_loop_cycles": table.short_loop_cycles or [0],
        "window_instructions": [table.window_instructions],
        "working_set_bytes": sizes,
        "power.low and power.high": table.power[4:6],
        "the k of corrections": [one.k for one in table.corrections.values()],
        "the times of pairs": [
            one[key] for one in table.pairs for key in ("predicted_s", "measured_s")
        ],
        **{f"line_s.{name}": table.line_s[name] for name in CURVES},
    }
    for group in ("throughput_cycles", "latency_cycles"):
        # Only some CPUs have wide vectors and fused multiplication.
        needed = [
            n for n in getattr(reference, group) if n[-2:] not in ("32", "64") and n != "fused"
        ]
        for name in (*needed, *getattr(table, group)):
            positive[f"{group}.{name}"] = [getattr(table, group)[name]]
    for name in (*reference.call_cycles, *table.call_cycles):
        throughput, latency = table.call_cycles[name]
        positive[f"call_cycles.{name}"] = [throughput, latency]
    others = {
        "the watts of power": table.power[1:4],
        "mispredict_cycles and page_fault_s": [table.mispredict_cycles, table.page_fault_s],
        "opcode_s": table.opcode_s.values(),
        "corrections": [abs(n) for one in table.corrections.values() for n in one],
    }
    for name, values in (positive | others).items():
        least = 1e-15 if name in positive else 0
        if not all(type(value) in (int, float) and least <= value < 1e15 for value in values):
            raise ValueError(f"{name} must be {'above 0' if least else '0 or more'}, and finite")
    if len(sizes) < 2 or list(sizes) != sorted(set(sizes)):
        raise ValueError("working_set_bytes must rise")
    if any(len(table.line_s[name]) != len(sizes) for name in CURVES):
        raise ValueError("each list of line_s must be as long as working_set_bytes")
    if table.power.origin not in ("measured", "modelled"):
        raise ValueError("power.origin must be measured or modelled")
    if not all(isinstance(one[key], str) for one in table.pairs for key in ("kernel", "build")):
        raise ValueError("each of pairs must name its kernel and build")
