"""`wattline run`: the program behaves as without us, and all its descendants are counted."""

import os
import pty
import random
import select
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.commands import (
    PYTHON,
    WATTLINE,
    assert_adds_up,
    assert_refused,
    by_name,
    codes,
    measured,
    shown,
    start,
    wait_for,
    wattline,
)

import wattline as library

SPIN = "import time\nwhile time.process_time() < {}: pass"
COUNTS_SIGNALS = """
import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [int(sys.argv[1])])
print("ready", os.getpid(), flush=True)
count = bool(signal.sigtimedwait([int(sys.argv[1])], 20))
while signal.sigtimedwait([int(sys.argv[1])], 0.4): count += 1
print("got", int(count), flush=True)
"""


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return None


def session_members(session):
    members = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(") ")[2].split()
        except OSError:
            continue
        if int(fields[3]) == session and fields[0] != "Z":
            members.append(int(stat.parent.name))
    return members


@pytest.mark.parametrize("verb", ["run", "profile"])
def test_streams_and_status_are_the_programs(verb):
    done = wattline(verb, "--", "sh", "-c", "cat; echo oops >&2; exit 7", input="text")
    assert (done.returncode, done.stdout) == (7, "text")
    assert done.stderr.startswith("oops\n") and "modelled" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGINT, signal.SIGPIPE])
def test_death_by_signal_is_mirrored(number):
    assert (
        wattline("run", "--", "sh", "-c", f"ulimit -c 0; kill -{number} $$").returncode == -number
    )


def test_the_program_inherits_what_it_would_have(tmp_path):
    script = "env | grep -v WATTLINE_MARKS | sort; grep -E '^Sig(Blk|Ign)' /proc/self/status"
    script += "; ls /proc/self/fd; ulimit -n"
    with open(tmp_path / "extra", "w") as extra:
        options = {"env": {"PATH": os.environ["PATH"], "LANG": "C"}, "pass_fds": [extra.fileno()]}
        alone = subprocess.run(
            ["nohup", "sh", "-c", script], capture_output=True, text=True, **options
        )
        assert (
            wattline("run", "sh", "-c", script, prefix=["nohup"], **options).stdout == alone.stdout
        )


def test_a_script_without_an_interpreter_line_runs(tmp_path):
    (script := tmp_path / "script").write_text('echo "$1"')
    script.chmod(0o755)
    assert wattline("run", script, "a b").stdout == "a b\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(number, send):
    command = ("run", "-q", "--", PYTHON, "-c", COUNTS_SIGNALS, int(number))
    with start(*command, stdout=subprocess.PIPE, start_new_session=True) as recorder:
        recorder.stdout.readline()
        send(recorder.pid, number)
        assert recorder.stdout.read() == "got 1\n"
    assert recorder.returncode == 0
    assert not session_members(recorder.pid)


def test_two_signals_to_the_group_at_once_arrive_once_each():
    code = COUNTS_SIGNALS.replace("print(", "signal.signal(1, signal.SIG_IGN); print(", 1)
    command = ("run", "-q", "--", PYTHON, "-c", code, int(signal.SIGTERM))
    with start(*command, stdout=subprocess.PIPE, start_new_session=True) as recorder:
        recorder.stdout.readline()
        for number in (signal.SIGHUP, signal.SIGTERM):
            os.killpg(recorder.pid, number)
        assert recorder.stdout.read() == "got 1\n"


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    def __enter__(self):
        self.fd, other = pty.openpty()
        command = ["setsid", "--ctty", "sh", "-i"]
        self.shell = subprocess.Popen(command, stdin=other, stdout=other, stderr=other)
        os.close(other)
        return self

    def __exit__(self, *error):
        for pid in session_members(self.shell.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.shell.wait()
        os.close(self.fd)

    def type(self, keys, until):
        os.write(self.fd, keys.encode())
        seen = ""
        while until not in seen or "\n" not in seen.partition(until)[2]:
            assert select.select([self.fd], [], [], 20)[0], seen
            seen += os.read(self.fd, 4096).decode(errors="replace")
        return seen.partition(until)[2].partition("\n")[0].strip()


def test_ctrl_z_and_ctrl_c_in_a_terminal(tmp_path):
    (script := tmp_path / "counts.py").write_text(COUNTS_SIGNALS)
    with Terminal() as terminal:
        pid = int(terminal.type(f"{WATTLINE} run -q {PYTHON} {script} 2\n", "ready"))
        terminal.type("\x1a", "Stopped")
        assert state(pid) == "T"
        os.write(terminal.fd, b"fg\n")
        wait_for(lambda: state(pid) != "T")
        assert terminal.type("\x03", "got") == "1"


@pytest.mark.parametrize("verb", ["run", "profile"])
def test_a_killed_recorder_leaves_nothing_behind(verb, tmp_path):
    moments = random.Random(1)
    for _ in range(5):
        options = {"start_new_session": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
        with start(verb, "--", PYTHON, "-c", SPIN.format(60), **options) as recorder:
            time.sleep(moments.uniform(0.02, 0.5))
            recorder.kill()
        wait_for(lambda: not session_members(recorder.pid))
    wait_for(lambda: not os.listdir(tmp_path))


def test_short_lived_descendants_are_counted(ordinary, tmp_path):
    script = "for i in $(seq 300); do /bin/true; done; times"
    done = wattline("run", "-o", tmp_path / "r", "bash", "-c", script, prefix=ordinary)
    reported_s = sum(float(word[2:-1]) for word in done.stdout.split())
    profile = library.load(tmp_path / "r")
    assert_adds_up(profile)
    assert 0.8 * reported_s - 0.03 < profile.cpu_s < 1.5 * reported_s + 0.03
    if len(ordinary) == 1:
        assert sum(row["name"] == "true" for row in profile.rows("process")) == 300


def test_an_orphan_is_still_counted(ordinary, tmp_path):
    spin = SPIN.format(0.3) + f"\nopen('{tmp_path}/done', 'w')"
    script = f'("$0" -c "$1" &); until [ -e {tmp_path}/done ]; do sleep 0.1; done'
    result = measured("run", "sh", "-c", script, PYTHON, spin, prefix=ordinary)
    assert result["rows"][0]["name"].startswith("python")
    assert result["rows"][0]["cpu_s"] == pytest.approx(0.3, abs=0.07)


def test_what_a_set_uid_program_leaves_running_is_counted(ordinary, tmp_path):
    shell = Path(shutil.copy("/bin/sh", tmp_path))
    shell.chmod(0o111)  # the kernel hides a program that cannot be read, as it does a set-uid one
    spin = SPIN.format(0.2) + f"\nopen('{tmp_path}/done', 'w'); time.sleep(1)"
    script = f'"$0" -c "$1" >&- 2>&- & until [ -e {tmp_path}/done ]; do sleep 0.1; done'
    result = measured("run", shell, "-c", script, PYTHON, spin, prefix=ordinary)
    assert result["cpu_s"] > 0.15 and "left_running" in codes(result)


def test_a_daemon_is_left_running_and_named():
    done = wattline("run", "--json", "sh", "-c", "sleep 30 >/dev/null 2>&1 & echo $!")
    assert state(int(done.stdout)) in "SR"
    os.kill(int(done.stdout), signal.SIGKILL)
    assert "left_running" in done.stderr


def test_a_storm_of_switches_is_polled_and_still_counted(built, perf):
    result = measured("run", built("pingpong.c"), 1.5)
    assert "switch_rate" in codes(result)
    assert result["cpu_s"] == pytest.approx(1.5, rel=0.2)


def test_the_model_responds_to_load():
    asleep, busy = measured("run", "sleep", 0.4), measured("run", PYTHON, "-c", SPIN.format(0.4))
    assert busy["active_j"] > 20 * asleep["active_j"]
    assert busy["energy_low_j"] < busy["energy_j"] < busy["energy_high_j"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--", "no-such-program"], "no such command"),
        (["run", "--", "/etc/passwd"], "permission denied"),
        (["run"], "no command"),
        (["run", "--rate", "0", "true"], "rate"),
        (["run", "--price", "-1", "true"], "price"),
        (["run", "-o", "/no/such/folder/file", "true"], "cannot write"),
        (["run", "-o", "/dev/null", "true"], "not a regular file"),
        (["run", "-o", "/", "true"], "folder"),
        (["profile", "--pid", "99999999"], "no running process"),
        (["profile", "--pid", "1", "true"], "not both"),
        (["profile", "--duration", "1", "true"], "pid"),
        (["dance"], "no verb"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    assert_refused(wattline(*arguments), cause)


def test_secrets_stay_out_of_the_recording(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "secret-one")
    (script := tmp_path / "job.py").write_text(f"KEY = 'secret-two'\n\n\n\n{SPIN.format(0.4)}")
    wattline("profile", "-o", tmp_path / "r", PYTHON, script, "--password", "secret-three")
    (node,) = library.Recording.open(tmp_path / "r").nodes
    assert "job.py" in node.facts["command"]
    assert "secret" not in repr((node.facts, node.lists)).replace(tmp_path.name, "")


def test_the_library_runs_commands_and_leaves_signals_alone(tmp_path):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, []), os.listdir("/proc/self/fd")
    with open(tmp_path / "out", "w") as out:
        profile = library.run(
            ["sh", "-c", "pwd; exit 3"], cwd="/", stdout=out, output=tmp_path / "r"
        )
    assert (profile.exit_status, (tmp_path / "out").read_text()) == (3, "/\n")
    assert library.load(tmp_path / "r").to_dict() == profile.to_dict() == shown(tmp_path / "r")
    assert before == (signal.pthread_sigmask(signal.SIG_BLOCK, []), os.listdir("/proc/self/fd"))
    with pytest.raises(library.WattlineError, match="no such command"):
        library.run(["no-such-program"])


def test_a_name_cannot_drive_the_terminal(tmp_path):
    (program := tmp_path / "a\x1b[2J) b").symlink_to("/bin/sleep")
    done = wattline("run", program, 0.2)
    assert "\x1b" not in done.stderr and r"a\x1b[2J) b" in done.stderr
    assert "a\x1b[2J) b" in by_name(measured("run", program, 0.2))


def test_a_pipe_closes_when_the_program_closes_it():
    source, sink = os.pipe()
    command = ("run", "-q", "bash", "-c", f"exec >&- {sink}>&-; read")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [sink]}
    with start(*command, **pipes) as recorder, open(source) as extra:
        os.close(sink)
        assert (recorder.stdout.read(), extra.read(), recorder.poll()) == ("", "", None)
