"""Disks, sensors and clocks that fail during a real recording."""

import json
import os
import signal
import subprocess
import time

import pytest
from support.commands import PYTHON, WATTLINE, by_name, codes, wait_for
from support.faults import STATUS, WATTS, Scene, caveats, finish, first_line, starved_s, unshared

import wattline
from wattline.record import procfs

HOUR_NS = 3600 * 10**9
FAILING_SAMPLER = """
import os
from wattline.cli.main import main
from wattline.record.cpython.sampler import PythonSampler
PythonSampler.sample = lambda self, now: os.path.exists("fail") and 1 / 0
main()
"""


@pytest.fixture
def scene(tmp_path):
    with Scene(tmp_path / "scene") as scene:
        yield scene


@pytest.fixture
def ticking(built):
    return built("ticking.c")


def under_way(scene, *words, **options):
    recorder = scene.record(*words, **options)
    first_line(recorder)
    scene.let_it_record(0.1)
    return recorder


def package(profile):
    return next(row for row in profile.rows("domain") if row["name"] == "package-0")


def assert_true_while_seen(profile):
    row = package(profile)
    assert row["total_j"] == pytest.approx(WATTS * row["seen_s"], rel=0.1)


def on_small_disk(folder, script):
    """A prefix for "$@" in `script`, which sees 256 kB at `folder`, and can `fill` them."""
    fill = f"fill() {{ cat /dev/zero > '{folder}/filler' 2> /dev/null; }}"
    mount = f"mount -t tmpfs -o size=256k small '{folder}'"
    return [*unshared("--mount"), "sh", "-c", f"{fill}; {mount} || exit; {script}", "sh"]


def summary(said):
    return json.loads(said.splitlines()[-1])


def test_a_disk_that_is_already_full_is_refused_before_the_program_runs(scene):
    prefix = on_small_disk(scene.output.parent, 'fill; "$@"; status=$?; ls out; exit $status')
    recorder = scene.record("echo", "ran", prefix=prefix)
    listed, said = recorder.communicate()
    assert (recorder.returncode, listed) == (2, "filler\n")
    assert len(said.splitlines()) == 1 and "no space" in said.lower()


@pytest.mark.parametrize("freed", [False, True])
def test_a_disk_that_fills_keeps_the_run_until_then_or_all_of_it(scene, ticking, freed):
    prefix = on_small_disk(scene.output.parent, '"$@"; status=$?; cp out/run.* kept; exit $status')
    command = ("run", "--json", "--rate", 1000, "-o", scene.output, ticking)
    recorder = scene.start(*prefix, WATTLINE, *command)
    program = int(first_line(recorder))
    inside = f"/proc/{program}/root{scene.output}"
    wait_for(lambda: os.path.getsize(inside) > 4096)
    starved = starved_s(procfs.stat(program).parent)
    filler = f"{os.path.dirname(inside)}/filler"
    with open(filler, "wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(4096))
    full_ns = time.monotonic_ns()
    time.sleep(2)
    if freed:
        os.unlink(filler)
    status, said = finish(recorder)
    whole, kept = summary(said), wattline.load(scene.folder / "kept")
    assert status == STATUS and whole["duration_s"] > 2
    assert whole["total_j"] == pytest.approx(WATTS * whole["duration_s"], rel=0.1)
    assert ("output" in codes(whole), "incomplete" in caveats(kept)) == (not freed, not freed)
    assert kept.recording.nodes[0].facts["end_ns"] > full_ns - (1 + starved) * 1e9
    assert kept.total_j == pytest.approx(whole["total_j"]) or not freed


@pytest.mark.parametrize("spoil", ["fill", "mount -o remount,ro tmp"])
def test_a_full_or_read_only_temporary_folder_costs_nothing(scene, ticking, spoil):
    prefix = on_small_disk(scene.temporary, f'{spoil}; exec "$@"')
    recorder = scene.start(*prefix, WATTLINE, "run", "--json", "--by", "region", ticking)
    marks = procfs.environment(int(first_line(recorder)))["WATTLINE_MARKS"]
    status, said = finish(recorder)
    assert status == STATUS and not codes(summary(said)) & {"marks_lost", "output"}
    assert by_name(summary(said))["tick"]["calls"] > 0 and not os.path.exists(marks)


def test_a_temporary_folder_that_fills_spares_the_program_and_the_summary(scene, ticking):
    prefix = on_small_disk(scene.temporary, 'mount -o remount,size=32m tmp; exec "$@"')
    script = f"mount -o remount,size=64k tmp; cat /dev/zero > tmp/filler; exec {ticking}"
    recorder = scene.start(*prefix, WATTLINE, "run", "--json", "--rate", 1000, "sh", "-c", script)
    first_line(recorder)
    time.sleep(1.5)
    status, said = finish(recorder)
    result = summary(said)
    assert status == STATUS and result["duration_s"] > 1.5
    assert codes(result) & {"marks_lost", "output", "incomplete"} == {"marks_lost"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_read_only_folder_is_refused_before_the_program_runs(scene, built, exists):
    if exists:
        scene.output.write_text("precious")
    scene.output.parent.chmod(0o555)
    recorder = scene.record("echo", "ran", prefix=[built("ordinary.c")])
    printed, said = recorder.communicate()
    assert (recorder.returncode, printed) == (2, "")
    assert len(said.splitlines()) == 1 and "cannot write" in said
    assert [file.read_text() for file in scene.output.parent.iterdir()] == ["precious"] * exists


def test_a_folder_that_turns_read_only_keeps_both_runs(scene, built, ticking):
    scene.output.write_text("precious")
    recorder = scene.record(ticking, prefix=[built("ordinary.c")])
    first_line(recorder)
    scene.output.parent.chmod(0o555)
    status, said = finish(recorder)
    scene.output.parent.chmod(0o755)
    (partial,) = scene.output.parent.glob("*.partial")
    assert status == STATUS and partial.name in said and scene.output.read_text() == "precious"
    assert wattline.load(partial).exit_status == STATUS
    partial.unlink()


def vanish(scene):
    scene.counter.unlink()


def reset(scene):
    scene.mishaps.added_uj = -int(WATTS * time.monotonic() * 1e6)


def hang(scene):
    scene.mishaps.hanging_inode = scene.counter.stat().st_ino


@pytest.mark.parametrize("fault", [vanish, reset, hang])
def test_a_sensor_that_fails_leaves_a_gap_and_the_recording_goes_on(scene, ticking, fault):
    scene.mishaps.added_uj = 10**11 - int(WATTS * time.monotonic() * 1e6)  # far from a wrap
    recorder = under_way(scene, ticking)
    fault(scene)
    fault_ns = time.monotonic_ns()
    scene.let_it_record(1)
    assert finish(recorder) == (STATUS, "")
    profile = scene.profile()
    before_s = (fault_ns - profile.recording.nodes[0].facts["start_ns"]) / 1e9
    assert package(profile)["seen_s"] > before_s - 0.4
    assert "gap" in caveats(profile) or fault is reset
    assert_true_while_seen(profile)
    assert profile.rows("region")[0]["calls"] > 20


def test_a_counter_that_answers_again_has_lost_nothing(scene, ticking):
    recorder = under_way(scene, ticking)
    hang(scene)
    scene.let_it_record(0.7)
    scene.mishaps.hanging_inode = 0
    scene.let_it_record(0.3)
    assert finish(recorder) == (STATUS, "")
    profile = scene.profile()
    assert profile.total_j == pytest.approx(WATTS * profile.duration_s, rel=0.1)


def test_a_sensor_that_hangs_at_the_last_reading_delays_the_end_only(scene, ticking):
    recorder = under_way(scene, "--rate", 1, ticking)
    hang(scene)
    assert finish(recorder) == (STATUS, "")
    assert scene.profile().exit_status == STATUS


@pytest.mark.parametrize("sensor", ["rapl", "amdgpu"])
def test_a_sensor_that_hangs_when_it_is_found_is_named_and_left_out(scene, ticking, sensor):
    (chip := scene.sysfs / "class/hwmon/hwmon0").mkdir(parents=True)
    (chip / "name").write_text("amdgpu\n")
    (chip / "power1_average").write_text("5000000\n")
    file = scene.counter if sensor == "rapl" else chip / "power1_average"
    scene.mishaps.hanging_inode = file.stat().st_ino
    assert finish(scene.record(ticking)) == (STATUS, "")
    (missing,) = scene.profile().recording.nodes[0].facts["missing"]
    assert sensor in str(missing) and "did not answer" in str(missing)


def test_a_hung_sensor_does_not_hold_up_a_measurement(scene):
    script = "import wattline\nwith wattline.measure() as run: input('\\n')\nprint(run.duration_s)"
    program = scene.start(PYTHON, "-c", script)
    first_line(program)
    hang(scene)
    time.sleep(0.1)
    assert float(program.communicate("\n", timeout=60)[0]) > 0.1


def test_ctrl_c_in_the_library_ends_the_program_and_the_recording(scene, ticking):
    script = f"""if True:
        import signal, threading, wattline
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            wattline.run([{str(ticking)!r}], output={str(scene.output)!r})
        except KeyboardInterrupt:
            for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
                thread.join()"""
    caller = scene.start(PYTHON, "-c", script)
    first_line(caller)
    scene.let_it_record()
    caller.send_signal(signal.SIGINT)
    assert caller.wait(60) == 0
    assert "incomplete" in caveats(scene.profile())


@pytest.mark.parametrize("step_ns", [HOUR_NS, -HOUR_NS])
def test_a_step_of_the_wall_clock_changes_nothing(scene, ticking, step_ns):
    began, began_unix_s = time.monotonic(), time.time()
    recorder = under_way(scene, ticking)
    scene.mishaps.stepped_ns = step_ns
    scene.let_it_record(0.1)
    assert finish(recorder) == (STATUS, "")
    profile = scene.profile()
    assert profile.duration_s < time.monotonic() - began and "gap" not in caveats(profile)
    assert 0 < profile.recording.nodes[0].facts["start_unix_s"] - began_unix_s < 60
    assert profile.total_j == pytest.approx(WATTS * profile.duration_s, rel=0.1)


@pytest.mark.parametrize("counter", ["runs on", "restarts"])
def test_the_energy_of_a_suspend_is_left_out(scene, ticking, counter):
    recorder = under_way(scene, ticking)
    os.killpg(recorder.pid, signal.SIGSTOP)
    wait_for(lambda: all(procfs.state(recorder.pid, t) == b"T" for t in procfs.tids(recorder.pid)))
    scene.mishaps.asleep_ns = HOUR_NS
    scene.mishaps.added_uj = 20 * 10**6  # little enough to pass for real
    if counter == "restarts":
        reset(scene)
    os.killpg(recorder.pid, signal.SIGCONT)
    scene.let_it_record(0.3)
    assert finish(recorder) == (STATUS, "")
    profile = scene.profile()
    assert any("suspend" in caveat.message for caveat in profile.caveats)
    assert profile.duration_s < 60
    assert_true_while_seen(profile)


def test_a_sampler_that_fails_costs_only_its_samples(scene, ticking):
    recorder = scene.start(PYTHON, "-c", FAILING_SAMPLER, "profile", "-qo", scene.output, ticking)
    first_line(recorder)
    (scene.folder / "fail").touch()
    scene.let_it_record(0.6)
    assert finish(recorder) == (STATUS, "")
    profile = scene.profile()
    assert "sampler_failed" in caveats(profile)
    assert_true_while_seen(profile)


def test_a_signal_still_arrives_once_after_its_witness_is_killed(scene):
    script = "import signal as s\ns.pthread_sigmask(s.SIG_BLOCK, {40, 41})\nprint(flush=True)\n"
    script += "while s.sigwait({40, 41}) == 40: print('got', flush=True)"
    recorder = scene.record(PYTHON, "-c", script)
    first_line(recorder)

    def witnesses():
        return {pid for pid, words in scene.processes().items() if words[0] == "cat"}

    (killed,) = witnesses()
    os.kill(killed, signal.SIGKILL)
    wait_for(lambda: witnesses() - {killed})
    os.killpg(recorder.pid, 40)  # real-time signals are queued, so a second would be seen
    recorder.send_signal(41)
    assert recorder.communicate(timeout=60)[0] == "got\n"


@pytest.mark.parametrize("trap", ["", "trap '' PIPE;"])
def test_the_program_ignores_sigpipe_if_the_shell_does(trap):
    script = f'{trap} "$@" grep SigIgn /proc/self/status; true'
    alone, recorded = (
        subprocess.check_output(["sh", "-c", script, "sh", *prefix], text=True)
        for prefix in ([], [WATTLINE, "run", "-q"])
    )
    assert recorded == alone
    assert int(alone.split()[1], 16) >> (signal.SIGPIPE - 1) & 1 == bool(trap)


def test_a_systemd_service_ignores_sigpipe_as_it_does_by_default():
    script = 'SYSTEMD_EXEC_PID=$$ exec "$0" run -q grep SigIgn /proc/self/status'
    mask = subprocess.check_output(["sh", "-c", script, WATTLINE], text=True).split()[1]
    assert int(mask, 16) >> (signal.SIGPIPE - 1) & 1
