"""A private Slurm on the loopback interface, run by the current user with a key of its own."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.commands import free_port, wait_for

_PATH = f"{os.environ['PATH']}:/usr/sbin"
_TOOLS = ("munged", "slurmctld", "slurmd", "srun", "sbatch")
_CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port={node_port} CPUs={cpus}
PartitionName=test Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def has_slurm():
    return all(shutil.which(tool, path=_PATH) for tool in _TOOLS)


needs_slurm = pytest.mark.skipif(not has_slurm(), reason="needs Slurm and munge")


class Slurm:
    """One node that claims `cpus` CPUs. Slurm's commands find it through `environment`."""

    def __init__(self, cpus=8):
        with ExitStack() as cleanup:
            # Not pytest's folder: a socket's path may have only 107 characters.
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
            self.environment = {"SLURM_CONF": str(self.folder / "slurm.conf")}
            self._configure(cpus)
            files = {"socket": "munge", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
            self._start(
                cleanup, "munged", "-Ff", *(f"--{k}={self.folder / v}" for k, v in files.items())
            )
            wait_for((self.folder / "munge").exists)
            self._start(cleanup, "slurmctld", "-D")
            self._start(cleanup, "slurmd", "-D", "-N", "one")
            wait_for(lambda: self.ask("sinfo", "-h", "-o", "%t") == "idle", 60)
            cleanup.callback(self._cancel_jobs)
            self._cleanup = cleanup.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def ask(self, *command):
        """What one of Slurm's commands prints."""
        environment = os.environ | self.environment
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True)
        return done.stdout.decode().strip()

    def _configure(self, cpus):
        text = _CONFIGURATION.format(
            host=socket.gethostname().partition(".")[0],
            user=getpass.getuser(),
            folder=self.folder,
            port=free_port(),
            node_port=free_port(),
            cpus=cpus,
        )
        (self.folder / "slurm.conf").write_text(text)
        (self.folder / "key").touch(0o600)
        (self.folder / "key").write_bytes(os.urandom(128))
        for name in ("state", "spool-one"):
            (self.folder / name).mkdir()

    def _start(self, cleanup, tool, *arguments):
        daemon = subprocess.Popen(
            [shutil.which(tool, path=_PATH), *arguments],
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        cleanup.callback(daemon.wait)
        cleanup.callback(daemon.terminate)

    def _cancel_jobs(self):
        self.ask("scancel", "--partition=test")
        wait_for(lambda: not self.ask("squeue", "-h"), 60)
