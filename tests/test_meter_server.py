"""The meter server, over loopback."""

import csv
import json
import random
import socket
import subprocess
import threading
import time
from itertools import groupby

import pytest
from support.commands import assert_refused, codes, start, wait_for, wattline
from support.meters import Cable, finish, opened, printing

import wattline as library
from wattline.core.errors import WattlineError
from wattline.core.recording import Recording
from wattline.core.schema import READINGS
from wattline.sensors.meters import open_meter
from wattline.sensors.meters.remote.capture import MeterCapture
from wattline.sensors.meters.remote.clock import Clock, Fix
from wattline.sensors.meters.remote.server import MeterServer
from wattline.sensors.meters.remote.token import create_meter_token

HOUR_NS = 3600 * 10**9


@pytest.fixture(autouse=True)
def _own_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def server():
    """Its readings count up, and its clock is an hour ahead."""
    ahead_ns = time.time_ns() - time.monotonic_ns() + HOUR_NS
    with MeterServer(printing("n"), port=0, clock=lambda ns: ns + ahead_ns) as server:
        yield server


def truth(server):
    """Another capture, on a sound link. Lines that reach the server at once are one reading."""
    capture = MeterCapture(server.address, "truth")
    capture.start()
    return capture


def assert_none_lost(values, capture):
    with capture:
        served = [row.watts[0] for row in capture.end().rows]
    assert values == [value for value in served if values[0] <= value <= values[-1]]


def test_a_dropped_link_loses_no_reading(server, tmp_path):
    reference = truth(server)
    with Cable(server.port) as cable:
        script = "echo; read _"
        arguments = ["-o", tmp_path / "run", "--json", "--meter", f"server:{cable.address}"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with start("run", *arguments, "--", "sh", "-c", script, **pipes) as run:
            run.stdout.readline()
            for cable.cut, seconds in [(True, 0.6), (False, 0.4), (True, 1.2)]:
                time.sleep(seconds)
            threading.Timer(1.5, setattr, [cable, "cut", False]).start()  # long after its end
            result = json.loads(run.communicate("\n")[1])
    (node,) = Recording.open(tmp_path / "run").nodes
    readings = node.table(READINGS)
    assert_none_lost(list(readings["value"]), reference)
    assert readings["time"][0] <= node.facts["start_ns"] < node.facts["end_ns"]
    assert node.facts["end_ns"] <= readings["time"][-1]
    assert "meter_clock" in codes(result)
    assert not codes(result) & {"meter_link_lost", "modelled"}


def test_readings_outlast_a_link_that_stays_down(server, tmp_path):
    with Cable(server.port) as cable:
        with opened(f"server,timeout_s=0.1:{cable.address}") as meter:
            cable.cut = True
            time.sleep(0.1)
            rows, caveats = finish(meter)
            cable.cut = False
        command = caveats["meter_link_lost"].split("`")[1].split()
        assert wattline(*command[1:], cwd=tmp_path).returncode == 0
    with open(tmp_path / "readings.csv") as file:
        fetched = [float(row["system (W)"]) for row in csv.DictReader(file)]
    assert fetched[0] <= rows[0].values[0] <= rows[-1].values[0] < fetched[-1] - 10


def test_times_are_within_the_stated_uncertainty_on_a_lopsided_link():
    with MeterServer(printing("n"), port=0, clock=lambda ns: ns + HOUR_NS) as server:
        offset_s = (time.monotonic_ns() + HOUR_NS - time.time_ns()) / 1e9
        with Cable(server.port) as cable, MeterCapture(cable.address) as capture:
            cable.reply_delay_s = 0.02
            capture.start()
            readings = capture.end()
    assert 0.005 < abs(readings.offset_s - offset_s) <= readings.uncertainty_s + 0.001 < 0.5


@pytest.mark.parametrize("seed", range(10))
def test_the_clock_bounds_its_own_error(seed):
    generator = random.Random(seed)
    offset, rate = generator.randrange(-HOUR_NS, HOUR_NS), 1 + generator.uniform(-1e-4, 1e-4)
    clock, now = Clock(), 0
    for exchange in range(400):
        now += HOUR_NS if exchange == 200 else 250_000_000  # the link is down for an hour
        there, back = (round(100_000 + generator.expovariate(1e-6)) for _ in "12")
        clock.add(Fix.of_exchange(now, round((now + there) * rate) + offset, now + there + back))
    for local in (generator.randrange(10**10, now + 10**9) for _ in range(500)):
        fix = clock.at(round(local * rate) + offset)
        assert abs(fix.local_ns - local) <= fix.error_ns < 5_000_000


def test_a_script_starts_labels_pauses_and_ends(tmp_path):
    with start("meter", "serve", printing("n"), "--port", 0, "--json", stdout=-1) as serving:
        try:
            address = json.loads(serving.stdout.readline())["address"]
            assert address.startswith("127.0.0.1:")
            steps = [("start", "load"), ("label", "=solve"), ("pause",), ("resume", "write")]
            for action, *label in steps:
                assert wattline("meter", action, address, *label).returncode == 0
                time.sleep(0.2)
            assert_refused(wattline("meter", "start", address), "end it first")
            assert_refused(wattline("meter", "end", address, "-o", tmp_path), "cannot write")
            done = wattline("meter", "end", address, "-o", tmp_path / "out.csv", "--json")
            assert_refused(wattline("meter", "pause", address), "no capture named")
        finally:
            serving.terminate()
    assert serving.returncode == 0
    spans = json.loads(done.stdout)["spans"]
    assert [span["label"] for span in spans] == ["load", "=solve", "write"]
    with open(tmp_path / "out.csv") as file:
        rows = list(csv.DictReader(file))
    assert [label for label, _ in groupby(row["phase"] for row in rows)] == [
        "load",
        "'=solve",
        "paused",
        "write",
    ]
    paused = spans[1]["end_unix_s"], spans[2]["start_unix_s"]
    assert paused[1] - paused[0] > 0.2
    read_at = [float(row["unix time (s)"]) for row in rows if row["system (W)"]]
    assert not [at for at in read_at if paused[0] < at < paused[1]]


def test_a_label_keeps_its_time_through_a_drop(server):
    with Cable(server.port) as cable, MeterCapture(cable.address) as capture:
        capture.start("one")
        cable.cut = True
        threading.Timer(1, setattr, [cable, "cut", False]).start()
        asked = time.time()
        capture.label("two")
        _, two = capture.end().spans
    assert asked <= two.start_unix_s + 0.001 < asked + 0.5 < two.end_unix_s


def test_a_restarted_server_is_taken_up_again():
    with MeterServer(printing(10), port=0) as first, Cable(first.port) as cable:
        with opened(f"server:{cable.address}") as meter:
            first.close()
            with MeterServer(printing(20), port=0, clock=lambda ns: ns + HOUR_NS) as second:
                cable.target = second.port
                wait_for(lambda: meter.read() == [20])
                rows, caveats = finish(meter)
        assert abs(rows[-1].time_ns - time.monotonic_ns()) < 10e9
        assert "restarted" in caveats["meter_fault"]


def test_the_token_is_needed_and_stays_in_its_file(tmp_path):
    path = json.loads(wattline("meter", "token", "--json").stdout)["path"]
    assert_refused(wattline("meter", "token"), "exists")
    with open(path, "rb") as file:
        token = file.read().strip()
    with MeterServer(printing(40), port=0, token_file=path) as server, Cable(server.port) as cable:
        spec = f"server:{cable.address}"
        done = wattline("run", "--meter", spec, "--json", "--", "env")
        result = json.loads(done.stderr)
        assert result["total_j"] == pytest.approx(40 * result["duration_s"])
        assert token not in cable.carried + (done.stdout + done.stderr).encode()
        with pytest.raises(WattlineError, match="tokens differ"):
            open_meter(
                f"server,token_file={create_meter_token(tmp_path / 'other')}:{cable.address}"
            )
        with pytest.raises(WattlineError, match="a token is needed"):
            open_meter(f"server,token_file={tmp_path}/absent:{cable.address}")


def test_a_server_without_the_token_that_was_named_is_not_trusted(server):
    with pytest.raises(WattlineError, match="not trusted"):
        open_meter(f"server,token_file={create_meter_token()}:{server.address}")


def test_no_address_but_loopback_is_bound_without_a_sound_token(tmp_path):
    def refusal(*options):
        # The meter is none, so nothing would be served even if the check failed.
        return wattline("meter", "serve", "command:", "--host", "0.0.0.0", "--port", 0, *options)

    assert_refused(refusal(), "a token is needed", "wattline meter token")
    (tmp_path / "token").write_text("short")
    (tmp_path / "token").chmod(0o644)
    assert_refused(refusal("--token-file", tmp_path / "token"), "chmod 600")
    (tmp_path / "token").chmod(0o600)
    assert_refused(refusal("--token-file", tmp_path / "token"), "fewer than 32")


def test_a_confused_client_disturbs_no_one(server):
    with socket.create_connection(("127.0.0.1", server.port)) as stray:
        stray.sendall(b"GET / HTTP/1.1\r\nHost: here\r\n\r\n")
        with socket.create_connection(("127.0.0.1", server.port)):  # and one that says nothing
            assert library.run(["true"], meters=f"server:{server.address}").origin == "measured"


def test_bad_addresses_are_refused(server):
    assert_refused(wattline("meter", "serve", printing(1), "--port", server.port), "in use")
    assert_refused(wattline("meter", "start", "127.0.0.1:port"), "HOST:PORT")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        spec = f"server:127.0.0.1:{unheard.getsockname()[1]}"
        assert_refused(wattline("run", "--meter", spec, "--", "true"), "cannot reach", "refused")
