"""Someone else's file runs no code, and brings no file of this machine into an output.

Each text in a stored file becomes, in turn, the path of a script. Nothing may open or run that.
"""

import copy
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support.commands import codes, needs, shown
from support.firmware import needs_arm_gcc
from support.fuzzing.programs import firmware
from support.fuzzing.stored import USES, chunks_of, saved, use_comparison, use_recording
from support.fuzzing.target import FIXTURES, assert_sound, written
from support.fuzzing.written_by_users import HINTED

import wattline
from wattline.core.container import Chunk
from wattline.predictors.cost.table import load_table
from wattline.views.comparison_page import write_comparison

SECRET = "hunter2"
_SCRIPT = "local-script\x1b[2J<marquee>.c"  # nor may a terminal or a browser act on its name
_watched = []  # a list of events for the test that is running; a hook can never be removed


def _audit(event, arguments):
    is_reach = event.startswith(("open", "os.", "subprocess.", "import", "ctypes.dlopen"))
    if _watched and is_reach and "local-script" in repr(arguments):
        _watched[0].append((event, arguments))


@pytest.fixture(scope="module")
def _hooked():
    sys.addaudithook(_audit)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def script(_hooked, tmp_path_factory):
    path = written(tmp_path_factory.mktemp("local") / _SCRIPT, "#!/bin/sh\ntouch $0.ran\n" * 99)
    path.chmod(0o755)
    _watched.append(events := [])
    yield str(path)
    os.close(os.open(path, os.O_RDONLY))  # which shows that the hook works
    _watched.clear()
    assert len(events) == 1, events
    assert os.listdir(path.parent) == [_SCRIPT]
    assert "<marquee>" not in Path("page.html").read_text()


def _places(value, path=()):
    """Of texts and nulls. A place in one item of a list stands for the same in every item."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _places(inner, (*path, key))
    elif isinstance(value, list):
        is_record = len({type(item) for item in value}) > 1
        for index, inner in enumerate(value):
            yield from _places(inner, (*path, index if is_record else ...))
    elif isinstance(value, str | None):
        yield path


def _with(value, path, text):
    if not path:
        return text if isinstance(value, str | None) else value
    value = copy.copy(value)
    with suppress(LookupError, TypeError):
        for key in range(len(value)) if path[0] is ... else path[:1]:
            value[key] = _with(value[key], path[1:], text)
    return value


def _naming(script, value, opening):
    """Opens the value with the script in each place, and lastly in all that will take it."""
    for path in dict.fromkeys(_places(value)):
        with suppress(wattline.WattlineError):
            opening(changed := _with(value, path, script))
            value = changed
    assert "local-script" in json.dumps(value)
    return opening(value)


def _show(profile):
    assert_sound(profile)
    wattline.report(profile, "page.html")


def _fields(name):
    return json.loads((FIXTURES / name).read_text())


def _saved_with(chunk, contents, path):
    return saved(Path(path), [chunk._replace(facts=contents[0], lists=contents[1])])


@pytest.mark.parametrize("name", ["recording", "prediction", "counters"])
def test_a_recording(script, name):
    original = FIXTURES / f"{name}-v1.wattline"
    (chunk,) = chunks_of(original)
    contents = dict(enumerate(json.loads(json.dumps([chunk.facts, chunk.lists]))))
    for source in contents[1].get("sources", ()):
        source["lines"] = {}  # so that they are wanted
    profile = _naming(
        script, contents, lambda one: wattline.load(_saved_with(chunk, one, "theirs"))
    )
    assert name == "counters" or script in {row["file"] for row in profile.rows("line")}
    for how in USES:
        with suppress(wattline.WattlineError):
            use_recording(how, Path(), "theirs", profile)


def test_a_job_folder(script):
    (part,) = FIXTURES.glob("killed-job/*/0.wattline")
    (chunk,) = chunks_of(part)
    os.mkdir("job.parts-1")

    def opening(contents):
        _saved_with(chunk, contents, "job.parts-1/0.wattline")
        wattline.merge("job.parts-1", "joined")
        wattline.load("joined")

    _naming(script, dict(enumerate([chunk.facts, chunk.lists])), opening)
    stub = saved(Path("job"), [Chunk(0, {"parts": "job.parts-1", "earlier": script}, {}, {})])
    _show(wattline.load(stub))


def test_a_power_model(script):
    def opening(fields):
        model = written(Path("model"), json.dumps(fields))
        return wattline.load(FIXTURES / "counters-v1.wattline", model=model)

    _show(_naming(script, _fields("model-v1.json"), opening))


@needs("gcc")
def test_a_machine_file(script):
    fields = _fields("machine-v1.json")
    correction = {"k": 1, "c_s": 0, "kernels": 9, "least_s": 0}
    fields["corrections"][script] = correction | {"error_before_pct": 1, "error_held_out_pct": 1}
    _naming(script, fields, lambda one: load_table(written(Path("machine"), json.dumps(one))))
    source = written(Path("a.c"), HINTED.format("Loop n"))
    _show(wattline.predict(source, "work", {"n": 9}, machine="machine"))


@needs_arm_gcc
def test_a_fitted_board(script, tmp_path):
    def opening(fields):
        return wattline.load_board(written(Path("board"), json.dumps(fields)))

    board = _naming(script, _fields("fitted-board-v1.json"), opening)
    _show(wattline.predict(firmware(tmp_path), board=board))


@pytest.mark.parametrize("name", ["comparison-v1.json", "trials-v1.jsonl", "search-v1.jsonl"])
def test_saved_trials(script, name):
    def opening(lines):
        return wattline.compare(written(Path(name), "".join(f"{json.dumps(x)}\n" for x in lines)))

    lines = [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]
    compared = _naming(script, lines, opening)
    use_comparison(compared)
    write_comparison(compared, "page.html")


def test_a_stub_reaches_only_a_real_folder_beside_it():
    mine = Path(shutil.copytree(FIXTURES / "killed-job", "mine")).absolute()
    (parts,) = mine.glob("*.parts-*")
    os.mkdir("theirs")
    os.symlink(parts, "theirs/link.parts-1")
    for name in (str(parts), f"../mine/{parts.name}", "link.parts-1", "..", "a.parts-\0"):
        stub = saved(Path("theirs/job"), [Chunk(0, {"parts": name}, {}, {})])
        for opening in (wattline.load, lambda stub: wattline.merge(stub, "out")):
            with pytest.raises(wattline.WattlineError, match="not beside it"):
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
        with pytest.raises(wattline.WattlineError, match="holds no run"):
            wattline.load("stub")


def test_a_board_has_no_base_outside_its_folder():
    local = written(Path("local.toml").absolute(), f'base = "cortex-m3"\nsource = "{SECRET}"')
    os.mkdir("theirs")
    os.symlink(local, "theirs/link.toml")
    for base in (str(local), "../local.toml", "link.toml", "/dev/zero", "a" * 5000, "\0"):
        board = written(Path("theirs/board.json"), json.dumps({"base": base}))
        with pytest.raises(wattline.WattlineError):
            wattline.load_board(board)
    shutil.copy(local, "theirs/own.toml")
    assert wattline.load_board(written(board, '{"base": "own.toml"}')).source == SECRET
