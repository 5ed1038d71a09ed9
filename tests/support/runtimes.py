"""What the Java and Node tests share: their two programs do the same work."""

import os
import subprocess
from pathlib import Path

import wattline
from support.commands import by_name, start, wait_for


def table(recording, by):
    """As `shown`, without the wait for a command."""
    profile = wattline.load(recording)
    return {"rows": profile.rows(by), "caveats": [caveat._asdict() for caveat in profile.caveats]}


def line_marked(source, comment):
    lines = Path(source).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
    return number


def cpu_by_line(recording, name):
    rows = table(recording, "line")["rows"]
    return {row["line"]: row["cpu_s"] for row in rows if row["name"] == name}


def check_shares(recording, source, prefix=""):
    """Three parts in hot() to one in warm(), on their lines, and both under both()."""
    rows = by_name(table(recording, "function"))
    hot, warm, both = (rows[prefix + name] for name in ("hot", "warm", "both"))
    assert 0.55 < hot["cpu_s"] / (hot["cpu_s"] + warm["cpu_s"]) < 0.92
    assert both["inclusive_j"] > 0.9 * (hot["self_j"] + warm["self_j"])
    assert both["cpu_s"] < 0.1 * hot["cpu_s"]
    lines = cpu_by_line(recording, prefix + "hot")
    assert lines[line_marked(source, "the hot line")] > 0.8 * hot["cpu_s"]
    assert line_marked(source, "calls hot") in cpu_by_line(recording, prefix + "both")
    return rows


def cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def wait_for_work(pid, seconds):
    until = cpu_s(pid) + seconds
    wait_for(lambda: cpu_s(pid) > until)


def signal_midway(recording, command, number):
    """Profiles a command, signals the program once it has worked, and returns the exit status."""
    announce = ["sh", "-c", 'echo $$; exec "$@"', "sh", *command]
    with start("profile", "-q", "-o", recording, "--", *announce, stdout=subprocess.PIPE) as run:
        try:
            pid = int(run.stdout.readline())
            assert run.stdout.readline() == "started\n"
            wait_for_work(pid, 0.6)
            os.kill(pid, number)
            return run.wait(20)
        finally:
            run.kill()
