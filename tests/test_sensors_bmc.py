"""IPMI through a stand-in for ipmitool, and Redfish against a mock service on loopback."""

import base64
import math
import os
import threading
from contextlib import closing

import pytest
from support.bmc import CHASSIS, Redfish, dcmi, link, make_certificate, service
from support.commands import assert_refused, by_name, measured, needs, wait_for, wattline
from support.sensor_trees import Seen, add_acpi_meter, mean_watts, write

import wattline as library
from wattline.core.errors import WattlineError
from wattline.sensors.ipmi import open_ipmi
from wattline.sensors.redfish import open_redfish

SECRET = "correct-horse-7"
BASIC = base64.b64encode(f"reader:{SECRET}".encode()).decode()
ACCOUNT = {"WATTLINE_REDFISH_USER": "reader", "WATTLINE_REDFISH_PASSWORD": SECRET}
NEEDS_ACCOUNT = ("Authorization", f"Basic {BASIC}")
ONE = service(one={"power": 300})


@pytest.fixture
def ipmitool(tmp_path, monkeypatch):
    """It notes each call in `calls`, runs `before`, and prints `answer`."""
    script = f'#!/bin/sh\ncd "{tmp_path}"\necho "$$ $*" >> calls\n. ./before\ncat answer'
    write(tmp_path, {"ipmitool": script, "before": "", "answer": dcmi(), "dev/ipmi0": ""})
    (tmp_path / "ipmitool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path


def calls(ipmitool):
    path = ipmitool / "calls"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def test_ipmitool_is_no_part_of_the_measured_program(ipmitool, ordinary, monkeypatch):
    write(ipmitool, {"before": "sleep 0.2"})
    monkeypatch.setenv("WATTLINE_METER", "ipmi")
    result = measured("run", "sleep", 1.3, by="process", prefix=ordinary)
    assert (result["covers"], mean_watts(result)) == (["ipmi"], pytest.approx(220, rel=0.02))
    assert len(by_name(result)) == len(result["rows"]) == 1
    assert {tuple(call[1:]) for call in calls(ipmitool)} == {("dcmi", "power", "reading")}
    assert len(calls(ipmitool)) <= 4 + result["duration_s"]


def test_the_bmc_is_found_unasked_only_by_its_device_and_as_a_last_resort(ipmitool, monkeypatch):
    assert not Seen().values and not calls(ipmitool)
    monkeypatch.setenv("WATTLINE_DEV", str(ipmitool / "dev"))
    assert Seen().values == {"ipmi": 220}
    add_acpi_meter(os.environ["WATTLINE_SYSFS"], 200_000_000)
    before = calls(ipmitool)
    assert Seen().values == {"acpi-meter-0": 200} and calls(ipmitool) == before


def test_a_user_without_the_device_is_not_told_to_open_it_up(ipmitool, monkeypatch, built):
    (ipmitool / "dev/ipmi0").chmod(0)
    monkeypatch.setenv("WATTLINE_DEV", str(ipmitool / "dev"))
    said = wattline("doctor", prefix=[built("ordinary.c")]).stdout
    assert "read-only BMC account" in said and "chmod" not in said


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"answer": dcmi(state="deactivated")}, "deactivated"),
        ({"answer": dcmi(watts=0)}, "0 W"),
        ({"before": "echo Could not open device >&2; exit 1"}, "Could not open device"),
        ({"answer": ""}, "printed nothing"),
    ],
)
def test_a_named_bmc_without_a_reading_stops_the_run_before_it_starts(ipmitool, files, words):
    write(ipmitool, files)
    assert_refused(wattline("run", "--meter", "ipmi", "--", "echo", "ran"), words)


def test_a_hung_ipmitool_is_given_up_on_and_ended(ipmitool):
    write(ipmitool, {"before": "exec sleep 60"})
    with pytest.raises(WattlineError, match="did not answer"):
        open_ipmi(patience_s=0.5)
    pid = calls(ipmitool)[0][0]
    assert wait_for(lambda: not os.path.exists(f"/proc/{pid}/cwd"))


def test_a_failed_call_is_a_gap_and_the_next_one_counts(ipmitool):
    with closing(open_ipmi()) as sensor:
        write(ipmitool, {"before": "exit 1"})
        assert math.isnan(sensor.read()[0])
        write(ipmitool, {"before": "", "answer": dcmi(watts=65535)})
        assert sensor.read() == [65535]


def reading(url, **environment):
    with closing(open_redfish(url, environment)) as sensor:
        return sensor.domains[0].kind, sensor.read()[0] * sensor.domains[0].scale


@pytest.mark.parametrize(
    ("chassis", "expected"),
    [
        ({"power": 344}, ("power", 344)),
        ({"power": 344, "metrics": {"PowerWatts": {"Reading": 374.5}}}, ("power", 374.5)),
        ({"power": 344, "metrics": {"PowerWatts": {"Reading": None}}}, ("power", 344)),
        ({"power": None, "metrics": {"EnergykWh": {"Reading": 2}}}, ("counter", 7.2e6)),
        ({"metrics": {"EnergyJoules": {"Reading": 9}, "PowerWatts": []}}, ("counter", 9)),
        ({"power": 344, "computers": 0}, ("power", 344)),
    ],
)
def test_old_and_new_redfish_resources(chassis, expected):
    with Redfish(service(one=chassis)) as bmc:
        assert reading(bmc.url) == expected


def test_one_chassis_is_chosen_and_none_are_added():
    documents = service(
        rack={"power": 9000, "computers": 0},
        board={"power": 200, "inside": "server"},
        server={"power": 300, "inside": "rack"},
        card={"power": 50, "computers": 0, "inside": "board"},
    )
    with Redfish(documents) as bmc:
        assert reading(bmc.url) == ("power", 300)


def test_the_user_chooses_among_several_machines():
    with Redfish(service(left={"power": 100}, right={"power": 200})) as bmc:
        with pytest.raises(WattlineError, match="left, right"):
            reading(bmc.url)
        assert reading(f"{bmc.url}{CHASSIS}/right/") == ("power", 200)


def test_a_sensors_own_interval_is_used():
    metrics = {"PowerWatts": {"Reading": 5, "DataSourceUri": "/sensor"}}
    documents = service(one={"metrics": metrics}) | {"/sensor": {"SensingInterval": "PT2.5S"}}
    with Redfish(documents) as bmc, closing(open_redfish(bmc.url, {})) as sensor:
        assert sensor.domains[0].resolution_s == 2.5


@pytest.mark.parametrize("document", [None, b"<html>", [], {"Members": 3}, {"Members": [7, {}]}])
def test_a_service_that_makes_no_sense_is_refused(document):
    with Redfish({CHASSIS: document}) as bmc, pytest.raises(WattlineError, match="Redfish"):
        reading(bmc.url)


def test_null_readings_and_dropped_connections_during_a_run():
    with Redfish(dict(ONE)) as bmc, closing(open_redfish(bmc.url, {})) as sensor:
        bmc.drops_connections = True
        assert [sensor.read() for _ in range(3)] == [[300]] * 3
        bmc.documents = service(one={"power": None})
        assert math.isnan(sensor.read()[0])


def test_closing_does_not_wait_for_a_service_that_hangs():
    with Redfish(ONE) as bmc:
        sensor = open_redfish(bmc.url, {})
        bmc.answering.clear()
        bmc.requests.clear()
        reader = threading.Thread(target=sensor.read)
        reader.start()
        wait_for(lambda: bmc.requests)
        sensor.close()
        assert reader.is_alive()


def test_a_token_may_come_from_a_file(tmp_path):
    write(tmp_path, {"token": SECRET})
    with Redfish(ONE, ("X-Auth-Token", SECRET)) as bmc:
        assert reading(bmc.url, WATTLINE_REDFISH_TOKEN_FILE=str(tmp_path / "token"))[1] == 300


def test_refused_credentials_are_not_tried_again():
    with Redfish(ONE, NEEDS_ACCOUNT) as bmc, closing(open_redfish(bmc.url, ACCOUNT)) as sensor:
        bmc.needs = ("Authorization", "changed")
        bmc.requests.clear()
        assert all(math.isnan(sensor.read()[0]) for _ in range(3)) and len(bmc.requests) == 1


@pytest.mark.parametrize("how", ["redirect", "link", "link without scheme"])
def test_credentials_never_go_to_another_address(how):
    with Redfish(ONE) as other:
        there = other.url.removeprefix("http:" if how == "link without scheme" else "") + CHASSIS
        documents = {CHASSIS: there if how == "redirect" else {"Members": [link(there)]}}
        with Redfish(documents) as bmc, pytest.raises(WattlineError, match="another address"):
            reading(bmc.url, **ACCOUNT)
        assert not other.requests


def test_a_redirect_within_the_service_is_followed_and_no_proxy_is_used(monkeypatch):
    documents = ONE | {CHASSIS: f"{CHASSIS}/", f"{CHASSIS}/": ONE[CHASSIS]}
    with Redfish(documents, NEEDS_ACCOUNT) as bmc, Redfish({}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert reading(bmc.url, **ACCOUNT)[1] == 300 and not proxy.requests


@pytest.mark.parametrize(
    ("url", "environment", "words"),
    [
        ("http://reader:{secret}@{here}", {}, "no credentials"),
        ("http://{here}/?token={secret}", {}, "no credentials"),
        ("ftp://{here}", {}, "https://HOST"),
        ("http://127.0.0.1:{secret}", {}, "https://HOST"),
        ("http://{here}", {"WATTLINE_REDFISH_TOKEN": f"{SECRET}\nx"}, "header"),
        ("http://{here}", {"WATTLINE_REDFISH_TOKEN_FILE": SECRET}, "cannot be read"),
        ("http://{here}", {"WATTLINE_REDFISH_PASSWORD": SECRET}, "set both"),
        ("http://{here}", ACCOUNT, "refuses the credentials"),
        # Another spelling of the mock's address, which is not recognised as loopback.
        ("http://127.1:{port}", ACCOUNT, "in the clear"),
    ],
)
def test_no_error_holds_a_secret(url, environment, words):
    with Redfish(ONE, ("Authorization", "other")) as bmc:
        url = url.format(secret=SECRET, here=f"127.0.0.1:{bmc.server_port}", port=bmc.server_port)
        done = wattline("doctor", "--meter", f"redfish:{url}", env=os.environ | environment)
    assert_refused(done, words)
    assert SECRET not in done.stderr and BASIC not in done.stderr


@needs("openssl")
def test_a_run_over_verified_tls_keeps_no_secret(tmp_path):
    certificate, key, output = tmp_path / "bmc.pem", tmp_path / "bmc.key", tmp_path / "run.wattline"
    make_certificate(certificate, key)
    with Redfish(ONE, NEEDS_ACCOUNT, (certificate, key)) as bmc:
        environment = os.environ | ACCOUNT | {"WATTLINE_METER": f"redfish:{bmc.url}"}
        assert_refused(wattline("run", "--", "true", env=environment), "not trusted", "CA_FILE")
        environment["WATTLINE_REDFISH_CA_FILE"] = str(certificate)
        with pytest.raises(WattlineError, match="not trusted"):
            reading(bmc.url.replace("127.0.0.1", "localhost"), **environment)
        assert not bmc.requests
        result = measured("run", "sleep", 0.4, output=output, env=environment)
    assert (result["covers"], mean_watts(result)) == (["redfish"], pytest.approx(300, rel=0.02))
    kept = output.read_bytes() + repr([result, library.load(output).caveats]).encode()
    assert SECRET.encode() not in kept and BASIC.encode() not in kept


def test_ipmitool_does_not_inherit_a_secret(ipmitool, monkeypatch):
    write(ipmitool, {"before": "env > environment"})
    monkeypatch.setenv("WATTLINE_REDFISH_PASSWORD", SECRET)
    open_ipmi().close()
    assert SECRET not in (ipmitool / "environment").read_text()


def test_the_program_does_not_inherit_a_secret():
    environment = os.environ | ACCOUNT | {"WATTLINE_REDFISH_TOKEN": SECRET, "OWN_TOKEN": "kept"}
    said = wattline("run", "--", "env", env=environment).stdout
    assert "OWN_TOKEN=kept" in said and SECRET not in said


def test_two_services_are_not_taken_for_views_of_one_machine():
    with Redfish(ONE) as one, Redfish(ONE) as other:
        meters = ["--meter", f"redfish:{one.url}", "--meter", f"redfish:{other.url}"]
        assert_refused(wattline("run", *meters, "--", "echo", "ran"), "two meters")
