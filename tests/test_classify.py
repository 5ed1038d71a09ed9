import json
from pathlib import Path

import pytest
from support.commands import assert_refused, codes, needs, wattline
from support.synthetic import PACKAGE, PID, Script

from wattline import WattlineError
from wattline.core import schema
from wattline.learn import signatures
from wattline.learn.classify import classify
from wattline.workloads.catalog import WORKLOADS

# Made-up rates and powers, in the stored format.
KEPT = Path(__file__).parent / "fixtures" / "signatures-v1.json"
WORK = {"cycles": 3e9, "instructions": 8e9, "l1_misses": 2e8, "llc_misses": 1e5}
WAITING = {"cycles": 3e9, "instructions": 1e8, "l1_misses": 3e7, "llc_misses": 2e7}


def program(*threads, watts=12.0, measured=True, gap=False):
    """One second, in which each thread counts what is given."""
    script = Script(1)
    script.lists["counters"] = list(threads[0])
    for tid, counts in enumerate(threads, PID):
        if tid != PID:
            script.task(tid, PID)
        script.runs(tid, 0, 1)
        numbers = range(len(counts))
        script.add(schema.COUNTS, time=1, tid=tid, counter=numbers, value=list(counts.values()))
    if gap:
        script.readings(PACKAGE._replace(kind="power", scale=1), [0, 0.25, 0.5], 10 + watts)
        script.calibrated(package_0=10.0)
    elif measured:
        script.counter(lambda t: (10 + watts * len(threads)) * t)
        script.calibrated(package_0=10.0)
    return script.profile()


def test_a_program_is_placed_and_its_power_related():
    found = classify(program(WORK), against=KEPT)
    assert (found["workload"], found["workloads"][-1]["name"]) == ("lu", "latency")
    assert found["workloads"][0]["relative_power"] == pytest.approx(12 / 10, rel=0.01)
    assert 9 < found["expected_w"] < 10
    assert not found["caveats"]


def test_threads_are_placed_singly(tmp_path):
    program(WORK, WAITING).recording.save(tmp_path / "f")
    arguments = ["classify", tmp_path / "f", "--against", KEPT, "--by", "thread"]
    rows = json.loads(wattline(*arguments, "--json").stdout)["rows"]
    assert {row["tid"]: row["workload"] for row in rows} == {PID: "lu", PID + 1: "latency"}
    assert "latency" in wattline(*arguments).stdout


def test_modelled_power_is_not_compared_with_measured():
    found = classify(program(WAITING, measured=False), against=KEPT)
    assert (found["workload"], found["relative_power"]) == ("latency", None)
    assert found["expected_w"] == pytest.approx(4, rel=0.05)
    assert "other_coverage" in codes(found)


def test_the_power_of_a_run_with_a_gap_is_not_compared():
    found = classify(program(WORK, gap=True), against=KEPT)
    assert (found["workload"], found["relative_power"]) == ("lu", None)
    assert "gap" in codes(found)


def test_workloads_that_cannot_be_told_apart_are_not_chosen_among():
    found = classify(program({"page_faults": 10}), against=KEPT)
    assert found["workload"] is None
    assert len(found["nearest"]) == 4
    assert "software_only" in codes(found)


def test_page_faults_alone_name_no_workload(tmp_path):
    kept = json.loads(KEPT.read_text())
    kept["workloads"]["lu"]["counters"]["page_faults"] = 5e4
    (tmp_path / "kept").write_text(json.dumps(kept))
    found = classify(program({"page_faults": 1e5}), against=tmp_path / "kept")
    assert (found["workload"], found["nearest"][0]) == (None, "lu")


def test_bad_input_names_its_cause(tmp_path):
    Script(1).recording().save(tmp_path / "plain")
    assert_refused(wattline("classify", tmp_path / "plain"), "--counters")
    good = KEPT.read_text()
    for text, cause in {
        "[" * 100_000: "no workload signatures",
        good.replace('"format": 1', '"format": 2'): "newer",
        good.replace("0.5", "-0.5"): "negative",
        good.replace("covers", "c"): "covers",
    }.items():
        (tmp_path / "bad").write_text(text)
        with pytest.raises(WattlineError, match=cause):
            classify(program(WORK), against=tmp_path / "bad")


@needs("cc")
def test_signatures_are_made_on_first_use_and_kept(perf, built, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(signatures, "WORKLOADS", {n: WORKLOADS[n] for n in ("loops", "latency")})
    flags = ["--counters", "-qo", tmp_path / "f", "--", built("faults.c"), 1, 1, 200_000_000]
    assert wattline("run", *flags).returncode == 0
    said = []
    first, second = (classify(tmp_path / "f", progress=said.append) for _ in range(2))
    assert len(said) == 1
    assert first == second
    assert {row["name"] for row in first["workloads"]} == {"loops", "latency"}
    assert first["workload"] == "loops" or "software_only" in codes(first)
