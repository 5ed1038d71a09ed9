"""Function and line profiles of Python programs."""

import argparse
import glob
import os
import shutil
import subprocess
import sys
import types

import pytest
from support.commands import PYTHON, by_name, measured, shown, wattline
from support.runtimes import table
from support.simulation import PROGRAMS, misplaced

from wattline.record.cpython.layout import NEWEST, OLDEST
from wattline.record.cpython.lines import line_of

SCRIPT = PROGRAMS / "threads.py"
HOT_LINE = 1 + next(
    n for n, line in enumerate(SCRIPT.read_text().splitlines()) if "hot line" in line
)


def interpreter(version):
    """From PATH or pyenv, if it runs."""
    managed = glob.glob(os.path.expanduser(f"~/.pyenv/versions/*/bin/python{version}"))
    for path in filter(None, [shutil.which(f"python{version}"), *managed]):
        found = subprocess.run(
            [path, "-c", "import sys; print(sys.executable)"], capture_output=True
        )
        if found.returncode == 0:
            return found.stdout.decode().strip()
    return pytest.skip(f"needs python{version}")


def check_threads_and_children(python, tmp_path, prefix=()):
    result = measured("profile", python, SCRIPT, 0.3, output=tmp_path / "r", prefix=prefix)
    rows = by_name(result)
    worker = rows.get("Worker.run") or rows["run"]  # before 3.11, code has no qualified name
    for row in (worker, rows["größe"], rows["in_child"]):
        assert row["inclusive_j"] / result["active_j"] == pytest.approx(0.3, abs=0.17), row
    assert rows.get("naps", {"self_j": 0})["self_j"] < 0.02 * result["active_j"]
    assert (rows["spin"]["file"], rows["spin"]["line"]) == (str(SCRIPT), HOT_LINE - 3)
    top = table(tmp_path / "r", "line")["rows"][0]
    assert (top["line"], "hot line" in top["source"]) == (HOT_LINE, True)


def test_threads_and_children_as_an_ordinary_user(ordinary, tmp_path):
    check_threads_and_children(PYTHON, tmp_path, ordinary)
    busy = [row for row in table(tmp_path / "r", "thread")["rows"] if row["cpu_s"] > 0.18]
    assert (len(busy), len({row["pid"] for row in busy})) == (3, 2)


OTHERS = [f"3.{minor}" for minor in range(OLDEST, NEWEST + 1) if minor != sys.version_info.minor]


@pytest.mark.parametrize("version", [*OTHERS, "3.14t"])
def test_every_other_supported_version(version, tmp_path):
    check_threads_and_children(interpreter(version), tmp_path)


def test_time_inside_numpy_goes_to_the_line_that_called_it(tmp_path):
    (script := tmp_path / "job.py").write_text(
        """import time, numpy
data = numpy.random.default_rng(0).random(500_000)
def vectorised(end):
    while time.thread_time() < end: numpy.cos(data)
def interpreted(end):
    while time.thread_time() < end: sum(range(9999))
for _ in range(3):
    vectorised(time.thread_time() + 0.1)
    interpreted(time.thread_time() + 0.2)
"""
    )
    rows = by_name(measured("profile", "sh", "-c", f"{PYTHON} {script}; true"))
    assert (rows["vectorised"]["cpu_s"], rows["interpreted"]["cpu_s"]) == pytest.approx(
        (0.3, 0.6), 0.25
    )


def test_one_of_a_thousand_threads_wakes_deep_in_a_recursion(ordinary, tmp_path):
    (script := tmp_path / "job.py").write_text(
        """import sys, threading, time
def descend(depth): descend(depth - 1) if depth else work()
def work():
    end = time.thread_time() + 0.8
    while time.thread_time() < end: sum(range(10**5))
def wake(): everyone_sleeps.wait(); descend(3000)
sys.setrecursionlimit(4000)
everyone_sleeps = threading.Event()
threading.Thread(target=wake).start()
for _ in range(1000): threading.Thread(target=time.sleep, args=[99], daemon=True).start()
everyone_sleeps.set()
"""
    )
    rows = by_name(measured("profile", PYTHON, script, prefix=ordinary))
    assert rows["work"]["cpu_s"] == pytest.approx(0.8, rel=0.3)
    assert rows["wake"]["inclusive_j"] >= 0.99 * rows["work"]["inclusive_j"]


def test_equal_time_and_different_watts(machine):
    result = measured("profile", PYTHON, PROGRAMS / "bursts.py", 3, 200, 5, 15, 30)
    truth = machine.joules()[:3]
    assert misplaced(result["rows"], truth) < 0.6 * misplaced(result["rows"], truth, "cpu_s")


def test_attaching_for_a_set_time(ordinary, tmp_path):
    code = "import ctypes\nctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # for Yama\n"
    code += "def spin():\n print(flush=True)\n while True: pass\nspin()"
    with subprocess.Popen([ordinary[0], PYTHON, "-c", code], stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        wattline(
            "profile",
            "--pid",
            program.pid,
            "--duration",
            0.5,
            "-o",
            tmp_path / "r",
            prefix=ordinary,
        )
        program.kill()
    result = shown(tmp_path / "r")
    assert result["duration_s"] == pytest.approx(0.5, abs=0.2)
    assert result["rows"][0]["name"] == "spin"


def test_source_text_can_be_left_out(tmp_path):
    wattline("profile", "--no-source", "-o", tmp_path / "r", PYTHON, SCRIPT, 0.1)
    assert not any(row["source"] for row in table(tmp_path / "r", "line")["rows"])


def test_line_tables_agree_with_the_interpreter():
    with open(argparse.__file__) as file:
        codes = [compile(file.read(), "argparse.py", "exec")]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        for start, _, line in code.co_lines():
            found = line_of(
                code.co_linetable, code.co_firstlineno, start // 2, sys.version_info.minor
            )
            assert line is None or found == line
