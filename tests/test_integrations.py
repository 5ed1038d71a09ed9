"""The pytest plug-in and the notebook magic."""

import subprocess

import pytest
from support.commands import PYTHON, by_name, shown

TESTS = """
import subprocess, sys, time
def test_busy_child():
    subprocess.run([sys.executable, "-c", "import time\\nwhile time.process_time() < 0.3: pass"])
def test_asleep(): time.sleep(0.1)
def test_fails(): assert False
"""


def run_module(folder, *arguments):
    return subprocess.run([PYTHON, "-m", *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=["alone", "xdist"])
def test_each_test_gets_its_energy(tmp_path, workers):
    if workers:
        pytest.importorskip("xdist")
    (tmp_path / "test_it.py").write_text(TESTS)
    done = run_module(tmp_path, "pytest", "--wattline-output=r", *workers)
    assert done.returncode == 1 and "modelled" in done.stdout.partition("energy by test")[2]
    rows = by_name(shown(tmp_path / "r", "region"))
    assert len(rows) == 3
    assert rows["test_it.py::test_busy_child"]["cpu_s"] > 0.28
    assert rows["test_it.py::test_asleep"]["cpu_s"] < 0.1


def test_the_plug_in_is_silent_unless_asked(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    assert "energy" not in run_module(tmp_path, "pytest").stdout


def test_the_cell_magic(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    code = """
%load_ext wattline
get_ipython().run_cell("%%wattline cost\\nanswer = sum(range(10**6))\\nanswer + 1")
print("kept", answer, cost.energy_j > 0)
print("failed", not get_ipython().run_cell("%%wattline\\n1 / 0").success)
"""
    out = run_module(tmp_path, "IPython", "--colors=nocolor", "-c", code).stdout
    assert all(text in out for text in ("499999500001", "kept 499999500000 True", "failed True"))
    assert out.count("energy  ") >= 2 and "ZeroDivisionError" in out
