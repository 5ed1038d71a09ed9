"""`wattline export` and its library entry, with no viewer installed."""

import gzip
import io
import json
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from consumers.checks import added_up, exported, ours
from consumers.runs import SHAPES, profile_of, simulated, tangled
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import PYTHON, assert_refused, measured, shown, wattline
from support.synthetic import PID, Script

from wattline.core.errors import WattlineError
from wattline.core.profile import Profile
from wattline.core.results import Split
from wattline.views.export import export
from wattline.views.export.activity import activity
from wattline.views.export.calls import FlameChart, shortest_to_fit
from wattline.views.export.encoding import to_json
from wattline.views.export.formats import FORMATS
from wattline.views.export.labels import Lanes
from wattline.views.export.stacks import Stacks

BASE_FORMATS = [name for name in FORMATS if name != "parquet"]


@pytest.fixture
def recording(tmp_path):
    simulated("rich").save(tmp_path / "job.wattline")
    return tmp_path / "job.wattline"


def as_bytes(profile, format, **options):
    file = io.BytesIO()
    export(profile, file, format, **options)
    return gzip.decompress(file.getvalue()) if format == "pprof" else file.getvalue()


def as_json(profile, format, **options):
    return json.loads(as_bytes(profile, format, **options), parse_constant=pytest.fail)


def test_a_live_profile_exports_what_show_prints(machine, tmp_path):
    path = tmp_path / "live.wattline"
    measured("profile", PYTHON, "-c", "sum(n * n for n in range(2_000_000))", output=path)
    done = wattline("export", path, "--format", "speedscope", "-o", "-")
    (graph,) = json.loads(done.stdout)["profiles"]
    scale = 1e3 if "in mJ" in graph["name"] else 1
    assert sum(graph["weights"]) / scale == pytest.approx(shown(path)["active_j"])


def test_json_tells_what_was_written(recording, tmp_path):
    done = wattline("export", recording, "-o", tmp_path / "JOB.CSV", "--json")
    result = json.loads(done.stdout)
    assert (result["format"], result["origin"], done.stderr) == ("csv", "measured", "")
    assert (tmp_path / "JOB.CSV").read_bytes() == as_bytes(recording, "csv")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-o", "out.json"], ["name the format", "perfetto"]),
        (["-o", "out", "--format", "xml"], ["xml", "pprof"]),
        (["-o", "out.pprof", "--by", "line"], ["pprof", "line"]),
        (["-o", "out.speedscope.json", "--by", "power"], ["power", "thread"]),
        (["-o", "missing/out.csv"], ["cannot write"]),
        (["-o", "job.wattline", "--format", "csv"], ["reads or writes that file"]),
        (["-o", "job.wattline/", "--format", "parquet"], ["reads or writes that file"]),
        (["-o", "-", "--format", "csv", "--json"], ["stdout"]),
    ],
)
def test_bad_input_is_refused_and_harms_nothing(options, words, recording):
    before = recording.read_bytes()
    assert_refused(wattline("export", recording, *options, cwd=recording.parent), *words)
    assert list(recording.parent.iterdir()) == [recording]
    assert recording.read_bytes() == before


def test_a_failed_export_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "out.firefox.json"
    path.write_text("earlier")
    script = Script(1.0)
    script.facts["start_unix_s"] = "noon"
    with pytest.raises(WattlineError, match="damaged"):
        export(script.profile(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_only_parquet_needs_the_extra(recording):
    program = f"""
import io, sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
from wattline.views.export import export
for format in {[*BASE_FORMATS, "parquet"]}:
    print(export(sys.argv[1], io.BytesIO(), format)["format"])
"""
    done = subprocess.run(
        [sys.executable, "-c", program, recording], capture_output=True, text=True
    )
    assert done.stdout.split() == BASE_FORMATS
    assert "wattline[frames]" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("format", BASE_FORMATS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_export_names_its_origin(shape, format):
    profile = simulated(shape)
    assert profile.origin.encode() in as_bytes(profile, format)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('\\"u,é')))
def test_json_reads_back_and_no_string_ends_in_two_backslashes(texts):
    assert json.loads(to_json(texts)) == texts
    assert not any(to_json(text).endswith(r'\\"') for text in texts)


def test_gz_compresses(tmp_path):
    path = exported(simulated("rich"), tmp_path, "perfetto.json.gz")
    assert gzip.decompress(path.read_bytes()) == as_bytes(simulated("rich"), "perfetto")


def test_unknown_active_energy_is_not_written_as_zero():
    """As in a meter's log with no program."""
    empty = simulated("empty")
    (node,) = empty.nodes
    split = Split(total_j=2.0, unattributed_j=2.0)
    domains = [domain._replace(split=split) for domain in node.domains]
    log = Profile([node._replace(domains=domains)], empty.recording)
    assert b"active_energy" not in as_bytes(log, "pprof")
    assert "unknown" in as_json(log, "speedscope")["profiles"][0]["name"]
    assert as_bytes(log, "csv").splitlines()[1].startswith(b"synthetic,2.0,2.0,,,,2.0,")


def test_what_ran_in_a_gap_has_no_joules_on_a_timeline():
    events = as_json(simulated("unseen"), "perfetto")["traceEvents"]
    blocks = [one for one in events if one.get("cat") in ("measured", "region") and "args" in one]
    priced = {one["name"] for one in blocks if any(key.endswith("_j") for key in one["args"])}
    assert priced == {"main", "shown", "across"}
    thread = as_json(simulated("unseen"), "firefox")["threads"][-1]
    assert thread["markers"]["data"] == [{"type": "Thread"}, {"calls": 1, "type": "Region"}]


@pytest.mark.parametrize("by", ["node", "rank", "process", "thread"])
def test_speedscope_has_a_graph_for_each_row(by):
    profile = simulated("everything")
    graphs = as_json(profile, "speedscope", by=by)["profiles"]
    rows = sorted((row["active_j"] for row in profile.rows(by) if row["active_j"]), reverse=True)
    assert [sum(graph["weights"]) for graph in graphs] == pytest.approx(rows)


def test_speedscope_scales_a_tiny_run():
    script = Script(0.002)
    script.runs(PID, 0, 0.001)
    profile = script.profile()
    (graph,) = as_json(profile, "speedscope")["profiles"]
    assert "in mJ" in graph["name"]
    assert sum(graph["weights"]) == pytest.approx(profile.active_j * 1e3)


def test_a_very_deep_stack_is_exported_whole():
    script = Script(0.1)
    script.runs(PID, 0, 0.1)
    script.samples(PID, np.arange(0.001, 0.1, 0.002), script.stack(*["recurse"] * 1500))
    profile = script.profile()
    assert max(map(len, as_json(profile, "speedscope")["profiles"][0]["samples"])) == 1500
    events = as_json(profile, "perfetto")["traceEvents"]
    assert sum(event["name"] == "recurse" for event in events) == 1500


def test_tasks_with_the_same_ids_stay_apart():
    profile = simulated("everything")
    lanes = Lanes(profile)
    threads = [lane for node in profile.nodes for lane in lanes.threads(node)]
    assert len({lane.tid for lane in threads}) == len(profile.rows("thread"))
    assert len({lane.pid for lane in threads}) == len(profile.rows("process"))
    assert threads[0].pid == PID
    assert f"[{PID}]" in threads[-1].process_name


@pytest.mark.parametrize("seed", range(10))
def test_merging_keeps_each_cost_on_its_stack(seed):
    profile = profile_of([tangled(seed), tangled(seed + 100)])
    stacks = Stacks(profile, lines=True)
    paths = [tuple(stacks.tree.stack(stack)) for stack in range(len(stacks.tree))]
    assert len(set(paths)) == len(paths)
    for node, merged in zip(profile.nodes, stacks.of_costs, strict=True):
        assert [paths[one] for one in merged] == [
            tuple(node.tree.stack(one)) for one in node.costs.stack
        ]


@pytest.mark.parametrize("seed", range(10))
def test_calls_nest_and_each_holds_its_callees_energy(seed):
    profile = profile_of([tangled(seed)])
    events = as_json(profile, "perfetto")["traceEvents"]
    calls = [event for event in events if event.get("cat") == profile.origin]
    own = added_up((call["name"], call["args"]["self_j"]) for call in calls)
    assert own == ours(profile, "function", "self_j")
    open_calls = defaultdict(list)
    for call in sorted(calls, key=lambda call: (call["ts"], -call["dur"])):
        call["end"] = call["ts"] + call["dur"]
        call["callees_j"] = call["args"]["inclusive_j"] - call["args"]["self_j"]
        callers = open_calls[call["tid"]]
        while callers and callers[-1]["end"] <= call["ts"]:
            callers.pop()
        if callers:
            assert call["end"] <= callers[-1]["end"]
            callers[-1]["callees_j"] -= call["args"]["inclusive_j"]
        callers.append(call)
    assert max(abs(call["callees_j"]) for call in calls) < 1e-7


@pytest.mark.parametrize("most_calls", [0, 10, 100, 100_000])
def test_a_crowded_chart_drops_its_shortest_calls_and_no_energy(most_calls):
    profile = profile_of([tangled(1)])
    stacks = Stacks(profile, lines=False)
    chart = FlameChart(stacks, activity(profile.nodes[0], stacks.of_costs[0]))
    shortest_us = shortest_to_fit([chart], most_calls)
    outermost, *inner = chart.levels(shortest_us)
    every = np.concatenate([calls.duration_us for calls in list(chart.levels())[1:]])
    kept = sum(len(calls.lane) for calls in inner)
    assert kept == np.count_nonzero(every >= shortest_us) <= most_calls
    assert (shortest_us == 0) == (len(every) <= most_calls)
    assert outermost.inclusive_j.sum() == pytest.approx(profile.active_j)


def test_firefox_samples_show_when_a_thread_slept():
    threads = as_json(simulated("without_stacks"), "firefox")["threads"]
    samples = next(thread for thread in threads if thread["tid"] == PID)["samples"]
    asleep = [
        t for t, stack in zip(samples["time"], samples["stack"], strict=True) if stack is None
    ]
    assert asleep == pytest.approx([500, 2000], abs=1)
    assert sum(samples["weight"]) == pytest.approx(1300, abs=1)
