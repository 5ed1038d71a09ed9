"""Real launchers, and nodes made of namespaces: each has its own name, sensor and clocks."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from support.simulation import PROGRAMS, SimulatedMachine, compile_c

_PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
_OPEN_MPI_OPTIONS = [
    *("--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"),
    *("--mca", "pml", "ob1", "--mca", "btl_tcp_if_include", "lo", "--mca", "btl", "self,tcp"),
]
# With nothing but a loopback interface, a launcher's search for a node's name goes nowhere.
NO_NETWORK = ["unshare", "-Urn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_SSH = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
node=$1; shift
exec "$(dirname "$0")/$node/enter" sh -c "$*"
"""
_ENTER = """#!/bin/sh
export {variables}
exec unshare --uts --mount --time --monotonic {monotonic_s} --boottime {monotonic_s} --fork \\
    sh -c 'hostname {name} && mount --bind {disk} {work} && cd {work} && exec "$@"' sh "$@"
"""


def _which(*names):
    return next(filter(None, (shutil.which(name, path=_PATH) for name in names)), None)


def mpi_tools(flavour):
    """The launcher with its options, and the C compiler; None if they are not installed."""
    if flavour == "mpich":
        launcher, options = _which("mpiexec.hydra"), []
        compiler = launcher and _which("mpicc.mpich", str(Path(launcher).with_name("mpicc")))
    else:
        launcher, options = _which("mpiexec.openmpi"), _OPEN_MPI_OPTIONS
        compiler = _which("mpicc.openmpi")
    return ([launcher, *options], compiler) if launcher and compiler else None


def compile_mpi(flavour, source, folder):
    program = Path(folder) / f"{Path(source).stem}-{flavour}"
    if not program.exists():
        compiler = mpi_tools(flavour)[1]
        subprocess.run([compiler, "-O2", "-g", PROGRAMS / source, "-o", program], check=True)
    return program


@cache
def has_namespaces():
    if not _which("unshare") or not _which("ip"):
        return False
    command = [*NO_NETWORK, "unshare", "--uts", "--time", "--monotonic", "1", "--fork", "true"]
    return not subprocess.run(command, env={"PATH": _PATH}, capture_output=True).returncode


def processes_with(variable):
    """Those whose environment has this `NAME=VALUE`."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if variable.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
    return found


def kill_at_once(pids):
    """All are stopped first, so that none sees another die."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


class Cluster:
    """Node i idles at 10 + 10i watts, and both its clocks are wrong. Jobs run in `work`."""

    def __init__(self, folder, count, *, shared=True, wall_step_s=0.25):
        self._folder = folder = Path(folder)
        self.work = folder / "work"
        self.work.mkdir()
        self.names = [f"node{index}" for index in range(count)]
        self.machines, self.disks, self.monotonic_s = {}, {}, {}
        self._cleanup = ExitStack()
        self._script(folder / "ssh", _SSH)
        sensor = compile_c("sensor.c", folder)
        preload = compile_c("wallclock.c", folder, "-shared", "-fPIC")
        for index, name in enumerate(self.names):
            (folder / name / "disk").mkdir(parents=True)
            machine = SimulatedMachine(folder / name, sensor, idle_w=10.0 + 10 * index)
            self.machines[name] = self._cleanup.enter_context(machine)
            self.disks[name] = self.work if shared else folder / name / "disk"
            self.monotonic_s[name] = 1000 + 777 * index
            variables = machine.environment | {
                "SIMULATED_NODE": folder / name,
                "LD_PRELOAD": preload,
                "WALL_OFFSET_NS": int(index * wall_step_s * 1e9),
            }
            text = _ENTER.format(
                variables=" ".join(f"{key}={value}" for key, value in variables.items()),
                monotonic_s=self.monotonic_s[name],
                name=name,
                disk=self.disks[name],
                work=self.work,
            )
            self._script(folder / name / "enter", text)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.cut_power(*self.names)
        self._cleanup.close()

    def start(self, flavour, ranks_per_node, *command):
        """The launcher reaches each node as it would over ssh."""
        ssh, hosts = self._folder / "ssh", ",".join(f"{n}:{ranks_per_node}" for n in self.names)
        if flavour == "mpich":
            remote = ["-launcher", "ssh", "-launcher-exec", ssh, "-hosts", hosts]
            remote += ["-localhost", "127.0.0.1", "-genvnone"]
        else:
            remote = ["--mca", "plm_rsh_agent", ssh, "--mca", "plm_rsh_no_tree_spawn", "1"]
            remote += ["--host", hosts, "--bind-to", "none"]
        size = ranks_per_node * len(self.names)
        words = [*NO_NETWORK, *mpi_tools(flavour)[0], *remote, "-n", size, *command]
        return subprocess.Popen(
            list(map(str, words)),
            cwd=self.work,
            env=os.environ | {"PATH": _PATH, "TMPDIR": str(self._folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def processes(self, *names):
        marks = [f"SIMULATED_NODE={self._folder / name}" for name in names or self.names]
        return [pid for mark in marks for pid in processes_with(mark)]

    def cut_power(self, *names):
        kill_at_once(self.processes(*names))

    def timeline_errors_s(self, recording):
        """How far from the truth each node's start lies, relative to the reference node's."""
        errors = {}
        for node in recording.nodes:
            true_s = node.facts["start_ns"] / 1e9 - self.monotonic_s[node.name]
            placed_s = node.facts["start_unix_s"] + node.facts["clock"]["offset_s"]
            errors[node.name] = placed_s - true_s
            if node.facts["clock"]["method"] == "reference":
                reference = errors[node.name]
        return {name: error - reference for name, error in errors.items()}

    @staticmethod
    def _script(path, text):
        path.write_text(text)
        path.chmod(0o755)
