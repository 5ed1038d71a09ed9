"""The command and the file that it writes. test_report_page.py opens the page."""

import base64
import json
import re
import zlib

import numpy as np
import pytest
from support.commands import assert_refused, wattline
from support.synthetic import PID, Script, bursts

from wattline.core.calltree import CallTree
from wattline.core.frame import Frame
from wattline.views.report import report
from wattline.views.report.curves import Clock
from wattline.views.report.packing import in_units
from wattline.views.report.stretches import Stretches
from wattline.views.trees import merge


def everything_in(page):
    """The page's text, and the text inside its compressed block."""
    text = page.read_text()
    block = re.search(r'octet-stream">([^<]*)<', text)[1]
    return text + zlib.decompress(base64.b64decode(block)).decode("latin-1")


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "run.wattline"
    bursts((5, 30), 0.1, duration_s=1)[0].recording().save(path)
    return path


def test_the_command_writes_one_file_that_refers_to_no_other(recording, tmp_path):
    page = tmp_path / "page.html"
    done = wattline("report", recording, "-o", page, "--json")
    assert json.loads(done.stdout) == {"output": str(page)}
    assert sorted(tmp_path.iterdir()) == [page, recording]
    text = page.read_text()
    assert re.findall(r'<\w+ [^>]*(?:src|href)="([^"]*)"', text) == ["data:,"]
    assert "measured, in 1.00 s" in text
    assert "Leon Sorokin" in text  # uPlot's licence travels with it


def test_bad_input_is_refused_and_loses_nothing(recording, tmp_path):
    page, junk = tmp_path / "page.html", tmp_path / "junk"
    page.write_text("earlier")
    junk.write_text("no recording")
    before = recording.read_bytes()
    assert_refused(wattline("report", recording, junk, "-o", page), "junk")
    assert_refused(wattline("report", recording, "-o", tmp_path / "no/page.html"), "cannot write")
    assert_refused(wattline("report", recording, "-o", recording), "reads or writes that file")
    assert (page.read_text(), recording.read_bytes()) == ("earlier", before)


def test_no_source_leaves_the_text_out(tmp_path):
    script = Script(1)
    script.lists["sources"] = [{"file": "program.c", "length": 9, "lines": {"1": "file_secret"}}]
    script.runs(PID, 0, 1)
    script.samples(PID, 0.5, script.stack("main"))
    page = tmp_path / "page.html"
    report(script.profile(), page)
    assert "file_secret" in everything_in(page)
    report(script.profile(), page, source=False)
    assert "file_secret" not in everything_in(page)


def test_a_file_that_a_recording_names_is_never_read(tmp_path):
    private = tmp_path / "private.c"
    private.write_text("local_secret\n")
    script = Script(1)
    script.runs(PID, 0, 1)
    script.samples(PID, 0.5, script.stack(Frame("main", str(private), 1)))
    report(script.profile(), tmp_path / "page.html")
    assert "private.c" in everything_in(tmp_path / "page.html")
    assert "local_secret" not in everything_in(tmp_path / "page.html")


@pytest.mark.parametrize("seed", range(5))
def test_rounding_errors_do_not_pile_up(seed):
    amounts = np.random.default_rng(seed).lognormal(0, 3, 5000)
    scaled = in_units(amounts, 256)
    errors = np.cumsum(scaled.units) * scaled.unit - np.cumsum(amounts)
    assert np.abs(errors).max() <= 0.51 * scaled.unit
    assert scaled.units.sum() * scaled.unit == pytest.approx(amounts.sum(), rel=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_joining_stretches_keeps_every_total_and_stays_within_the_window(seed):
    random = np.random.default_rng(seed)
    track, label = random.integers(3, size=(2, 20_000))
    start, joules = random.uniform(0, 10, (2, 20_000))
    stretches = Stretches(track, label, start, start + 1e-4, {"joules": joules})
    clock = Clock.spanning(10)
    packed = stretches.packed(clock, 3000, 3)
    assert len(packed["track"]) <= 3000
    assert packed["length"].max() * clock.tick_s <= packed["window_s"] + 2e-4
    assert packed["amounts"]["joules"]["by_label"] == pytest.approx(np.bincount(label, joules))
    assert packed["amounts"]["joules"]["by_track"] == pytest.approx(np.bincount(track, joules))


@pytest.mark.parametrize("seed", range(5))
def test_merged_trees_hold_each_chain_of_calls_once(seed):
    random = np.random.default_rng(seed)
    frames = [Frame(name, line=line) for name in "abc" for line in (1, 2)]
    trees = [
        CallTree(frames, random.integers(6, size=200), random.integers(-1, np.arange(200)))
        for _ in range(2)
    ]
    merged, places = merge(trees, lambda frame: frame.name)

    def chain(tree, node):
        return tuple(frame.name for frame in tree.stack(node))

    for tree, place in zip(trees, places, strict=True):
        assert [chain(merged, node) for node in place] == [chain(tree, n) for n in range(200)]
    assert len({chain(merged, node) for node in range(len(merged))}) == len(merged)
    assert np.all(np.diff(merged.parent) >= 0)  # the page finds children by searching
