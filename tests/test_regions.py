"""Regions from every client, misuse included."""

import json
import os
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import PYTHON, WATTLINE, by_name, codes, measured, needs, shown, wattline
from support.simulation import compile_c

import wattline as library
from wattline.analysis.marks import MarkFolder
from wattline.regions.protocol import BEGIN, END, RECORD

INCLUDE = library.include_path()
PRELUDE = """
import asyncio, multiprocessing, os, threading, time, wattline
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass
"""


def regions(code, **options):
    return measured("run", PYTHON, "-c", PRELUDE + code, by="region", **options)


def cpu(result):
    return {name: row["cpu_s"] for name, row in by_name(result).items()}


def about(**seconds):
    return pytest.approx(seconds, rel=0.15, abs=0.03)


def test_nested_overlapping_and_recursive(ordinary):
    result = regions(
        """
@wattline.region("recursive")
def recursive(depth): recursive(depth - 1) if depth else spin(0.2)
with wattline.region("outer"):
    spin(0.2)
    recursive(5)
first, second = wattline.region("first"), wattline.region("second")
first.__enter__(); spin(0.2); second.__enter__(); first.__exit__(None, None, None)
spin(0.3); second.__exit__(None, None, None)
""",
        prefix=ordinary,
    )
    assert cpu(result) == about(outer=0.4, recursive=0.2, first=0.2, second=0.3)
    assert by_name(result)["recursive"]["calls"] == 6


def test_another_threads_work_is_not_a_regions_work(machine):
    result = regions(
        """
with wattline.region("waits"), wattline.region("whole", whole_process=True):
    worker = threading.Thread(target=wattline.region("works")(spin), args=[0.3])
    worker.start(); worker.join()
"""
    )
    assert cpu(result) == about(waits=0, works=0.3, whole=0.3)
    waits = by_name(result)["waits"]
    idle_w = result["idle_j"] / result["duration_s"]
    assert waits["idle_j"] == pytest.approx(idle_w * waits["duration_s"] / 2, rel=0.2)


def test_a_generator_is_not_charged_for_its_consumer():
    result = regions(
        """
@wattline.region
def produce():
    try:
        while True: spin(0.05); assert (yield) is None
    except KeyError: return
items = produce()
for _ in range(3): next(items); spin(0.1)
try: items.throw(KeyError())
except StopIteration: pass
"""
    )
    assert cpu(result) == about(produce=0.15)
    assert by_name(result)["produce"]["calls"] == 1


def test_asyncio_tasks_are_not_charged_for_each_other():
    result = regions(
        """
async def steps(seconds):
    for _ in range(5): spin(seconds); await asyncio.sleep(0)
async def light():
    with wattline.region("light"): await steps(0.02)
@wattline.region("heavy")
async def heavy(): await asyncio.gather(steps(0.03), steps(0.03))
@wattline.region("naps")
async def naps(): await asyncio.sleep(0.2)
async def main(): await asyncio.gather(light(), steps(0.05), heavy(), naps())
asyncio.run(main())
"""
    )
    assert cpu(result) == about(light=0.1, heavy=0.3, naps=0)
    assert by_name(result)["naps"]["duration_s"] >= 0.2
    assert not {"region_unclosed", "region_unmatched"} & codes(result)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method, tmp_path):
    (script := tmp_path / "job.py").write_text(
        PRELUDE
        + f"""
@wattline.region("task")
def task(_): spin(0.05)
if __name__ == "__main__":
    with wattline.region("pool"), multiprocessing.get_context("{method}").Pool(2) as pool:
        pool.map(task, range(6))
"""
    )
    row = by_name(measured("run", PYTHON, script, by="region"))["task"]
    assert (row["calls"], row["cpu_s"]) == (6, pytest.approx(0.3, rel=0.2))


def test_many_short_regions_are_all_counted_and_none_is_a_confident_zero(tmp_path):
    code = """
with wattline.region("once"): pass
for _ in range(300_000):
    with wattline.region("often"): pass
"""
    result = regions(code, output=tmp_path / "r")
    rows = by_name(result)
    assert (rows["once"]["calls"], rows["often"]["calls"]) == (1, 300_000)
    assert rows["once"]["energy_j"] > 0 and "short_region" in codes(result)
    assert 0 < rows["often"]["energy_j"] < result["energy_j"]
    assert (tmp_path / "r").stat().st_size < 1e6


def test_misuse_gives_caveats_and_harms_nothing():
    result = regions(
        """
wattline.region("never begun").__exit__(None, None, None)
with wattline.region("a\\0b\\n\\ud800" + "x" * 9999): spin(0.05)
folder = os.environ["WATTLINE_MARKS"]
open(f"{folder}/1-{os.getpid()}.0.marks", "wb").write(b"rubbish!" * 99)
open(f"{folder}/1-{os.getpid()}.names", "wb").write(b"\\xff" * 99)
os.mkfifo(f"{folder}/2-{os.getpid()}.0.marks")
wattline.region("never ended").__enter__(); spin(0.1)
"""
    )
    assert {"region_unmatched", "region_unclosed", "marks_malformed"} <= codes(result)
    assert len(result["rows"]) == 2 and cpu(result)["never ended"] > 0.08


def test_gpu_work_is_waited_for_only_while_recording():
    code = PRELUDE + "with wattline.region('r', sync=lambda: print('sync')): print('body')"
    assert subprocess.check_output([PYTHON, "-c", code], text=True) == "body\n"
    assert wattline("run", PYTHON, "-c", code).stdout == "sync\nbody\nsync\n"


def test_a_pause_is_left_out(machine):
    code = "time.sleep(0.2); wattline.pause(); a = time.monotonic(); spin(0.7)\n"
    code += "print(time.monotonic() - a); wattline.resume()"
    done = wattline("run", "--json", PYTHON, "-c", PRELUDE + code)
    result = json.loads(done.stderr)
    assert result["total_j"] == pytest.approx(10 * (result["duration_s"] - float(done.stdout)), 0.1)
    assert result["cpu_s"] < 0.5 and "paused" in codes(result) and "gap" not in codes(result)


def test_c_marks_survive_threads_forks_and_a_crash(tmp_path):
    program = compile_c("regions.c", tmp_path, f"-I{INCLUDE}", "-Wall", "-Wextra", "-Werror")
    assert subprocess.run([program, "10"], capture_output=True).returncode == 0
    assert wattline("run", "-o", tmp_path / "r", program, 1_000_000, "crash").returncode == -9
    result = shown(tmp_path / "r", "region")
    assert by_name(result)["tiny"]["calls"] == 1_000_000
    found = cpu(result)
    del found["tiny"]
    assert found == about(worker=0.2, waits=0, everything=0.2, fatal=0.05)
    assert "region_unclosed" in codes(result)


@pytest.mark.parametrize(
    "compiler", ["cc -std=c99", pytest.param("c++ -x c++", marks=needs("c++"))]
)
def test_the_header_shares_its_state_between_files(compiler, tmp_path):
    (tmp_path / "a.c").write_text('#include <wattline.h>\nvoid end(void) { wattline_end("r"); }\n')
    (tmp_path / "b.c").write_text(
        "#include <stdio.h>\n#include <wattline.h>\nvoid end(void);\n"
        'int main(void) { wattline_begin("r"); end(); return 0; }\n'
    )
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread", f"-I{INCLUDE}"]
    for extra in (["-DWATTLINE_DISABLE"], []):
        subprocess.run([*compiler.split(), *strict, *extra, "a.c", "b.c"], cwd=tmp_path, check=True)
    result = measured("run", tmp_path / "a.out", by="region")
    assert by_name(result)["r"]["calls"] == 1 and "region_unclosed" not in codes(result)


@needs("gfortran")
def test_fortran(tmp_path):
    (tmp_path / "p.f90").write_text(
        'use wattline\ncall wattline_begin("solve  ")\ncall wattline_end("solve")\nend\n'
    )
    for command in (
        f"cc -c -DWATTLINE_EXPORT -x c {INCLUDE}/wattline.h -o marks.o",
        f"gfortran {INCLUDE}/wattline.f90 p.f90 marks.o -pthread",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    assert by_name(measured("run", tmp_path / "a.out", by="region"))["solve"]["calls"] == 1


@needs("javac", "java")
def test_java(tmp_path):
    (tmp_path / "P.java").write_text(
        """import wattline.Wattline;
public class P { public static void main(String[] a) throws Exception {
  try (Wattline.Region r = Wattline.region("naps")) { Thread.sleep(200); }
  for (int i = 0; i < 5000; i++) { Wattline.begin("tiny"); Wattline.end("tiny"); } } }"""
    )
    subprocess.run(["javac", "-sourcepath", INCLUDE, "-d", ".", "P.java"], cwd=tmp_path, check=True)
    rows = by_name(measured("run", "java", "-cp", tmp_path, "P", by="region"))
    assert rows["tiny"]["calls"] == 5000
    assert rows["naps"]["duration_s"] >= 0.2 > 4 * rows["naps"]["cpu_s"]


def test_a_shell_region_covers_what_the_shell_starts():
    script = '"$0" mark begin "a b"; "$1" -c "$2"; "$0" mark end "a b"; "$1" -c "$2"'
    script += '; "$0" mark begin last; exec "$0" mark end last'  # as `bash -c` runs its last
    spin = "import time\nwhile time.process_time() < 0.25: pass"
    result = measured("run", "sh", "-c", script, WATTLINE, PYTHON, spin, by="region")
    assert 0.23 < cpu(result)["a b"] < 0.42
    assert not {"region_unmatched", "region_unclosed"} & codes(result)
    assert wattline("mark", "end", "alone").returncode == 0
    assert os.path.exists(wattline("include").stdout.strip() + "/wattline.h")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 2), st.integers(0, 2), st.booleans(), st.integers(1, 10**5))),
    st.integers(1, 9),
)
def test_folding_matches_a_plain_count_however_marks_are_batched(events, batch):
    now, records, depth = 1, [], {}
    open_ns, calls = np.zeros(3), np.zeros(3)
    for tid, region, ends, wait in events:
        now += wait
        for (_, other), level in depth.items():
            open_ns[other] += wait * (level > 0)
        depth[tid, region] = max(depth.get((tid, region), 0) + (-1 if ends else 1), 0)
        calls[region] += not ends
        records.append(RECORD.pack(now, tid, region << 4 | BEGIN | END * ends))
    folder = MarkFolder()
    folder.name((0, number, str(number)) for number in range(3))
    parts = [
        folder.fold(0, b"".join(records[at : at + batch]), (0, now))
        for at in range(0, len(records), batch)
    ]
    spans = np.concatenate([*parts, folder.finish(now)[0]])
    spans = spans[spans["kind"] & 1 > 0]
    assert np.bincount(spans["region"], spans["open_ns"], 3) == pytest.approx(open_ns)
    assert np.bincount(spans["region"], spans["calls"], 3) == pytest.approx(calls)


def test_a_library_with_marks_can_be_unloaded(tmp_path):
    (tmp_path / "plugin.c").write_text(
        '#include <wattline.h>\nvoid work(void) { WATTLINE_SCOPE("plugin"); }\n'
    )
    compile_c(tmp_path / "plugin.c", tmp_path, "-shared", "-fPIC", f"-I{INCLUDE}")
    code = f"""
import _ctypes, ctypes
def use():
    plugin = ctypes.CDLL("{tmp_path}/plugin"); plugin.work(); _ctypes.dlclose(plugin._handle)
(thread := threading.Thread(target=use)).start(); thread.join(); time.sleep(0.1)
"""
    assert by_name(regions(code))["plugin"]["calls"] == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_a_program_that_drops_root_can_still_mark():
    code = "region = wattline.region('after'); os.setuid(65534)\nwith region: pass"
    assert set(by_name(regions(code))) == {"after"}
