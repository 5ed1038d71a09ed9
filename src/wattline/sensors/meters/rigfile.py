"""Makes a rig from a TOML file, or from the spec of a single meter."""

import os
import statistics
from collections import defaultdict
from pathlib import Path

from wattline.core.errors import WattlineError
from wattline.core.limits import read_at_most
from wattline.core.toml_text import parse_toml
from wattline.sensors.meters.command import CommandMeter
from wattline.sensors.meters.expression import ExpressionError, Linear, parse_expression
from wattline.sensors.meters.meter import Meter
from wattline.sensors.meters.options import Options
from wattline.sensors.meters.radioshack import RadioShack
from wattline.sensors.meters.rig import KINDS, Channel, Component, Rig, Source, describe_channel
from wattline.sensors.meters.scpi import Instrument, ScpiMeter, describe_instrument
from wattline.sensors.meters.spec import Spec, parse_spec

_KIND_OF_NAME = {kind: kind for kind in KINDS} | {"nic": "network", "wall": "system"}
_NO_BENCH_METERS = ("rig", "server", "redfish", "ipmi")
_LARGEST_MIB = 4
_ROUNDING = 1e-9


def rig_of(spec: Spec) -> Rig:
    if spec.kind == "rig":
        spec.options.refuse_others()
        return load_rig(spec.need_address("FILE"))
    options = spec.options
    channel = describe_channel(_source(spec, _instruments(), os.curdir), options)
    if isinstance(channel.rail_v, str):
        raise options.error("only a rig file can name a channel for the rail's voltage")
    kind = options.text("component", KINDS) or "system"
    name = options.text("name") or kind
    options.refuse_others()
    return Rig({spec.kind: channel}, [Component(name, kind, Linear({spec.kind: 1.0}))])


def load_rig(path: str) -> Rig:
    """Checks the whole file. No meter is touched yet."""
    document = _read(path)
    instruments = _instruments() | _described(document)
    channel_tables, constant_table, memory, component_tables = map(
        document.table, ("channels", "constants", "idle_memory", "components")
    )
    document.refuse_others()
    channels = _channels(channel_tables, instruments, os.path.dirname(os.path.abspath(path)))
    constants = {name: constant_table.number(name) or 0.0 for name in constant_table.values}
    derived = _idle_memory(memory)
    for name in constants.keys() & derived.keys() | (constants | derived).keys() & channels.keys():
        raise document.error(f"the name {name} is given twice")
    components = _Components(component_tables, channels, constants | derived).all()
    rig = Rig(channels, components)
    used = {name for component in components for name in rig.needs(component)}
    if not used:
        raise component_tables.error('none uses a channel; write one like cpu = "pin_a + pin_b"')
    _refuse_double_counting(components, component_tables)
    needed = {name: channel for name, channel in channels.items() if name in used}
    return Rig(needed, components, [name for name in channels if name not in used])


def _read(path: str | Path) -> Options:
    try:
        text = read_at_most(os.path.expanduser(path), _LARGEST_MIB).decode("utf-8-sig")
        return Options(parse_toml(text), str(path))
    except UnicodeError:
        raise WattlineError(f"{path} is not UTF-8 text, as TOML must be: save it so") from None
    except (ValueError, RecursionError) as error:
        raise WattlineError(f"{path} is not valid TOML: {error}") from None


def _instruments() -> dict[str, Instrument]:
    return _described(_read(Path(__file__).with_name("instruments.toml")))


def _described(document: Options) -> dict[str, Instrument]:
    tables = document.table("instruments")
    return {name.lower(): describe_instrument(tables.table(name)) for name in tables.values}


def _source(spec: Spec, instruments: dict[str, Instrument], folder: str) -> Source:
    meter: Meter
    if spec.kind in instruments:
        meter = ScpiMeter(spec, instruments[spec.kind])
    elif spec.kind == "radioshack":
        meter = RadioShack(spec)
    elif spec.kind == "command":
        meter = CommandMeter(spec, folder)
    elif spec.kind in _NO_BENCH_METERS:
        raise spec.options.error("it cannot be a channel; give it a --meter option of its own")
    else:
        kinds = ", ".join([*instruments, "radioshack", "command", *_NO_BENCH_METERS])
        raise spec.options.error(f"there is no such kind; the kinds are {kinds}")
    return Source(meter, spec.kind, spec.options.number("timeout_s", 0.1, 3600))


def _channels(
    tables: Options, instruments: dict[str, Instrument], folder: str
) -> dict[str, Channel]:
    channels: dict[str, Channel] = {}
    sources: dict[tuple[str, str], tuple[Spec, Source]] = {}
    for name in tables.values:
        table = tables.table(name)
        if not name.isidentifier():
            raise table.error("a name has letters, digits and _, and begins with no digit")
        table.need("meter")
        spec = parse_spec(table.text("meter") or "", f"{table.where}: ")
        if (spec.kind, spec.address) not in sources:
            sources[spec.kind, spec.address] = spec, _source(spec, instruments, folder)
            spec.options.refuse_others()
        first, source = sources[spec.kind, spec.address]
        if spec.options.values != first.options.values:
            raise table.error("another channel gives the same meter other settings")
        channel = describe_channel(source, table)
        table.refuse_others()
        for other, earlier in channels.items():
            if earlier.source is source and earlier.field.column == channel.field.column:
                raise table.error(f"{other} reads the same meter and column")
        channels[name] = channel
    for name, channel in list(channels.items()):
        if isinstance(rail := channel.rail_v, str):
            if rail not in channels or channels[rail].rail_v:
                raise tables.table(name).error(f"{rail} is no channel of plain volts")
            channels[rail] = channels[rail]._replace(is_voltage=True)
    return channels


def _idle_memory(table: Options) -> dict[str, float]:
    """A line through the rail's idle power with different numbers of memory modules fitted."""
    if not table.values:
        return {}
    table.need("modules", "watts", "installed")
    modules, watts = table.numbers("modules"), table.numbers("watts")
    installed = table.whole("installed", 10_000) or 0
    table.refuse_others()
    if len(modules) != len(watts):
        raise table.error(f"modules has {len(modules)} entries, and watts has {len(watts)}")
    if len(set(modules)) < 2:
        raise table.error("it needs runs with at least two different numbers of modules")
    per_module_w, bare_w = statistics.linear_regression(modules, watts)
    if not per_module_w > 0:
        raise table.error("the watts do not rise with the number of modules")
    if bare_w < -_ROUNDING:
        raise table.error(f"the watts come to {bare_w:.3g} with no module, which cannot be")
    return {"idle_memory": per_module_w * installed, "without_memory": bare_w}


class _Components:
    """An expression may name a component that is written further down."""

    def __init__(
        self, tables: Options, channels: dict[str, Channel], constants: dict[str, float]
    ) -> None:
        self._tables = tables
        self._channels = channels
        self._constants = constants
        self._done: dict[str, Component] = {}
        self._begun: set[str] = set()

    def all(self) -> list[Component]:
        components = [self._component(name) for name in self._tables.values]
        return [self._placed(component) for component in components]

    def _placed(self, component: Component) -> Component:
        around, inner = {component.name}, component
        while inner.inside is not None:
            outer = self._done.get(inner.inside)
            if outer is None or outer.name in around or not _can_hold(outer, inner):
                raise self._tables.error(f"{inner.name} cannot be inside {inner.inside}")
            around.add(outer.name)
            inner = outer
        is_implied = component.inside and self._done[component.inside].kind == "system"
        return component._replace(inside=None) if is_implied else component

    def _component(self, name: str) -> Component:
        if name in self._done:
            return self._done[name]
        if name in self._begun:
            raise ExpressionError(f"{name} is defined in terms of itself")
        self._begun.add(name)
        value = self._tables.values[name]
        table = Options(
            value if isinstance(value, dict) else {"watts": value}, f"{self._tables.where}.{name}"
        )
        table.need("watts")
        kind = table.text("component", KINDS) or _KIND_OF_NAME.get(name.lower())
        if kind is None:  # a guess of "other" could add a processor to its own RAPL counter
            raise table.error(
                f'say what it is: {{ watts = "...", component = "other" }}, or {", ".join(KINDS)}'
            )
        self._done[name] = Component(name, kind, self._watts(table), table.text("inside"))
        table.refuse_others()
        return self._done[name]

    def _watts(self, table: Options) -> Linear:
        if not isinstance(text := table.get("watts"), str):
            return Linear({}, table.number("watts", 0) or 0.0)
        try:
            watts = parse_expression(text, self._look_up)
        except ExpressionError as error:
            raise table.error(str(error)) from None
        if not watts.weights and watts.constant < 0:
            raise table.error(f"it comes to {watts.constant:.3g} W, which is below zero")
        return watts

    def _look_up(self, name: str) -> Linear:
        if name in self._channels:
            if self._channels[name].is_voltage:
                raise ExpressionError(f"{name} is a rail's voltage, and not a power")
            return Linear({name: 1.0})
        if name in self._constants:
            return Linear({}, self._constants[name])
        if name in self._tables.values:
            return self._component(name).watts
        known = ", ".join([*self._channels, *self._constants])
        raise ExpressionError(f"{name} is no channel, constant or component; there are {known}")


def _can_hold(outer: Component, inner: Component) -> bool:
    """A processor hidden in some other part would be modelled as though it had no meter."""
    if inner.kind in ("cpu", "gpu"):
        return outer.kind in (inner.kind, "system")
    return inner.kind != "system"


def _refuse_double_counting(components: list[Component], tables: Options) -> None:
    """Components side by side are added, so between them they may have a channel only once."""
    shares: defaultdict[tuple[str | None, str], dict[str, float]] = defaultdict(dict)
    for component in components:
        if component.kind != "system":
            for channel, weight in component.watts.weights.items():
                shares[component.inside, channel][component.name] = weight
    for (_, channel), by_name in shares.items():
        if sum(by_name.values()) > max(1, *by_name.values()) + _ROUNDING:
            raise tables.error(
                f"{' and '.join(by_name)} would each count {channel}: subtract one from the "
                "other, or set inside"
            )
