"""Files past the limits are refused within a memory cap, and no file reaches into this machine."""

import io
import json
import os
import resource
import shutil
from pathlib import Path

import pytest
from support.commands import assert_refused, codes, shown, wattline
from support.fuzzing.stored import chunks_of, saved
from support.fuzzing.target import FIXTURES, written
from support.fuzzing.written_by_users import CFLOW, CMODEL

import wattline as library
from wattline.core.container import Chunk
from wattline.views.export.formats import FORMATS

SECRET = "hunter2"
RUN = FIXTURES / "counters-v1.wattline"
READERS = {
    "recording": "show {}",
    "part": "merge {} -o out",
    "model": "show run --model {}",
    "table": "fit {}",
    "signatures": "classify run --against {}",
    "machine": "predict a.cflow --machine {}",
    "rig": "doctor --meter rig:{}",
    "log": "import {}",
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(Path("a.cflow"), CFLOW)
    written(Path("table"), CMODEL)
    shutil.copy(RUN, "run")


def capped(line):
    return wattline(
        *line.split(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    )


def assert_refused_early(line, *words):
    done = capped(line)
    assert_refused(done, *words)
    assert "memory" not in done.stderr


def huge(name, start=""):
    os.truncate(written(Path(name), start), 5 * 2**30)  # it takes no room on the disk
    return name


@pytest.mark.parametrize("reader", READERS)
def test_an_endless_or_huge_file_is_refused(reader):
    for name in ("/dev/zero", huge("huge")):
        assert_refused_early(READERS[reader].format(name))


def test_huge_files_that_begin_well_are_refused():
    for name in ("trials-v1.jsonl", "comparison-v1.json"):
        assert_refused_early(f"compare {huge(name, (FIXTURES / name).read_text())}", "MiB")
    assert_refused_early(f"predict {huge('b.cflow', CFLOW)} --machine table", "MiB")


def test_deep_nesting_is_refused():
    deep = "[" * 100_000
    for reader, start in (("model", ""), ("signatures", ""), ("machine", '{"a":'), ("rig", "a=")):
        assert_refused_early(READERS[reader].format(written(Path("deep"), start + deep)))
    written(Path("a.cflow"), "proc cflow a {" + "loop (<is clc>, 2) {" * 5000)
    assert_refused_early("predict a.cflow --machine table", "deep")


def test_a_small_recording_cannot_inflate_hugely():
    zeros = Chunk(0, {}, {}, {"switches": bytes(24 * 2**20)})
    path = saved(Path("bomb"), [*chunks_of(RUN), *[zeros] * 4])
    assert path.stat().st_size < 2**20
    for line in ("show bomb", "merge bomb -o out"):
        assert_refused_early(line, "inflates")


def test_a_long_duration_takes_no_memory():
    (chunk,) = chunks_of(RUN)
    chunk.facts["end_ns"] += 9 * 365 * 86400 * 10**9
    assert capped(f"report {saved(Path('long'), [chunk])} -o page.html").returncode == 0
    chunk.facts["end_ns"] = 2**62
    assert_refused_early(f"show {saved(Path('long'), [chunk])}", "10 years")


def test_a_table_of_a_later_release_survives_saving():
    saved(Path("later"), [*chunks_of(RUN), Chunk(0, {}, {}, {"later": b"rows"})])
    library.load("later").save("again")
    assert chunks_of("again")[0].tables["later"] == b"rows"


@pytest.mark.parametrize("name", ["recording", "prediction"])
def test_no_file_that_a_recording_names_is_read(name):
    local = str(written(Path("local.c").absolute(), f"{SECRET}\n" * 999))
    (chunk,) = chunks_of(FIXTURES / f"{name}-v1.wattline")
    frames = [frame for _, frames in chunk.lists["symbols"] for frame in frames]
    for frame in frames + chunk.lists["predicted_frames"]:
        frame[1] = frame[4] = local
    chunk.lists["sources"] = [{"file": local, "length": 999, "lines": {}}]
    chunk.lists["modules"] = [local for _ in chunk.lists["modules"]]
    chunk.facts.update({"command": "$(touch ran) `touch ran`", "earlier": local})
    profile = library.load(saved(Path("theirs"), [chunk]))
    assert local in {row["file"] for row in profile.rows("line")}

    opened = []
    real_open = io.open
    with pytest.MonkeyPatch.context() as patch:
        for module in ("builtins", "io"):
            patch.setattr(
                f"{module}.open", lambda *a, **k: opened.append(str(a[0])) or real_open(*a, **k)
            )
        library.report("theirs", "page.html")
        for format in FORMATS:
            library.export("theirs", io.BytesIO(), format)
    assert "theirs" in opened and local not in opened
    assert SECRET not in json.dumps(shown("theirs", "line"))
    assert not os.path.exists("ran") and Path(local).exists()


def test_a_stub_reaches_only_a_real_folder_beside_it():
    mine = Path(shutil.copytree(FIXTURES / "killed-job", "mine")).absolute()
    (parts,) = mine.glob("*.parts-*")
    os.mkdir("theirs")
    os.symlink(parts, "theirs/link.parts-1")
    for name in (str(parts), f"../mine/{parts.name}", "link.parts-1", "..", "a.parts-\0"):
        stub = saved(Path("theirs/job"), [Chunk(0, {"parts": name}, {}, {})])
        for opening in (library.load, lambda stub: library.merge(stub, "out")):
            with pytest.raises(library.WattlineError, match="not beside it"):
                opening(stub)

    os.mkdir("theirs/job.parts-1")
    shutil.copy(parts / "0.wattline", "theirs/job.parts-1")
    os.symlink(parts / "1.wattline", "theirs/job.parts-1/1.wattline")
    facts = {"parts": "job.parts-1", "earlier": "../mine/job.wattline"}
    result = shown(saved(Path("theirs/job"), [Chunk(0, facts, {}, {})]), "node")
    assert [row["name"] for row in result["rows"]] == ["node0"]
    assert "job_ranks_missing" in codes(result) and (mine / "job.wattline").exists()


def test_a_stub_that_is_not_one_does_not_loop():
    for chunks in ([{"parts": float("nan")}], [{}, {"parts": "a.parts-1"}]):
        saved(Path("stub"), [Chunk(0, facts, {}, {}) for facts in chunks])
        with pytest.raises(library.WattlineError, match="holds no run"):
            library.load("stub")


def test_a_board_has_no_base_outside_its_folder():
    local = written(Path("local.toml").absolute(), f'base = "cortex-m3"\nsource = "{SECRET}"')
    os.mkdir("theirs")
    os.symlink(local, "theirs/link.toml")
    for base in (str(local), "../local.toml", "link.toml", "/dev/zero", "a" * 5000, "\0"):
        board = written(Path("theirs/board.json"), json.dumps({"base": base}))
        with pytest.raises(library.WattlineError):
            library.load_board(board)
    shutil.copy(local, "theirs/own.toml")
    assert library.load_board(written(board, '{"base": "own.toml"}')).source == SECRET
