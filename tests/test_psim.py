import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
from support.browser import chromium, chromium_path, opened
from support.commands import assert_adds_up, assert_refused, by_name, codes, shown, wattline

import wattline as library

TABLE = """opcode,time,power,energy,overhead
FCAL,4,10,4e-05,NULL
LFOR,1,10,1e-05,NULL
IFBR,0.5,10,5e-06,TILL
AILL,2,20,4e-05,SILL
TILL,3,30,9e-05,NULL
"""
FLOW = """proc cflow work {
  compute <is clc, FCAL>;
  loop (<is clc, LFOR>, n * (n - 1) / 2) {
    compute <is clc, 2*AILL, TILL>;
    case (<is clc, IFBR>) {
      0.25:
        compute <is clc, TILL>;
      1-(0.25):
        call cflow leaf;
    }
  }
}
proc cflow leaf { compute <is clc, AILL>; }
"""
COUNTS = {"FCAL": 1, "LFOR": 36, "IFBR": 36, "AILL": 72 + 27, "TILL": 36 + 9}
MICROSECONDS = 4 + 36 + 18 + 2 * 99 + 3 * 45
MICROJOULES = 40 + 360 + 180 + 40 * 99 + 90 * 45


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("work.cflow").write_text(FLOW)
    Path("box.cmodel").write_text(TABLE)


def predicted(text=FLOW, values=None, machine="box.cmodel", **options):
    Path("work.cflow").write_text(text)
    values = {"n": 9} if values is None and text == FLOW else values
    return library.predict("work.cflow", values=values, machine=machine, **options)


def counts(profile):
    return {row["name"]: row["count"] for row in profile.rows("operation")}


def test_the_command_adds_up_counts_times_prices():
    options = ("--machine", "box.cmodel", "--set", "n=9", "--by", "operation", "--json")
    result = json.loads(wattline("predict", "work.cflow", *options, "-o", "p.wattline").stdout)
    assert {name: row["count"] for name, row in by_name(result).items()} == COUNTS
    assert (result["operations"], result["characterised_pct"]) == (sum(COUNTS.values()), 100)
    assert result["duration_s"] == pytest.approx(MICROSECONDS * 1e-6)
    assert result["energy_j"] == pytest.approx(MICROJOULES * 1e-6)
    assert result["origin"] == "predicted"
    assert shown("p.wattline", "operation") == result
    profile = library.load("p.wattline")
    assert_adds_up(profile)
    assert by_name(shown("p.wattline"))["leaf"]["self_j"] == pytest.approx(27 * 40e-6)
    for kind in ("operation", "construct"):
        assert sum(row["energy_j"] for row in profile.rows(kind)) == pytest.approx(profile.energy_j)
    for format in ("pprof", "speedscope", "firefox", "perfetto", "csv"):
        assert library.export(profile, "out", format)["energy_j"] == profile.energy_j


@pytest.mark.skipif("WATTLINE_DATA" not in os.environ, reason="needs WATTLINE_DATA")
@pytest.mark.parametrize(
    ("name", "operations", "microseconds", "joules"),
    [
        ("multiply", 3_087_196_028_002, 1_711_881_719.86, 17_561.3415),
        ("sparsematmult", 450_000_802, 183_546.34, 2.7385695),
        ("heapsort", 359_749_666.5, 90_088.44, 1.9832795),
    ],
)
def test_psims_own_results(name, operations, microseconds, joules):
    folder = Path(os.environ["WATTLINE_DATA"], "psim")
    profile = library.predict(folder / f"{name}.cflow", machine=folder / "pentium4.cmodel")
    assert profile.counts["operations"] == operations
    assert profile.duration_s * 1e6 == pytest.approx(microseconds, abs=0.005)
    assert profile.energy_j == pytest.approx(joules, rel=3e-8)


def test_a_subtask_gives_the_entry_and_defaults():
    text = f"""subtask s {{
      include async;  (* a comment; with {{ punctuation *)
      var numeric: m = 3, unset, n = m * m;
      link {{ async: Tx = work(); }}
      option {{ hrduse = "a }} b"; }}
      proc exec init {{ step cpu {{ confdev Tx; }} }}
      proc cflow unused {{ compute <is clc, FCAL>; }}
      {FLOW}
    }}"""
    assert counts(predicted(text)) == COUNTS
    assert counts(predicted(text, {"m": 2}))["LFOR"] == 6
    assert counts(predicted(text, function="leaf")) == {"AILL": 1}


def test_jumps_skip_what_follows():
    text = """proc cflow f {
      case (<is clc>) { 0.5: return; }
      loop (<is clc, LFOR>, 8) { case (<is clc>) { 0.25: continue; } compute <is clc, AILL>; }
      compute <is clc, TILL>;
    }"""
    assert counts(predicted(text)) == {"LFOR": 4, "AILL": 3, "TILL": 0.5}


def test_an_operation_with_no_price_is_not_free():
    profile = predicted("proc cflow f { compute <is clc, 2*AILL, SQRD>; call cflow printf; }")
    result = profile.to_dict("operation")
    assert result["characterised_pct"] == 50
    assert "uncharacterised" in codes(result)
    assert [by_name(result)[name]["energy_j"] for name in ("SQRD", "printf()")] == [None, None]


def test_a_hardware_object_has_times_and_chains_add_power():
    Path("box.hmcl").write_text(
        'config Box {\n hardware { Tclk = 1 / 2, Desc = "a, b; c"; }\n (* note *)\n'
        " mpi { DD_COMM_A = 512; }\n"
        " clc { FCAL = 4, LFOR = 2 * Tclk, IFBR = 0.5, AILL = 2, TILL = 3; }\n}\n"
    )
    profile = predicted(machine="box.hmcl")
    assert profile.duration_s == pytest.approx(MICROSECONDS * 1e-6)
    assert profile.energy_j is profile.rows("line")[0]["self_j"] is None
    assert "unknown" in wattline("predict", "work.cflow", "--set=n=9", "--machine=box.hmcl").stdout
    Path("chains.cmodel").write_text("Opname,Opcode,Current,Power\nAdd,AILL;TILL,1,100\n")

    def chained(machine):
        machines = [machine, "chains.cmodel"]
        return library.rank_predictions(["work.cflow"], machines=machines, values={"n": 9}).best

    # Only the loop's own statement has both, once in each of 36 iterations.
    assert chained("box.cmodel").energy_j * 1e6 == pytest.approx(MICROJOULES + 36 * (500 - 130))
    assert chained("box.hmcl").energy_j == pytest.approx(100 * MICROSECONDS * 1e-6)
    with pytest.raises(library.WattlineError, match="no times"):
        predicted(machine="chains.cmodel")


def random_block(chance, times, expected, depth):
    lines = []
    for _ in range(chance.randint(1, 3)):
        kind = chance.choice(["compute", "loop", "case"][: 1 + 2 * (depth < 4)])
        if kind == "compute":
            opcode, number = chance.choice(["AILL", "TILL"]), chance.randint(1, 4)
            expected[opcode] += number * times
            lines.append(f"compute <is clc, {number}*{opcode}>;")
        elif kind == "loop":
            trips = chance.randint(0, 9)
            expected["LFOR"] += trips * times
            body = random_block(chance, trips * times, expected, depth + 1)
            lines.append(f"loop (<is clc, LFOR>, {trips}) {{ {body} }}")
        else:
            expected["IFBR"] += times
            shares = (chance.random() / 2, chance.random() / 2)
            arms = (f"{p}: {random_block(chance, p * times, expected, depth + 1)}" for p in shares)
            lines.append(f"case (<is clc, IFBR>) {{ {' '.join(arms)} }}")
    return "\n".join(lines)


def test_random_flows_are_counted_and_survive_writing():
    chance = random.Random(3)
    for _ in range(40):
        expected = Counter()
        text = f"proc cflow f {{ {random_block(chance, 1, expected, 0)} }}"
        assert counts(predicted(text, cflow="again.cflow")) == pytest.approx(+expected)
        assert counts(predicted(Path("again.cflow").read_text())) == pytest.approx(+expected)


def test_damaged_files_get_a_message_and_never_a_crash():
    chance = random.Random(5)
    for _ in range(300):
        at, size = chance.randrange(len(FLOW)), chance.randrange(6)
        text = FLOW[:at] + chance.choice(["", *"{}()<>;:,*-9\0é", "(*", "loop"]) + FLOW[at + size :]
        try:
            assert predicted(text, {"n": 9}).energy_j >= 0
        except library.WattlineError as error:
            message = str(error)
            assert "work.cflow" in message or "price" in message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("compute <is clc, AILL>", ["work.cflow:3", "';'"]),
        ("loop (<is clc>, n) { }", ["work.cflow:2", "--set n"]),
        ("loop (<is clc>, -1) { }", ["work.cflow:2", "below 0"]),
        ("loop (<is clc>, __import__('os').mkdir('ran')) { }", ["work.cflow:2", "expression"]),
        ("loop (<is clc>, 9^9^9^9) { }", ["too large"]),
        ("case (<is clc>) { 0.7: 0.7: }", ["above 1"]),
        ("call cflow f;", ["calls itself"]),
        ("loop (<is clc>, 1) {" * 5000, ["nested"]),
        ("compute <is clc, ZZZZ>;", ["none of ZZZZ"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_flows(body, words):
    Path("work.cflow").write_text(f"proc cflow f {{\n{body}\n}}\n")
    with pytest.raises(library.WattlineError) as error:
        library.predict("work.cflow", machine="box.cmodel")
    assert all(word in str(error.value) for word in words), error.value
    assert not Path("ran").exists()


def test_calls_that_double_at_each_level_are_refused():
    text = "".join(f"proc cflow p{i} {{ call p{i + 1}; call p{i + 1}; }}\n" for i in range(60))
    with pytest.raises(library.WattlineError, match="expand"):
        predicted(text)


def test_inputs_are_never_overwritten():
    for option in ("-o", "--report", "--cflow"):
        assert_refused(wattline("predict", "work.cflow", option, "work.cflow"), "itself reads")
    assert Path("work.cflow").read_text() == FLOW


def test_machines_and_versions_are_ranked():
    Path("slow.cmodel").write_text(TABLE.replace("2,20,4e-05", "2000,20,4e-02"))
    machines = ("--machine", "slow.cmodel", "--machine", "box.cmodel")
    result = json.loads(wattline("predict", "work.cflow", "--set=n=9", *machines, "--json").stdout)
    slow, box = result["candidates"]
    assert (result["best"], box["rank"], box["verdict"]) == ("on box", 1, "less")
    assert box["ratio"] == pytest.approx(box["energy_j"] / slow["energy_j"])
    small, large = predicted(), predicted(FLOW, {"n": 900})
    verdicts = [one.verdict for one in library.compare(small, small, large).candidates]
    assert verdicts == ["baseline", "indistinguishable", "more"]


@pytest.mark.skipif(not chromium_path(), reason="needs Chromium")
def test_the_page_has_source_beside_flow_and_energy_against_size(tmp_path):
    Path("work.cflow").write_text(FLOW.replace("FCAL>;", "FCAL>; (* <img src=x> *)"))
    profile = library.predict("work.cflow", values={"n": 64}, machine="box.cmodel", sweep=True)
    assert [row["values"]["n"] for row in profile.rows("size")] == [4, 8, 16, 32, 64, 128, 256]
    assert profile.rows("size")[4]["energy_j"] == profile.energy_j
    library.report(profile, "page.html")
    with chromium() as browser, opened(browser, tmp_path / "page.html") as report:
        rows = report.view("flow").locator("tbody tr").all_inner_texts()
        assert not report.view("flow").locator("th button").count()  # its order is its meaning
        assert "<img src=x>" in rows[1]
        assert "n * (n - 1) / 2" in rows[2]
        assert "loop 2,016 times" in rows[2]
        assert report.view("chart").locator("canvas").count() == 1
