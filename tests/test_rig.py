"""Rig files: channels become components."""

import json
import math
import random
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.commands import assert_adds_up, assert_refused, wait_for, wattline
from support.meters import SerialMeter, finish, first_watts, opened, packet, printing

import wattline as library
from wattline.core.errors import WattlineError
from wattline.sensors.meters.expression import ExpressionError, Linear, parse_expression
from wattline.sensors.meters.merge import Merger
from wattline.sensors.meters.rigfile import load_rig

EXAMPLE = Path(__file__).parent.parent / "examples/rig.toml"
PINS = """
[channels]
a = { meter = "command,period_s=0.02:echo 30 8 70", column = 1 }
b = { meter = "command,period_s=0.02:echo 30 8 70", column = 2 }
c = { meter = "command,period_s=0.02:echo 30 8 70", column = 3 }
"""
ONE = '[components]\ncpu = "a"\n[channels.a]\nmeter = "command:echo 1"\n'


@pytest.fixture
def rig(tmp_path):
    def write(text):
        (tmp_path / "rig.toml").write_text(text)
        return str(tmp_path / "rig.toml")

    return write


def channel(name):
    return Linear({name: 1.0})


def test_the_example_with_ten_multimeters(rig):
    pytest.importorskip("serial")
    millivolts = [100, 110, 120, 130, 80, 70, 60, 10, 40, 20]
    rails = [5, 5, 5, 5, 3.3, 3.3, 3.3, 12, 5, 12]
    pins = [drop / 100 * (rail - drop / 1000) for drop, rail in zip(millivolts, rails, strict=True)]
    text = EXAMPLE.read_text()
    with ExitStack() as meters:
        for number, drop in enumerate(millivolts):
            meter = meters.enter_context(SerialMeter(packet(f"{drop:05.1f}")))
            text = text.replace(f"/dev/ttyUSB{number}", meter.port)
        profile = library.run(["sleep", "0.3"], meters=[rig(text)])
    rows = {row["name"]: row for row in profile.rows("domain")}
    assert {name: row["total_j"] / profile.duration_s for name, row in rows.items()} == (
        pytest.approx(
            {
                "cpu": sum(pins[:4]),
                "memory": sum(pins[4:7]) - 2.5,
                "disk": sum(pins[8:]),
                "network": 0.41,
                "board": 2.5 - 0.41 + pins[7],
            }
        )
    )
    assert profile.total_j == pytest.approx(sum(pins) * profile.duration_s)
    assert (rows["cpu"]["origin"], rows["network"]["origin"]) == ("measured", "modelled")
    assert any("memory includes a fixed -2.5 W" in one.message for one in profile.caveats)
    assert_adds_up(profile)


@pytest.mark.parametrize(
    ("components", "watts"), [('cpu = "a"', 30), ('cpu = "a"\nmemory = "b"\nwall = "c"', 70)]
)
def test_a_rigs_cpu_is_not_added_to_rapl(rig, machine, components, watts):
    profile = library.run(["sleep", "0.3"], meters=rig(f"{PINS}[components]\n{components}"))
    assert profile.total_j == pytest.approx(watts * profile.duration_s)
    rapl = {row["name"]: row for row in profile.rows("domain")}["package-0"]
    assert rapl["total_j"] > 0
    assert not rapl["counted"]
    assert_adds_up(profile)


def test_a_rigs_disk_is_added_to_rapl(rig, machine):
    profile = library.run(["sleep", "0.3"], meters=rig(f'{PINS}[components]\ndisk = "b"'))
    counted = {row["name"] for row in profile.rows("domain") if row["counted"]}
    assert counted == {"package-0", "disk"}
    assert "uses a, c," in dict(profile.caveats)["rig_unused"]


def test_two_meters_of_one_name_are_refused():
    done = wattline("run", "--meter", printing(1), "--meter", printing(2), "--", "true")
    assert_refused(done, "system", "name=")


def test_idle_memory_is_extrapolated(rig):
    text = f"""{PINS}
        [idle_memory]
        modules = [1, 2, 3, 1]
        watts = [3.45, 4.3, 5.2, 3.35]
        installed = 6
        [components]
        other = "b \N{EN DASH} memory"
        memory = "idle_memory"
    """
    assert first_watts(rig(text)) == pytest.approx({"memory": 5.4, "other": 2.6})


def test_commands_run_in_the_rigs_folder(rig, tmp_path):
    (tmp_path / "watts").write_text("17\r\n")
    path = rig("\ufeff" + ONE.replace(":echo 1", ",period_s=0.02:cat watts").replace("\n", "\r\n"))
    assert first_watts(path) == {"cpu": 17}


def test_a_dead_channel_costs_only_its_own_component(rig, tmp_path):
    (tmp_path / "watts").write_text("5")
    text = f"""
        channels.a.meter = {json.dumps(printing(30))}
        channels.b.meter = "command,period_s=0.02:cat watts"
        components = {{ cpu = "a", disk = "b" }}
    """
    with opened(rig(text)) as meter:
        (tmp_path / "watts").unlink()
        wait_for(lambda: meter.read()[0] == 30 and math.isnan(meter.read()[1]))
        rows, caveats = finish(meter)
    assert {row.values[0] for row in rows} == {30}
    assert "Meter b missed a reading: the command ended with status 1" in caveats["meter_fault"]


def test_a_component_below_zero_is_unknown(rig):
    profile = library.run(["sleep", "0.2"], meters=rig(f'{PINS}[components]\ngpu = "b - a"'))
    assert {row["name"]: row for row in profile.rows("domain")}["gpu"]["total_j"] is None
    assert any("polarity" in caveat.message for caveat in profile.caveats)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "none uses a channel"),
        ("[channels\n", "not valid TOML.*line 1"),
        (ONE + "shunt_ohm = 0,1", "not valid TOML.*line 5"),
        (ONE + "shunt = 0.1", r"channels\.a: unknown setting shunt"),
        (ONE + "shunt_ohm = 0.1", "set rail_v"),
        (ONE + "shunt_ohm = 0\nrail_v = 5", "shunt_ohm must be from"),
        (ONE + 'shunt_ohm = "100 mΩ"\nrail_v = 5', "plain number"),
        (ONE + "rail_v = nan", "plain number"),
        (ONE + "rail_v = true", "plain number"),
        (ONE + 'rail_v = "a"', "no channel of plain volts"),
        (ONE + "column = 1.5", "whole number"),
        (ONE + 'unit = "mw"', "unit must be one of"),
        (ONE + '[channels.b]\nmeter = "command:echo 1"', "a reads the same meter and column"),
        (ONE + '[channels.b]\nmeter = "ipmi"', "cannot be a channel"),
        (ONE + "[constants]\na = 1", "the name a is given twice"),
        (ONE + "[constant]\nb = 1", "unknown setting constant"),
        (ONE + "[idle_memory]\nmodules = [2, 2]\nwatts = [3, 4]\ninstalled = 2", "two different"),
        (ONE + "[idle_memory]\nmodules = [1, 2]\nwatts = [4, 3]\ninstalled = 2", "do not rise"),
        (ONE + "[idle_memory]\nmodules = [1, 2]\nwatts = [3]\ninstalled = 2", "watts has 1"),
        (ONE + "[instruments.x]\nunit = 'W'", "query is missing"),
        (PINS + '[components]\ncpu = "a + d"', r"components\.cpu: d is no channel"),
        (PINS + '[components]\ncpu = "a * b"', "only a constant"),
        (PINS + '[components]\ncpu = "a / (1 - 1)"', "divides by zero"),
        (PINS + '[components]\nprocessor = "a"', "say what it is"),
        (PINS + '[components]\ncpu = "a - disk"\ndisk = "cpu"', "in terms of itself"),
        (PINS + '[components]\ncpu = "a + b"\ndisk = "b"', "cpu and disk would each count b"),
        (PINS + '[components]\ncpu = { watts = "a", inside = "cpu" }', "cannot be inside"),
        (PINS + '[components]\ncpu = "a"\nnic = "1 - 2"', "below zero"),
    ],
)
def test_a_wrong_rig_is_refused_by_place(rig, text, words):
    with pytest.raises(WattlineError, match=f"rig.toml.*{words}"):
        load_rig(rig(text))


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w')",
        "a.real",
        "a[0]",
        "9 ** 9 ** 9",
        "a if b else 1",
        "a - 0,5",
        "a # + b",
        "1e999",
        "True",
        "'a'",
        "",
        pytest.param("(" * 999 + "a", id="deep"),
        pytest.param("+".join("a" * 9999), id="long"),
    ],
)
def test_an_expression_is_only_arithmetic(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ExpressionError):
        parse_expression(text, channel)
    assert not list(tmp_path.iterdir())


def test_expressions_agree_with_arithmetic():
    generator = random.Random(3)
    watts = {name: generator.uniform(0, 50) for name in "abc"}

    def made_up(depth):
        if not depth:
            return generator.choice([*watts.items(), ("2.5", 2.5)])
        (left, x), (right, y), k = made_up(depth - 1), made_up(depth - 1), generator.randint(1, 9)
        return generator.choice(
            [
                (f"({left} + {right})", x + y),
                (f"({left} - {k} * {right})", x - k * y),
                (f"(-{left} / {k} +\n{right} * {k})", -x / k + y * k),
            ]
        )

    for _ in range(200):
        text, value = made_up(generator.randrange(5))
        assert parse_expression(text, channel).at(watts) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_channels_read_at_different_moments_are_interpolated(seed):
    generator = random.Random(seed)
    lines = {"a": lambda at: 3 * at, "b": lambda at: 5000 - at, "c": lambda at: 7}
    moments = generator.sample(range(1, 2000), 300)
    arrivals = [(0, name) for name in lines] + [(at, generator.choice("aabc")) for at in moments]
    merger, rows = Merger(dict.fromkeys(lines, 1000)), []
    for at, name in sorted(arrivals + [(2000, name) for name in lines]):
        merger.add(name, at, lines[name](at))
        if at:
            rows += merger.ready(at)
    assert [at for at, _ in rows] == [0, *sorted(moments), 2000]
    for at, values in rows:
        assert values == pytest.approx({name: line(at) for name, line in lines.items()})
