"""The recording file: it survives kills and full disks, and damage gets a clear error."""

import json
import os
import pickle
import resource
import struct
import time
from pathlib import Path

import pytest
from support.commands import (
    PYTHON,
    assert_adds_up,
    assert_refused,
    by_name,
    codes,
    shown,
    start,
    wait_for,
    wattline,
)
from support.jobs import job_of
from support.simulation import PROGRAMS
from support.synthetic import bursts

import wattline as library

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "whole"
    bursts([5, 30], 0.05, duration_s=1)[0].recording().save(path)
    return path.read_bytes()


@pytest.mark.parametrize("language", ["python", "c"])
def test_a_killed_recorder_leaves_all_but_the_last_second(language, tmp_path, built, request):
    command = [PYTHON, PROGRAMS / "calls.py", 60]
    if language == "c":
        request.getfixturevalue("perf")
        command = [built("calls.c"), 70]
    with start("profile", "-o", tmp_path / "r", "--", *command) as recorder:
        wait_for((tmp_path / "r").exists)
        time.sleep(2)
        recorder.kill()
        killed_ns = time.monotonic_ns()
    result = shown(tmp_path / "r", "function")
    assert killed_ns - library.Recording.open(tmp_path / "r").nodes[0].facts["end_ns"] < 1e9
    assert "incomplete" in codes(result)
    assert result["rows"][0]["name"] == "fibonacci"


def test_a_full_disk_leaves_a_file_that_opens_and_spares_the_program(tmp_path, machine):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    command = ("run", "-o", tmp_path / "r", "sh", "-c", "sleep 2.5; echo done; exit 5")
    done = wattline(*command, preexec_fn=limit, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    assert (done.returncode, done.stdout) == (5, "done\n")
    assert "cannot write" in done.stderr and "Traceback" not in done.stderr
    result = shown(tmp_path / "r")
    assert "incomplete" in codes(result) and 0.4 < result["duration_s"] < 2.5


def test_an_earlier_file_survives_every_kind_of_failure(tmp_path):
    (path := tmp_path / "r").write_text("precious")
    assert_refused(wattline("run", "-o", path, "no-such-program"), "no such command")
    assert os.listdir(tmp_path) == ["r"]

    with start("run", "-o", path, "sleep", 60) as recorder:
        wait_for(lambda: wattline("show", tmp_path / "r.partial").returncode == 0)
        recorder.kill()
    assert path.read_text() == "precious"

    for _ in range(2):
        assert "earlier file was kept" in wattline("run", "-o", path, "false").stderr
    assert (tmp_path / "r.previous").read_text() == "precious"
    assert shown(path)["exit_status"] == 1


def test_a_successful_run_replaces_the_file_behind_a_link(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    for _ in range(2):
        assert wattline("run", "-o", tmp_path / "link", "true").returncode == 0
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert shown(tmp_path / "link")["energy_j"] > 0


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:10], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"time,watts\n" * 9, "not a wattline recording"),
        (lambda data: data[:8] + struct.pack("<I", 2) + data[12:], "newer"),
        (lambda data: data[:99] + b"\xff\0\xff" + data[102:], "damaged"),
    ],
)
def test_a_bad_file_gets_one_line(whole, tmp_path, damage, cause):
    (tmp_path / "r").write_bytes(damage(whole))
    assert_refused(wattline("show", tmp_path / "r"), cause)


def test_a_missing_file_gets_one_line(tmp_path):
    assert_refused(wattline("show", tmp_path / "r"), "cannot read")
    assert_refused(wattline("show", tmp_path), "cannot read")


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("recording-*.wattline")), ids=lambda path: path.name
)
def test_every_released_format_still_opens_whole(path):
    profile = library.load(path)
    assert_adds_up(profile)
    expected = json.loads(path.with_suffix(".json").read_text())
    assert profile.total_j == pytest.approx(expected["total_j"])
    for kind, names in expected["names"].items():
        assert set(names) <= {row["name"] for row in profile.rows(kind)}
    assert any(row["source"] for row in profile.rows("line"))


def test_show_converts_to_watt_hours_carbon_and_money(whole, tmp_path):
    (tmp_path / "r").write_bytes(whole)
    rates = ("--intensity", 400, "--price", 0.25)
    result = json.loads(wattline("show", tmp_path / "r", "--json", *rates).stdout)
    kwh = result["energy_j"] / 3.6e6
    assert [result[key] for key in ("energy_wh", "co2e_g", "cost")] == pytest.approx(
        [kwh * 1000, kwh * 400, kwh * 0.25]
    )
    plain = shown(tmp_path / "r")
    assert plain["co2e_g"] is None and "f1" in by_name(plain)
    text = wattline(
        "show", tmp_path / "r", *rates, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    ).stdout
    assert all(word in text for word in ("measured", "Wh", "CO2e", "f1", "program.c:1"))


def test_a_recording_that_the_program_deletes_comes_back(tmp_path):
    (tmp_path / "build").mkdir()
    assert wattline("run", "-o", "build/r", "rm", "-r", "build", cwd=tmp_path).returncode == 0
    assert os.listdir(tmp_path / "build") == ["r"]
    assert "incomplete" not in codes(shown(tmp_path / "build/r"))


def test_show_reads_a_pipe_and_reports_a_full_disk(whole, tmp_path):
    (tmp_path / "r").write_bytes(whole)
    assert (
        "f1"
        in wattline(
            "show", "/dev/stdin", prefix=["sh", "-c", 'cat r | "$@"', "-"], cwd=tmp_path
        ).stdout
    )
    assert_refused(
        wattline("show", tmp_path / "r", prefix=["sh", "-c", '"$@" >/dev/full', "-"]), "No space"
    )


def test_two_recorders_with_one_output_lose_neither_run(tmp_path):
    with start("run", "-q", "-o", tmp_path / "r", "sleep", 1.5):
        wait_for(lambda: wattline("show", tmp_path / "r").returncode == 0)
        assert "r.partial" in wattline("run", "-q", "-o", tmp_path / "r", "sleep", 2).stderr
    assert shown(tmp_path / "r")["duration_s"] < shown(tmp_path / "r.partial")["duration_s"]


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_profile_of_a_large_file_pickles_and_notices_an_overwrite(nodes, tmp_path, monkeypatch):
    monkeypatch.setattr("wattline.core.recording._MOST_HELD_BYTES", 0)
    path, again = tmp_path / "run", tmp_path / "again"
    job_of([bursts([5, 15], 0.1, duration_s=1)[0] for _ in range(nodes)]).save(path)
    profile = library.load(path)
    pickled = pickle.dumps(profile)
    path.write_bytes((FIXTURES / "recording-v1.wattline").read_bytes())
    with pytest.raises(library.WattlineError, match="overwritten since it was opened"):
        profile.save(again)
    pickle.loads(pickled).save(again)
    assert library.load(again).rows("function") == profile.rows("function")
