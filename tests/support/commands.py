"""Runs the real `wattline` command."""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

WATTLINE = str(Path(sys.executable).with_name("wattline"))
PYTHON = sys.executable


def wattline(*arguments, prefix=(), **options):
    command = [*map(str, prefix), WATTLINE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


def start(*arguments, **options):
    return subprocess.Popen([WATTLINE, *map(str, arguments)], text=True, **options)


def measured(verb, *command, by=None, output=None, **options):
    """The JSON summary of `run` or `profile`."""
    flags = [*(["--by", by] if by else []), *(["-o", output] if output else [])]
    done = wattline(verb, "--json", *flags, "--", *command, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stderr.splitlines()[-1])


def shown(path, by=None):
    done = wattline("show", path, "--json", *(["--by", by] if by else []))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def by_name(result):
    """Rows by name; of several with one name, the largest."""
    return {row["name"]: row for row in reversed(result["rows"])}


def codes(result):
    return {caveat["code"] for caveat in result["caveats"]}


def assert_refused(done, *words):
    """Bad input: status 2, and one line that names the cause."""
    assert done.returncode == 2, done.stderr
    (line,) = done.stderr.splitlines()
    assert all(word in line for word in words), line
    assert not done.stdout


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def assert_adds_up(profile):
    """The identities of docs/accounting.md, and no negative energy."""
    parts = (profile.idle_j, profile.active_j, profile.others_j, profile.unattributed_j)
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(profile.total_j, rel=1e-9, abs=1e-9)
    assert profile.energy_j == pytest.approx(profile.idle_j + profile.active_j)
    for kinds, column, whole in (
        (("node", "rank", "process", "thread"), "energy_j", profile.energy_j),
        (("function", "line"), "self_j", profile.active_j),
    ):
        for kind in kinds:
            values = [row[column] for row in profile.rows(kind)]
            if any(len(node.gaps) for node in profile.nodes):
                values = [value for value in values if value is not None]
            assert min(values, default=0) >= 0
            assert sum(values) == pytest.approx(whole, rel=1e-9, abs=1e-9), kind
    counted = [row["total_j"] or 0 for row in profile.rows("domain") if row["counted"]]
    assert sum(counted) == pytest.approx(profile.total_j)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
