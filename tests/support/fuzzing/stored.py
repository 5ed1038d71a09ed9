"""Targets for the files that wattline writes, and that people pass on."""

import io
import json
import shutil
import tomllib
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import wattline
from support.firmware import GCC
from support.fuzzing.changes import changed, changed_chunk, changed_json
from support.fuzzing.programs import firmware
from support.fuzzing.target import (
    FIXTURES,
    ROOT,
    assert_figures,
    assert_plain,
    assert_sound,
    target,
    written,
)
from support.fuzzing.written_by_users import HINTED
from support.jobs import add_mpi_samples, add_ranks
from support.synthetic import PID, bursts
from wattline.analysis.repricing import with_model
from wattline.core import schema
from wattline.core.container import Chunk, ChunkWriter, read_chunks
from wattline.core.domain import Domain
from wattline.core.machine import Machine
from wattline.models.calibration import calibration_path, load_calibration
from wattline.views import classification, comparison
from wattline.views.export.formats import FORMATS

USES = ("save", "merge", "compare", "report", "against", *FORMATS)


def saved(path, chunks):
    with open(path, "wb", buffering=0) as file:
        writer = ChunkWriter(file)
        for chunk in chunks:
            writer.append(chunk)
    return path


def chunks_of(path):
    """One for each node."""
    nodes = {}
    with open(path, "rb") as file:
        for chunk in read_chunks(file, str(path)):
            empty = Chunk(chunk.node, {}, defaultdict(list), defaultdict(bytes))
            whole = nodes.setdefault(chunk.node, empty)
            whole.facts.update(chunk.facts)
            for name, items in chunk.lists.items():
                whole.lists[name] += items
            for name, rows in chunk.tables.items():
                whole.tables[name] += rows
    return list(nodes.values())


def use_recording(how, folder, path, original):
    profile = wattline.load(path)
    assert_sound(profile)
    match how:
        case "report":
            wattline.report(profile, folder / "page.html")
        case "against":
            wattline.report(profile, folder / "page.html", baseline=original)
        case "compare":
            use_comparison(wattline.compare(original, profile))
        case "merge":
            wattline.merge(path, folder / "merged")
            assert_sound(wattline.load(folder / "merged"))
        case "save":
            profile.save(folder / "again")
            assert wattline.load(folder / "again").total_j == profile.total_j
        case format:
            wattline.export(profile, io.BytesIO(), format)


def use_comparison(compared):
    assert_figures(compared.to_dict())
    assert_plain(comparison.render(compared) + comparison.markdown(compared))


def _use_changed(draw, folder, original):
    chunks = chunks_of(original)
    at = draw(st.integers(0, len(chunks) - 1))
    chunks[at] = draw(changed_chunk(chunks[at]))
    use_recording(draw(st.sampled_from(USES)), folder, saved(folder / "changed", chunks), original)


@cache
def _busy_node(folder):
    """With the tables that the fixtures lack."""
    script = bursts([5, 30], 0.05, duration_s=0.4, threads=2)[0]
    add_mpi_samples(script, add_ranks(script, [0]), np.array([0.1, 0.2]), np.array([1, 0]), 1)
    script.readings(Domain("gpu-0", "gpu", "nvml", "power", limit_w=300), [0, 0.2, 0.4], [9, 80, 9])
    script.add(schema.GPU_USE, time=[0.2, 0.4], domain=1, pid=PID, share=0.5)
    script.add(schema.PAUSES, start=0.1, end=0.15, reason=schema.PAUSE_ASKED)
    script.add(schema.LOSSES, start=0.2, end=0.25)
    script.add(schema.CPU_TIMES, start=0.3, end=0.4, tid=PID, cpu_ns=10**7)
    script.add(schema.SPANS, start=[0, 0.2], end=[0.1, 0.3], tid=PID, calls=2, open_ns=9e7, kind=3)
    script.lists["regions"], script.facts["switches_until_ns"] = ["step"], 10**12 + 3 * 10**8
    return saved(folder / "busy", [script.chunk()])


@cache
def _imported_log(folder):
    lines = "".join(f"{step / 10},{10 + step % 3}\n" for step in range(30))
    log = written(folder / "log.csv", "time_s,power_w\n" + lines)
    wattline.import_log(log, output=folder / "imported")
    (chunk,) = chunks_of(folder / "imported")
    aligned = {"method": "correlation", "offset_s": 1.0, "drift_ppm": 9.0, "correlation": 0.9}
    chunk.lists["imports"][0]["alignment"] = aligned | {"confidence": 0.99}
    return saved(folder / "imported", [chunk])


@target()
def recording(draw, folder):
    originals = (_busy_node(folder), _imported_log(folder), FIXTURES / "recording-v1.wattline")
    _use_changed(draw, folder, draw(st.sampled_from(originals)))


@target(examples=20)
def job(draw, folder):
    _use_changed(draw, folder, FIXTURES / "job-v1.wattline")


@target(examples=20)
def counters(draw, folder):
    _use_changed(draw, folder, FIXTURES / "counters-v1.wattline")


@target()
def prediction(draw, folder):
    _use_changed(draw, folder, FIXTURES / "prediction-v1.wattline")


@target(FIXTURES / "counters-v1.wattline", FIXTURES / "job-v1.wattline", examples=15)
def container(content, folder):
    use_recording("merge", folder, written(folder / "bytes", content), None)


@target(examples=15)
def job_folder(draw, folder):
    (original,) = FIXTURES.glob("killed-job/*.parts-*")
    parts = shutil.copytree(original, folder / "parts", dirs_exist_ok=True)
    path = parts / draw(st.sampled_from(("0.wattline", "1.wattline")))
    saved(path, [draw(changed_chunk(*chunks_of(path)))])
    wattline.merge(parts, folder / "joined")
    assert_sound(wattline.load(folder / "joined"))


@target(examples=10, tools=("gcc",))
def machine_file(draw, folder):
    path = written(folder / "machine.json", draw(changed_json(FIXTURES / "machine-v1.json")))
    source = written(folder / "a.c", HINTED.format("Loop n"))
    model = draw(st.sampled_from((None, "additive")))
    assert_sound(wattline.predict(source, "work", {"n": 10**6}, machine=path, model=model))


@target()
def power_model(draw, folder):
    model = written(folder / "model.json", draw(changed_json(FIXTURES / "model-v1.json")))
    assert_sound(with_model(FIXTURES / "counters-v1.wattline", model))


@target()
def calibration(draw, folder):
    path, original = Path(calibration_path()), FIXTURES / "calibration-v1.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    written(path, draw(changed_json(original)))
    fields = json.loads(original.read_text())
    found = load_calibration(Machine(cpu_name=fields["cpu_name"], cpus=fields["cpus"]))
    path.unlink()
    assert_figures([{"idle_w": float(watts)} for watts in (found.idle_w.values() if found else ())])


@target()
def signatures(draw, folder):
    known = written(folder / "known.json", draw(changed_json(FIXTURES / "signatures-v1.json")))
    script = bursts([5], 0.05, duration_s=0.2)[0]
    script.lists["counters"] = ["cycles", "instructions", "l1_misses", "llc_misses"]
    script.add(schema.COUNTS, time=0.2, tid=PID, counter=range(4), value=[6e8, 1e9, 4e7, 2e4])
    found = wattline.classify(script.profile(), against=known)
    assert_figures(found)
    assert_plain(classification.render(found, None, 9, 100))


@target()
def saved_comparison(draw, folder):
    path = written(folder / "saved.json", draw(changed_json(FIXTURES / "comparison-v1.json")))
    use_comparison(wattline.compare(path))


@target()
def trial_log(draw, folder):
    name = draw(st.sampled_from(("trials-v1.jsonl", "search-v1.jsonl")))
    lines = [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]
    lines = draw(changed(lines).filter(lambda lines: isinstance(lines, list)))
    text = "".join(json.dumps(line) + "\n" for line in lines)
    use_comparison(wattline.compare(written(folder / name, text)))


@target(examples=15, tools=(GCC,))
def board(draw, folder):
    shipped = ROOT / "src/wattline/predictors/cortex/boards/stm32f407.toml"
    fitted = FIXTURES / "fitted-board-v1.json"
    ways = changed(tomllib.loads(shipped.read_text())).map(json.dumps) | changed_json(fitted)
    path = written(folder / "board", draw(ways))
    assert_sound(wattline.predict(firmware(folder), board=path, budget=10**5))
