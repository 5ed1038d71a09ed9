import json
import math
import os
import pty
import select
import signal
import subprocess
import termios
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from support.commands import PYTHON, assert_refused, by_name, codes, start, wait_for, wattline
from support.simulation import add_zone, compile_c

from wattline.core.domain import Domain
from wattline.live import top
from wattline.live.activity import UNSEEN, Activity
from wattline.live.text import render

SPIN = "import time\nwhile time.process_time() < {}: pass"


class Steady:
    """A sensor at a constant power, with whatever faults the test gives it."""

    def __init__(self, name, watts, *, slow=False):
        self.domains = [Domain(name, name[:3], "test")]
        self.watts, self.slow, self.use = watts, slow, []
        self.before_reading = lambda: None

    def read(self):
        self.before_reading()
        return [self.watts * time.monotonic()]

    def use_by_process(self):
        return self.use


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def snapshot(*options, **more):
    done = wattline("top", "--json", "--interval", 0.3, *options, **more)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    for rows in (result["processes"], result["cgroups"], result["domains"]):
        assert sum(row["power_w"] or 0 for row in rows) == pytest.approx(result["total_w"])
    return result


@contextmanager
def cpu_used():
    """CPU-seconds by owner, in both views; call the first item to end a step."""
    processes, cgroups, times = Counter(), Counter(), [time.monotonic()]

    def step():
        times.append(time.monotonic())
        used = activity.step(times[-1] - times[-2])
        assert sum(used.process.values()) == pytest.approx(sum(used.cgroup.values()))
        processes.update(used.process)
        cgroups.update(used.cgroup)

    with closing(Activity(os.cpu_count())) as activity:
        activity.step(0)
        yield step, processes, cgroups
        step()


def test_a_busy_process_is_charged_and_a_sleeper_is_not(machine, built):
    with (
        running(built("bursts.c"), 60, 10, 1, 0, 30, 30, 30) as busy,
        running("sleep", 60) as sleeper,
    ):
        result = snapshot("--interval", 1)
    rows = {row["pid"]: row for row in result["processes"] if row["kind"] == "process"}
    assert (result["origin"], result["total_range_w"]) == ("measured", None)
    assert result["total_w"] == pytest.approx(10 + 30 * rows[busy.pid]["cpus"], rel=0.15)
    assert rows[busy.pid]["power_w"] > 0
    assert sleeper.pid not in rows
    assert by_name({"rows": result["processes"]})["(idle)"]["power_w"] == result["idle_w"] > 0


@pytest.mark.parametrize("content", [None, "1000", "junk"])
def test_without_a_working_sensor_power_is_modelled_with_its_range(content):
    if content:
        add_zone(os.environ["WATTLINE_SYSFS"], "intel-rapl:0", "package-0", content)
    result = snapshot()
    low, high = result["total_range_w"]
    assert result["origin"] == "modelled"
    assert 0 < low < result["total_w"] < high
    faults = {None: set(), "1000": {"sensor_silent"}, "junk": {"sensor_unreadable"}}
    assert {"modelled", *faults[content]} <= codes(result)


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
def test_an_ordinary_user_sees_other_users_processes():
    script = (
        "import os, wattline.live as live\nnext(live.top(0.05))\nos.setuid(65534)\n"
        "print(*(row['pid'] for row in next(live.top(0.3)).processes))"
    )
    with running(PYTHON, "-c", SPIN.format(60)) as busy:
        assert str(busy.pid) in subprocess.check_output([PYTHON, "-c", script], text=True).split()


def test_children_that_no_step_sees_go_to_their_parent():
    with cpu_used() as (_, processes, _):
        before = os.times()
        for _ in range(5):
            subprocess.run([PYTHON, "-c", SPIN.format(0.1)], check=True)
        true_s = sum(os.times()[2:4]) - sum(before[2:4])
    mine = {owner.kind: cpu_s for owner, cpu_s in processes.items() if owner.pid == os.getpid()}
    assert mine["children"] == pytest.approx(true_s, abs=0.15)
    assert mine["process"] < 0.1


def test_a_child_seen_for_part_of_its_life_counts_once():
    with cpu_used() as (step, processes, _):
        shell = subprocess.Popen(["sh", "-c", '"$@"; true', "sh", PYTHON, "-c", SPIN.format(0.6)])
        time.sleep(0.4)
        step()
        (child,) = Path(f"/proc/{shell.pid}/task/{shell.pid}/children").read_text().split()
        shell.wait()
    own_s = sum(cpu_s for owner, cpu_s in processes.items() if owner.pid == int(child))
    rest_s = sum(
        cpu_s
        for owner, cpu_s in processes.items()
        if (owner.kind, owner.pid) == ("children", os.getpid())
    )
    assert own_s > 0
    assert own_s + rest_s == pytest.approx(0.6, abs=0.12)


@pytest.mark.parametrize("hierarchy", ["", "unified", "cpuacct"])
def test_short_work_in_a_real_cgroup_is_that_cgroups_and_not_its_starters(hierarchy):
    outer = Path("/sys/fs/cgroup", hierarchy, f"wattline-test-{os.getpid()}")
    inner = outer / "job.service"
    if not os.access(outer.parent / "cgroup.procs", os.W_OK):
        pytest.skip(f"cannot make a cgroup in {outer.parent}")
    inner.mkdir(parents=True)

    def enter(folder):
        return {"preexec_fn": lambda: (folder / "cgroup.procs").write_text("0")}

    try:
        with (
            running("sleep", 60, **enter(outer)),
            running("sleep", 60, **enter(inner)),
            cpu_used() as (_, _, cgroups),
        ):
            subprocess.run([PYTHON, "-c", SPIN.format(0.4)], check=True, **enter(inner))
    finally:
        inner.rmdir()
        outer.rmdir()
    by_row = {owner.name: cpu_s for owner, cpu_s in cgroups.items()}
    assert by_row["job.service"] == pytest.approx(0.4, abs=0.12)
    assert by_row.get(f"/{outer.name}", 0) < 0.02


def test_gpu_power_follows_utilisation_through_nvml(tmp_path, monkeypatch):
    compile_c("nvml.c", tmp_path, "-shared", "-fPIC").rename(tmp_path / "libnvidia-ml.so.1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("FAKE_USERS", str(tmp_path / "users"))
    with running("sleep", 60) as large, running("sleep", 60) as small:
        users = f"{large.pid} 60 120\n{small.pid} 20 40\n{2**22 + 1} 20 40\n"
        (tmp_path / "users").write_text(users)
        result = snapshot("--interval", 1)
    gpu_w = {row["pid"] or row["name"]: row["gpu_w"] for row in result["processes"]}
    assert result["covers"] == ["cpu-model", "gpu-0"]
    assert sum(gpu_w.values()) == pytest.approx(300, rel=0.1)
    assert gpu_w[large.pid] == pytest.approx(3 * gpu_w[small.pid], rel=0.2)
    assert gpu_w[UNSEEN.name] == pytest.approx(gpu_w[small.pid], rel=0.2)
    assert gpu_w[small.pid] > 30
    low, high = result["total_range_w"]
    assert low > sum(gpu_w.values()), "the model's error does not apply to the measured part"
    assert high > result["total_w"]


def test_a_gpu_that_names_no_user_is_charged_to_none():
    result = next(top(0.5, sensors=[Steady("gpu-0", 200)]))
    charged = {row["kind"] for row in result.processes if row["gpu_w"]}
    assert charged == {"idle", "unattributed"}


def test_a_sensor_that_hangs_or_fails_holds_up_nothing_and_is_not_zero():
    cpu, gpu = Steady("cpu-0", 20), Steady("gpu-0", 100, slow=True)
    release = threading.Event()
    with closing(top(0.3, sensors=[cpu, gpu])) as snapshots:
        assert next(snapshots).total_w == pytest.approx(120, rel=0.2)
        gpu.before_reading = release.wait
        _, hung = next(snapshots), next(snapshots)
        cpu.before_reading = lambda: 1 / 0
        _, dead = next(snapshots), next(snapshots)
    release.set()
    assert [row["power_w"] for row in hung.domains] == [pytest.approx(20, rel=0.2), None]
    assert (hung.covers, codes(hung.to_dict())) == (["cpu-0"], {"sensor_silent"})
    assert dead.total_w is dead.origin is None
    assert {row["power_w"] for row in dead.processes} == {None}
    assert "unknown" in render(dead, "process", 80)[0]


def test_a_long_interval_is_made_of_steps_and_leaves_no_thread():
    (result,) = top(1.2, 1, sensors=[Steady("cpu-0", 20)])
    assert result.duration_s >= 1.1
    assert result.total_w == pytest.approx(20, rel=0.1)
    wait_for(lambda: all(one.name != "wattline-sensor" for one in threading.enumerate()))


def test_a_small_screen_keeps_idle_and_the_total():
    watts = {f"p{number}\x1b[2J": 9.0 for number in range(10)} | {"(idle)": 1.0}
    rows = [
        {"name": name, "kind": name.strip("()"), "power_w": power, "gpu_w": None, "cpus": 0}
        for name, power in watts.items()
    ]
    lines = render(next(top(0.05))._replace(processes=rows, caveats=[]), "process", 80, 8)
    assert [line.split()[0] for line in lines[4:]] == ["9.00", "9.00", "1.00", "72.0"]
    assert "\x1b" not in "".join(lines)


def test_piped_it_prints_plain_snapshots_until_the_reader_goes():
    with start("top", "--interval", 0.05, "--by", "cgroup", stdout=subprocess.PIPE) as process:
        text = ""
        while text.count("(idle)") < 3:
            text += process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 141
    assert "modelled (" in text
    assert "\x1b" not in text


def test_count_gives_one_object_a_line():
    done = wattline("top", "--json", "--count", 3, "--interval", 0.05)
    assert [json.loads(line)["origin"] for line in done.stdout.splitlines()] == ["modelled"] * 3


@pytest.mark.parametrize(
    "option", [("--interval", 0), ("--interval", math.nan), ("--count", -1), ("--by", "line")]
)
def test_bad_options(option):
    assert_refused(wattline("top", *option), option[0].strip("-"))


@pytest.mark.parametrize("ending", [b"q", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_screen_switches_views_and_is_restored(ending):
    ours, theirs = pty.openpty()
    settings, shown = termios.tcgetattr(theirs), bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 65536))
        return text in shown

    terminal = {"stdin": theirs, "stdout": theirs, "env": os.environ | {"TERM": "xterm"}}
    with start("top", "--interval", 0.1, **terminal) as process:
        try:
            wait_for(lambda: shows(b"(idle)"))
            assert termios.tcgetattr(theirs) != settings
            os.write(ours, b"\t")
            wait_for(lambda: shows(b"kind"))
            os.write(ours, ending) if ending == b"q" else process.send_signal(ending)
            wait_for(lambda: shows(b"\x1b[?1049l") and process.poll() is not None)
        finally:
            with suppress(OSError):
                process.kill()
    assert process.returncode == (0 if ending == b"q" else 128 + ending)
    assert termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)
