"""Bench meters: SCPI instruments, the RadioShack 22-812, and commands."""

import json
import math
import os
import random
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import (
    PYTHON,
    assert_adds_up,
    assert_refused,
    by_name,
    start,
    wait_for,
    wattline,
)
from support.meters import (
    SerialMeter,
    finish,
    first_watts,
    opened,
    packet,
    printing,
    yokogawa,
)

import wattline as library
from wattline.core.errors import WattlineError
from wattline.sensors.meters import open_meter
from wattline.sensors.meters.meter import Field, MeterError
from wattline.sensors.meters.radioshack import decode, take_packets

SIMULATED = """
spec: "1.0"
devices:
  wt310:
    eom: {GPIB INSTR: {q: "\\n", r: "\\n"}}
    error:
      error_queue: [{q: ":STAT:ERR?", default: '0,"No error"', command_error: '113,"Undefined"'}]
    dialogues:
      - {q: "*IDN?", r: "YOKOGAWA,WT310,0,F1.03"}
      - {q: "*CLS"}
      - {q: ":COMM:HEAD OFF"}
      - {q: ":HOLD OFF"}
      - {q: ":NUM:HOLD OFF"}
      - {q: ":RATE 100MS"}
      - {q: ":NUM:FORM ASC"}
      - {q: ":NUM:NORM:NUM 1"}
      - {q: ":NUM:NORM:ITEM1 P,1"}
      - {q: ":NUM:NORM:VAL?", r: "104.75E+00"}
  multimeter:
    eom: {GPIB INSTR: {q: "\\n", r: "\\n"}}
    error:
      error_queue: [{q: "SYST:ERR?", default: '+0,"No error"', command_error: '-113,"Undefined"'}]
    dialogues:
      - {q: "*IDN?", r: "ACME,DMM,0,1"}
      - {q: "*CLS"}
      - {q: "CONF:VOLT:DC"}
      - {q: "READ?", r: "+1.25000000E-01"}
resources:
  GPIB0::1::INSTR: {device: wt310}
  GPIB0::2::INSTR: {device: multimeter}
"""


@pytest.fixture
def simulated_visa(tmp_path, monkeypatch):
    pytest.importorskip("pyvisa_sim")
    (tmp_path / "bench.yaml").write_text(SIMULATED)
    monkeypatch.setenv("PYVISA_LIBRARY", f"{tmp_path}/bench.yaml@sim")


@pytest.fixture
def wattmeter(monkeypatch):
    pytest.importorskip("pyvisa_py")
    monkeypatch.setenv("PYVISA_LIBRARY", "@py")
    with yokogawa() as server:
        yield server


@pytest.fixture
def serial():
    pytest.importorskip("serial")


def running(word):
    """The processes that have this word among their arguments."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (str(word).encode() in path.read_bytes())
        except OSError:
            continue
    return found


def test_simulated_instruments_give_watts(simulated_visa):
    assert first_watts("yokogawa-wt:GPIB0::1::INSTR") == {"system": 104.75}
    shunt = "scpi-voltmeter,shunt_ohm=0.05,rail_v=12,component=cpu:GPIB0::2::INSTR"
    assert first_watts(shunt) == {"cpu": pytest.approx(30)}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("yokogawa-wt:GPIB0::2::INSTR", "is no YOKOGAWA.*ACME"),
        ("scpi-ammeter,rail_v=5:GPIB0::2::INSTR", "refused.*CONF:CURR:DC.*-113"),
        ("scpi-voltmeter:GPIB0::2::INSTR", "in volts.*shunt_ohm"),
    ],
)
def test_a_wrong_instrument_is_refused(simulated_visa, spec, words):
    with pytest.raises(WattlineError, match=words):
        open_meter(spec)


def test_a_wall_meter_sets_a_runs_total(wattmeter, machine):
    profile = library.run(["sleep", "0.5"], meters=f"yokogawa-wt:{wattmeter.resource}")
    assert profile.total_j == pytest.approx(80 * profile.duration_s)
    assert profile.origin == "measured"
    assert not {row["name"]: row for row in profile.rows("domain")}["package-0"]["counted"]
    assert_adds_up(profile)


@pytest.mark.parametrize("answer", ["9.91E37", "NAN", "INF", "-9.9E+37"])
def test_an_overload_is_no_reading(wattmeter, answer):
    with opened(f"yokogawa-wt,period_s=0.02:{wattmeter.resource}") as meter:
        answers = [answer, answer]
        wattmeter.answers[":NUM:NORM:VAL?"] = lambda: answers.pop() if answers else "80"
        wait_for(lambda: not answers)
        rows, caveats = finish(meter)
    assert {row.values[0] for row in rows} == {80}
    assert "over its range, or has no data (2 times)" in caveats["meter_fault"]


def test_an_instrument_that_falls_silent_is_set_up_again(wattmeter):
    with opened(f"yokogawa-wt:{wattmeter.resource}") as meter:
        del wattmeter.answers[":NUM:NORM:VAL?"]
        wait_for(lambda: math.isnan(meter.read()[0]))
        wattmeter.answers[":NUM:NORM:VAL?"] = "90"
        wait_for(lambda: meter.read() == [90])
        assert "did not answer" in finish(meter)[1]["meter_fault"]
    assert wattmeter.heard.count(":RATE 100MS") >= 2


def test_a_rig_describes_an_instrument_of_its_own(wattmeter, tmp_path):
    wattmeter.answers["MEAS:ALL?"] = "12.1,1500"
    (tmp_path / "rig.toml").write_text(f"""
        instruments.supply = {{ query = "MEAS:ALL?", unit = "V", period_s = 0.02 }}
        channels.volts = {{ meter = "supply:{wattmeter.resource}", column = 1 }}
        components.system = "board"
        [channels.board]
        meter = "supply:{wattmeter.resource}"
        column = 2
        unit = "mA"
        rail_v = "volts"
    """)
    assert first_watts(tmp_path / "rig.toml") == {"system": pytest.approx(18.15)}


def test_the_22_812s_packets_are_decoded():
    (found,) = take_packets(bytearray.fromhex("03 05 00 72 F1 BD 50 03 B4"))
    assert Field(None, "V").read(decode(found, 0).text) == (pytest.approx(1.234e-3), "A")
    for shown, unit, volts in [
        ("-012.5", "mV", -0.0125),
        (" 4.99", "V", 4.99),
        ("3999", "V", 3999),
    ]:
        assert Field(None, "V").read(decode(packet(shown, unit), 0).text)[0] == pytest.approx(volts)


def test_packets_are_found_from_any_byte_and_past_damage():
    generator = random.Random(812)
    sent = [packet(f"{generator.randrange(4000) / 10:05.1f}") for _ in range(2000)]
    whole = [one for index, one in enumerate(sent) if index % 10]
    stream = b"".join(
        one if index % 10 else one[generator.randrange(1, 9) :] for index, one in enumerate(sent)
    )
    found, received = [], bytearray()
    for byte in stream:
        received.append(byte)
        found += take_packets(received)
    assert [one for one in found if decode(one, 0).text] == whole


def test_a_22_812_across_a_shunt(serial):
    with SerialMeter(packet("120.0")) as meter:
        spec = f"radioshack,shunt_ohm=0.1,supply_v=5,component=disk:{meter.port}"
        assert first_watts(spec) == {"disk": pytest.approx(1.2 * 4.88)}
        with opened(spec) as sensor:
            with pytest.raises(WattlineError, match="lock"):  # two would each get half the bytes
                open_meter(spec)
            meter.sends = packet("1.000", "V")  # it changed its range
            wait_for(lambda: sensor.read() == [pytest.approx(40)])


@pytest.mark.parametrize(
    ("sends", "words"),
    [
        (packet("120.0", status=0x13), "HOLD"),
        (packet("120.0", byte2=0x02), "REL"),
        (packet(".1200"), "MAX"),
        (packet(" 0.L "), "over its range"),
        (packet("230.0", "ACV"), "dial"),
        (packet("1.200", "A"), "in amperes, not volts"),
        (b"no packet\n", "no reading in 1 s"),
    ],
)
def test_a_22_812_that_shows_no_live_value_is_refused(serial, sends, words):
    with SerialMeter(sends) as meter, pytest.raises(WattlineError, match=words):
        open_meter(f"radioshack,shunt_ohm=0.1,rail_v=5,timeout_s=1:{meter.port}")


def test_an_unplugged_meter_is_a_gap_and_not_zero(serial):
    with SerialMeter(packet("2.000", "A")) as meter:
        sensor = open_meter(f"radioshack,rail_v=12:{meter.port}")
        sensor.begin()
    rows, caveats = finish(sensor)
    sensor.close()
    assert {row.values[0] for row in rows} == {24}
    assert "cannot read the serial port" in caveats["meter_fault"]


@pytest.mark.parametrize(
    ("line", "field", "reading"),
    [
        ("12.5", Field(None, "W"), (12.5, "W")),
        (" 1250 mW\r", Field(None, "W"), (1.25, "W")),
        ("+1.5E+03", Field(None, "mA"), (1.5, "A")),
        ("12,5", Field(None, "W", decimal_comma=True), (12.5, "W")),
        ("12:00:01, 230 V, 0.2A, 46 W", Field(4, "W"), (46, "W")),
        ("1;;7", Field(3, "W"), (7, "W")),
        ("Power: 35 W", Field(2, "W"), (35, "W")),
    ],
)
def test_a_line_is_read(line, field, reading):
    assert field.read(line) == reading


@pytest.mark.parametrize("line", ["12,5", "1 234", "found 1 device", "35 Wh", "35Wh", "", "1_0"])
def test_a_doubtful_line_is_not_guessed_at(line):
    with pytest.raises(MeterError):
        Field(None, "W").read(line)


def test_a_command_may_stream_or_print_once():
    assert first_watts(printing("'meter 2.0' if n < 9 else 42.5")) == {"system": 42.5}
    assert first_watts("command,period_s=0.02,unit=mW,name=plug:printf 1500") == {"plug": 1.5}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("command,period_s=0.01:no-such-meter", ["status 127", "not found"]),
        ("command,period_s=0.01:echo 1,5", ["column", "decimal=comma"]),
        ("command,timeout_s=0.3:sleep 60", ["no reading", "timeout_s"]),
        ("command,shunt=1:echo 1", ["unknown setting shunt", "shunt_ohm"]),
        ("command,shunt_ohm=0,1:echo 1", ["decimal point"]),
        ("command:", ["no address"]),
        ("redfish:ftp://127.0.0.1", ["Redfish"]),
        ("ipmi:somewhere", ["takes no address"]),
        ("wattsup:/dev/null", ["no such kind", "radioshack"]),
        ("/dev/null", ["KIND:ADDRESS"]),
        ("absent.toml", ["cannot read absent.toml"]),
    ],
)
def test_a_bad_meter_stops_the_run_before_it_starts(tmp_path, spec, words):
    done = wattline("run", "-o", "out", "--meter", spec, "--", "touch", "ran", cwd=tmp_path)
    assert_refused(done, *words)
    assert not os.listdir(tmp_path)


def test_a_meters_helper_is_not_the_programs_and_does_not_outlive_it(ordinary, tmp_path):
    spinner = shlex.join([PYTHON, "-ISc", "while True: pass", str(tmp_path)])
    # Each run of the command also leaves an orphan, which wattline must not adopt.
    spec = f"command,period_s=0.05:test -e once || (touch once; {spinner} &); (sleep 9 &); echo 50"
    arguments = ["--json", "--by", "process", "-o", "run", "--meter", spec, "--", "sleep", "0.6"]
    done = wattline("run", *arguments, prefix=ordinary, cwd=tmp_path)
    result = json.loads(done.stderr)
    assert [name for name in by_name(result) if not name.startswith("(")] == ["sleep"]
    assert sum(row["cpu_s"] or 0 for row in result["rows"]) < 0.05
    assert result["total_j"] == pytest.approx(50 * result["duration_s"])
    assert "left_running" not in done.stderr
    wait_for(lambda: not running(tmp_path), 2)
    (node,) = library.Recording.open(tmp_path / "run").nodes
    assert "while True" not in str((node.facts, node.lists))


def test_a_helper_ends_when_wattline_is_killed(tmp_path):
    stubborn = "__import__('signal').signal(15, 1) and 5 or 5"
    spec = f"{printing(stubborn)} {tmp_path}"
    with start("run", "--meter", spec, "--", "sh", "-c", "echo; exec sleep 60", stdout=-1) as run:
        run.stdout.readline()
        assert len(running(tmp_path)) > 1
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not running(tmp_path))


def test_ctrl_c_ends_the_wait_for_a_meter(tmp_path):
    spec = f"command:touch waiting; sleep 60; : {tmp_path}"
    with start("run", "--meter", spec, "--", "touch", "ran", cwd=tmp_path) as run:
        wait_for((tmp_path / "waiting").exists)
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    assert os.listdir(tmp_path) == ["waiting"]
    wait_for(lambda: not running(tmp_path))


def test_a_command_gets_no_other_sensors_password(monkeypatch):
    monkeypatch.setenv("WATTLINE_REDFISH_PASSWORD", "1")
    spec = "command,period_s=0.01:echo ${WATTLINE_REDFISH_PASSWORD:-2}"
    assert first_watts(spec) == {"system": 2}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "serial", None)
    with pytest.raises(WattlineError, match=r"\[meters\]"):
        open_meter("radioshack:absent")


def test_readings_keep_their_own_times():
    """The meter prints the time as its reading."""
    times = "import time; a = time.monotonic(); time.sleep(0.5); print(a, time.monotonic())"
    with opened(printing("time.monotonic()")) as meter:
        began, ended = map(float, subprocess.check_output([PYTHON, "-ISc", times]).split())
        rows, _ = finish(meter)
    assert rows[0].time_ns / 1e9 <= began < ended <= rows[-1].time_ns / 1e9
    lateness = sorted(row.time_ns / 1e9 - row.values[0] for row in rows)
    assert 0 <= lateness[0] <= lateness[len(rows) // 2] < 0.02


def test_the_variable_serves_measure_and_live_views(monkeypatch):
    monkeypatch.setenv("WATTLINE_METER", printing(60))
    with library.measure() as run:
        sum(range(10**6))
    assert run.total_j == pytest.approx(60 * run.duration_s)
    done = wattline("top", "--json", "--interval", "0.5", "--count", "1")
    assert json.loads(done.stdout)["total_w"] == pytest.approx(60)


def test_doctor_lists_a_meter_in_place_of_the_model():
    domains = json.loads(wattline("doctor", "--json", "--meter", printing(60)).stdout)["domains"]
    assert [(row["name"], row["origin"]) for row in domains if row["available"]] == [
        ("system", "measured")
    ]
