"""Files past the limits of docs/format.md are refused within a memory cap."""

import os
import resource
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from support.commands import assert_refused, wattline
from support.firmware import build_firmware, needs_arm_gcc
from support.fuzzing import TARGETS
from support.fuzzing.stored import chunks_of, saved
from support.fuzzing.target import FIXTURES, written
from support.fuzzing.written_by_users import CFLOW, CMODEL

import wattline as library
from wattline.core.container import Chunk
from wattline.core.domain import Domain
from wattline.core.frame import Frame
from wattline.core.schema import STACKS
from wattline.views.report.sources import source_files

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
    assert_refused_early(f"predict {huge('a.c', 'int n;')} --machine table", "MiB")
    elf = huge("a.elf", "\x7fELF")
    assert_refused_early(f"predict {elf} --board stm32f407", "MiB")
    with pytest.raises(library.WattlineError, match="32 M"):
        library.load_board(huge("board.json", "{"))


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


@needs_arm_gcc
@pytest.mark.parametrize("claimed", [0, 2**31])
def test_a_firmware_cannot_inflate_hugely(claimed):
    elf = build_firmware("int main(void) { return 0; }", ".", flags=["-gz"])
    assert library.predict(elf, board="stm32f407").rows("line")[0]["line"]
    with open(elf, "r+b") as file:
        file.seek(ELFFile(file).get_section_by_name(".debug_info")["sh_offset"] + 4)
        file.write(claimed.to_bytes(4, "little"))
    assert_refused_early(f"predict {elf} --board stm32f407", "compressed", "512 MB")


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


def test_a_deep_key_is_refused():
    written(Path("deep.toml"), "a." * 100_000 + '"b".' * 100_000 + "c = 1")
    for line in ("doctor --meter rig:deep.toml", "tune --config deep.toml"):
        assert_refused_early(line, "100 deep")
    with pytest.raises(library.WattlineError, match="100 deep"):
        library.load_board("deep.toml")


def _inlined(chunk):
    chunk.lists["locations"], chunk.lists["symbols"] = [[None, None]], [[0, [Frame("f")] * 50]]
    chunk.tables["stacks"] = STACKS.row.pack(-1, 0) * 3_000_000


def _deep(chunk):
    chunk.lists["locations"], chunk.lists["symbols"] = [[None, None]], [[0, [Frame("f")]]]
    chunk.tables["stacks"] = b"".join(STACKS.row.pack(at - 1, 0) for at in range(20_002))


def _domains(chunk):
    chunk.lists["domains"] = [Domain(f"d{at}", "gpu", "nvml")._asdict() for at in range(10_001)]


def _ranks(chunk):
    chunk.facts["job"] = {"size": 10**12, "hosts": "n[0-999999999]"}


@pytest.mark.parametrize(
    ("change", "line", "words"),
    [
        (_inlined, "show {}", "inlined"),
        (_deep, "show {} --by function", "20000 frames"),
        (_domains, "show {}", "10,000 domains"),
        (_ranks, "merge {} -o out", "ranks"),
    ],
)
def test_a_huge_count_in_a_recording_is_refused(change, line, words):
    (chunk,) = chunks_of(RUN)
    change(chunk)
    assert_refused_early(line.format(saved(Path("huge"), [chunk])), words)


def test_a_negative_nanosecond_in_a_prediction_is_refused():
    (chunk,) = chunks_of(FIXTURES / "prediction-v1.wattline")
    chunk.lists["predicted_rows"][0][1]["duration_s"] = -1e-9
    with pytest.raises(library.WattlineError, match="negative"):
        library.load(saved(Path("theirs"), [chunk]))


def test_a_long_line_of_source_is_kept_but_not_coloured():
    (chunk,) = chunks_of(RUN)
    chunk.lists["sources"] = [{"file": "a.py", "length": 10**15, "lines": {"1": "def " * 10**6}}]
    (file,) = source_files(library.load(saved(Path("long"), [chunk])).nodes, text=True)
    assert file["lines"] == [(1, [("", "def " * 10**6)])]


def test_too_many_statements_or_columns_are_refused():
    written(Path("a.cflow"), "proc cflow a {" + "return;" * 500_000 + "}")
    with pytest.raises(library.WattlineError, match="500,000 statements"):
        library.predict("a.cflow", machine="table")
    with pytest.raises(library.WattlineError, match="16,384 columns"):
        library.fit(written(Path("wide"), "a," * 16_384 + "watts\n1\n"), power="watts")


@pytest.mark.parametrize(
    ("name", "start", "repeated"),
    [("meter_lines", "", "1"), ("price_table", "", "\n"), ("counts_file", "6:Case:1", ",")],
)
def test_a_long_run_of_one_character_does_not_hang(name, start, repeated):
    """Were the time to grow with its square, this would take far longer than a test may."""
    with suppress(library.WattlineError):
        TARGETS[name].use(f"{start}{repeated * 400_000}x".encode(), Path())
