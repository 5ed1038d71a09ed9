"""`wattline.measure()`, inside the measured program."""

import json
import mmap
import os
import signal
import subprocess
import threading
import time

import pytest
from support.commands import PYTHON, assert_adds_up, by_name, wait_for
from support.commands import wattline as command

import wattline


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def regions(run):
    return {row["name"]: row for row in run.rows("region")}


def python(code, tmp_path, **options):
    (script := tmp_path / "job.py").write_text(code)
    return subprocess.run([PYTHON, script], capture_output=True, text=True, timeout=30, **options)


def test_the_interface(machine, tmp_path):
    with wattline.measure() as run:
        with wattline.region("train"):
            spin(0.3)
        with pytest.raises(wattline.WattlineError, match="once it has ended"):
            print(run.energy_j)
    assert run.origin == "measured"
    assert run.total_j == pytest.approx(10 * run.duration_s, rel=0.05)
    assert regions(run)["train"]["cpu_s"] == pytest.approx(0.3, rel=0.15)
    assert_adds_up(run)
    run.save(tmp_path / "r")
    assert wattline.load(tmp_path / "r").to_dict("region") == run.to_dict("region")
    assert "WATTLINE_MARKS" not in os.environ


def test_as_a_decorator_without_a_sensor():
    @wattline.measure()
    def answer():
        spin(0.05)
        return 42

    assert answer() == 42
    assert answer.measurement.origin == "modelled" and answer.measurement.energy_j > 0


def test_counters_and_meters_as_for_a_command(perf):
    meter = "command:sh -c 'while echo 40; do sleep 0.02; done'"
    with wattline.measure(counters="page_faults", meters=meter) as run:
        with mmap.mmap(-1, 3000 * mmap.PAGESIZE) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            memory[:: mmap.PAGESIZE] = bytes(3000)
        time.sleep(0.2)
    assert run.to_dict()["counters"]["page_faults"] == pytest.approx(3000, rel=0.1)
    assert run.total_j == pytest.approx(40 * run.duration_s, rel=0.05)
    with pytest.raises(wattline.WattlineError, match="no counter 'nonsense'"):
        wattline.measure(counters="nonsense").start()


def test_nested_measurements_each_see_their_regions():
    with wattline.measure() as outer, wattline.region("all"):
        spin(0.1)
        with wattline.measure() as inner, wattline.region("part"):
            spin(0.2)
    assert set(regions(inner)) == {"part"}
    assert {name: row["calls"] for name, row in regions(outer).items()} == {"all": 1, "part": 1}
    assert (outer.cpu_s, inner.cpu_s) == pytest.approx((0.3, 0.2), abs=0.04)


def test_pause_and_resume(machine):
    with wattline.measure() as run:
        time.sleep(0.3)
        run.pause()
        began = time.monotonic()
        spin(0.3)
        paused_s = time.monotonic() - began
        run.resume()
    assert run.total_j == pytest.approx(10 * (run.duration_s - paused_s), rel=0.1)
    assert run.cpu_s < 0.02


def test_from_a_worker_thread_with_children_and_without_touching_signals():
    def work():
        with run:
            subprocess.run([PYTHON, "-c", "import time\nwhile time.process_time() < 0.2: pass"])

    run = wattline.measure()
    before = [signal.getsignal(number) for number in signal.valid_signals()]
    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert [signal.getsignal(number) for number in signal.valid_signals()] == before
    assert run.rows("process")[0]["cpu_s"] == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("ending", ["raise ValueError('boom')", "os.kill(os.getpid(), 9)"])
def test_a_crash_keeps_nothing_alive_and_the_script_runs_once(ending, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / "json.py").write_text("raise SystemExit('a shadowing module was imported')")
    code = f"import os, wattline\nprint('once', flush=True)\nwattline.measure().start()\n{ending}"
    done = python(code, tmp_path, env=os.environ | {"TMPDIR": str(scratch)})
    assert (done.stdout, done.returncode in (1, -9)) == ("once\n", True)
    assert done.returncode == -9 or done.stderr.endswith("ValueError: boom\n")
    wait_for(lambda: not os.listdir(scratch))


def test_a_forked_child_does_not_end_the_measurement(tmp_path):
    code = """
import os, sys, time, wattline
with wattline.measure() as run:
    if not os.fork():
        with wattline.region("child"): sys.exit()
    os.wait()
    time.sleep(0.3)
print(run.duration_s > 0.3, [row["name"] for row in run.rows("region")])
"""
    assert python(code, tmp_path).stdout == "True ['child']\n"


def test_inside_wattline_run(tmp_path):
    code = """
import wattline
with wattline.region("outside"), wattline.measure() as run:
    with wattline.region("inside"): sum(range(10**6))
print([row["name"] for row in run.rows("region")])
"""
    done = command("run", "--json", "--by", "region", PYTHON, "-c", code)
    assert done.stdout == "['inside']\n"
    assert set(by_name(json.loads(done.stderr))) == {"outside", "inside"}


def test_importing_and_marking_load_nothing_heavy(tmp_path):
    code = "import sys, wattline\nwith wattline.measure(), wattline.region('r'): pass\n"
    code += "print('numpy' in sys.modules, 'wattline.record.recorder' in sys.modules)"
    assert python(code, tmp_path).stdout == "False False\n"


def test_the_program_has_no_child_or_pipe_of_ours(tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('a shadowing module was imported')")
    code = """
import os, sys, wattline
sys.path.insert(0, "/nowhere")
source, sink = os.pipe()
os.set_inheritable(sink, True)
os.close(1)
with wattline.measure() as run:
    os.close(sink)
    assert os.read(source, 1) == b""
    try: os.wait()
    except ChildProcessError: pass
"""
    done = python(code, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_that_outlive_or_precede_a_measurement(method, tmp_path):
    code = f"""
import multiprocessing, wattline
def task(_):
    with wattline.region("task"): pass
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        for _ in range(2):
            pool.map(task, range(3))
            with wattline.measure() as run: pool.map(task, range(4))
            print([row["calls"] for row in run.rows("region")])
"""
    assert python(code, tmp_path).stdout == "[4]\n[4]\n"


def test_overlapping_measurements_share_their_regions():
    class Job:
        @wattline.region("work")
        @staticmethod
        def work():
            return 7

    first, second = wattline.measure().start(), wattline.measure().start()
    assert Job().work() == 7
    assert set(regions(first.stop())) == set(regions(second.stop())) == {"work"}
