"""What each page of the manual speaks of: files, programs, and simulated meters, boards and nodes.

A page's function prepares a `Desk`. It swaps in the stand-ins' addresses, leaves out what would
change the machine, and shortens what takes long. With WATTLINE_LITERAL=1, nothing is shortened.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import wattline
from support import counted
from support.bmc import Redfish, make_certificate, service
from support.cluster import NO_NETWORK, Cluster, has_namespaces, mpi_tools
from support.commands import free_port
from support.firmware import GCC, SOURCES, build_firmware
from support.jobs import generated_node, job_of
from support.meter_logs import Meter, Run, write_ppk2
from support.meters import SerialMeter, packet, yokogawa
from support.simulation import PROGRAMS
from support.slurm import Slurm, has_slurm

EXAMPLES = Path(__file__).parent.parent.parent / "examples"
FIXTURES = PROGRAMS.parent / "fixtures"
SET_UPS = {}
IS_LITERAL = bool(os.environ.get("WATTLINE_LITERAL"))  # now, as each test clears such variables
_OUTSIDE = r"\b10\.0\.0\.|\.example\b|/dev/tty|GPIB|\b(sudo|docker|apt-get|pip|npm) "
_RIG = "channels.wall.meter = 'command:echo 90'\ncomponents.system = 'wall'\n"
_SOLVER = """#include <stdio.h>
int main(void) { for (volatile int i = 0; i < 20000000; i++); puts("solved"); }
"""
_FIRMWARE = """volatile int size = 40; unsigned checksum;
__attribute__((noipa)) int fft(int n) { while (n--) checksum = checksum * 31 + n; return 0; }
__attribute__((noipa)) int encode(int n) { return fft(2 * n); }
int main(void) { return encode(size); }
"""


class Desk(ExitStack):
    """The current folder. Its `bin` comes first on PATH."""

    def __init__(self):
        super().__init__()
        shutil.copytree(EXAMPLES, "examples")
        folders = [Path("bin").absolute(), Path(sys.executable).parent, os.environ["PATH"]]
        self.environment = os.environ | {"PATH": ":".join(map(str, [*folders, "/usr/sbin"]))}
        self.environment |= {"HOME": os.getcwd(), "XDG_CONFIG_HOME": f"{os.getcwd()}/.config"}
        self.prefix, self.python_before, self._swaps = [], "", []

    def swap(self, pattern, replacement):
        self._swaps.append((pattern, str(replacement)))

    def leave_out(self, pattern):
        self.swap(rf"(?m)^.*({pattern}).*$", "")

    def shorten(self, pattern, replacement):
        if not IS_LITERAL:
            self.swap(pattern, replacement)

    def adapted(self, code):
        code = code.replace("\\\n", " ")
        for pattern, replacement in self._swaps:
            code = re.sub(pattern, replacement, code)
        assert not re.search(_OUTSIDE, code), "a test reaches only its own stand-ins"
        assert "SLURM_CONF" in self.environment or not re.search("srun|sbatch|slurm", code)
        return code

    def run(self, language, code):
        if language == "python":
            code = f"import wattline\n{self.python_before}\n{code}"
        interpreter = [sys.executable, "-c"] if language == "python" else ["bash", "-xec"]
        return subprocess.run(
            [*self.prefix, *interpreter, self.adapted(code)],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def needs(self, *tools):
        if missing := [
            one for one in tools if not shutil.which(one, path=self.environment["PATH"])
        ]:
            pytest.skip(f"needs {', '.join(missing)}")

    def solver(self, *names):
        Path("solver.c").write_text(_SOLVER)
        subprocess.run(["cc", "-g", "solver.c", "-o", "solver"], check=True)
        for name in names:
            write(name, Path("solver").read_bytes()).chmod(0o755)

    def sleeper(self, *command):
        process = self.enter_context(subprocess.Popen(command or ["sleep", "600"]))
        self.callback(process.kill)
        return process.pid

    def mpich(self, *options):
        if not mpi_tools("mpich"):
            pytest.skip("needs MPICH")
        launcher, compiler = mpi_tools("mpich")
        script("bin/mpiexec", f'exec {shlex.join([*launcher, *map(str, options)])} "$@"')
        script("bin/mpicc", f'exec {compiler} "$@"')

    def slurm(self):
        if not has_slurm():
            pytest.skip("needs Slurm and munge")
        self.environment |= self.enter_context(Slurm()).environment

    def firmware(self, **levels):
        self.needs("arm-none-eabi-gcc")
        for name, level in levels.items():
            build_firmware(_FIRMWARE, ".", flags=[level], name=name).with_suffix(".c").unlink()


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def script(name, line):
    write(name, f"#!/bin/sh\n{line}\n").chmod(0o755)


def page(*names):
    def register(set_up):
        SET_UPS.update(dict.fromkeys(names, set_up))

    return register


@page("tutorial")
def _(desk):
    words = Path("examples/words.py")
    desk.shorten("100_000", "10_000")
    words.write_text(desk.adapted(words.read_text()))
    desk.swap(r"(?m)--fail-above 5% .*$", r"\g<0> || test $? = 1")


@page("README")
def _(desk):
    desk.mpich()
    desk.swap(r"python3 -m venv .* \.venv/bin/wattline", "wattline")
    desk.leave_out("pip install|make test")
    desk.swap("wattline top", "wattline top --count 1")
    desk.shorten("wattline (compare) ", r"wattline \1 --runs 3 ")
    desk.shorten(r"level=1\.\.9", "level=1,9")


@page("accounting")
def _(desk):
    shutil.copy(FIXTURES / "recording-v1.wattline", "job.wattline")


@page("recording", "report", "export")
def _(desk):
    desk.needs("make")
    desk.solver()
    write("Makefile", "all:\n\ttrue\n")
    for name in ("job.py", "pipeline.py"):
        write(name, "sum(range(10**6))\n")
    wattline.profile(["./solver"], output="job.wattline")
    for name in ("before", "after"):
        shutil.copy("job.wattline", f"{name}.wattline")
    desk.swap("--pid 4321", f"--pid {desk.sleeper()}")
    desk.shorten("--duration 10", "--duration 0.2")


@page("runtimes")
def _(desk):
    desk.needs("javac", "jar", "node")
    write("App.java", "public class App { public static void main(String[] words) {} }")
    subprocess.run("javac App.java && jar cfe app.jar App App.class", shell=True, check=True)
    write("server.js", "for (let i = 0; i < 1e7; i++);\n")
    script("bin/mvn", "java -jar app.jar")
    desk.swap("--pid 4242", f"--pid {desk.sleeper('node', '-e', 'setInterval(() => 0, 50)')}")
    desk.shorten("--duration 30", "--duration 0.2")


@page("regions")
def _(desk):
    desk.needs("gfortran", "make")
    write("Makefile", "all:\n\ttrue\n")
    write("solver.f90", "use wattline\ncall wattline_begin('a')\ncall wattline_end('a')\nend\n")


@page("live")
def _(desk):
    desk.leave_out("pip install")
    desk.swap(r"(?m)^wattline top +#", "wattline top --count 1 #")
    desk.swap(r"(?m)^(wattline (serve|top.* --count 0))", r"until_stopped \1")
    desk.swap("wattline serve", "wattline serve --port 0")
    script("bin/until_stopped", 'timeout 1.5 "$@"; test $? = 124')
    desk.shorten(r"--interval 5 --count 12", "--interval 0.1 --count 2")
    desk.shorten("interval_s=2", "interval_s=0.1")


@page("compare")
def _(desk):
    desk.solver("old/solver", "new/solver", "benchmark", "multiply", "sort", "big.tar")
    for side in ("before", "after"):
        Path(side).mkdir()
        for run in range(3):
            wattline.run(["./solver"], output=f"{side}/{run}.wattline")
    desk.shorten(r"wattline compare (?!'before)", "wattline compare --runs 3 ")
    desk.shorten("timeout_s=60\\)\nresult", "timeout_s=60, runs=3)\nresult")
    desk.swap(r"cpus=\[\d, \d\]", f"cpus=[{min(os.sched_getaffinity(0))}]")
    # Whether a gate passes on a shared machine is not what is checked here.
    desk.swap(r"(?m)--fail-above 5% .*$", r"\g<0> || test $? = 1")


@page("tune")
def _(desk):
    desk.needs("xz", "make")
    desk.solver("data.tar")
    write("measurements.csv", "n,energy_j,duration_s\n1,9,8\n2,10,5\n4,12,3\n")
    desk.shorten(r"wattline (tune|flags) (?!--replay)", r"wattline \1 --trials 2 --rounds 0 ")
    desk.shorten(r"(?m)^((?:found = )?tune(?:_flags)?\(.*)\)", r"\1, trials=2, rounds=0)")


@page("scale")
def _(desk):
    desk.solver()
    desk.mpich()
    desk.slurm()
    write("runs.csv", "n,energy_j,duration_s\n1,9,8\n2,10,5\n4,12,3\n")
    desk.swap(r"1\.\.16\*2", "1,2,4")
    desk.swap(r"-N \{n\}", "-n {n}")
    desk.swap("nodes=", "ntasks=")
    desk.swap("partition=short", "partition=test")
    desk.shorten(r"1\.\.8|1,2,4", "1,2")
    desk.shorten(r"16\.\.256\*2", "16,32 --rounds 0")
    desk.shorten("wattline scale --counts", "wattline scale --runs 1 --counts")
    desk.shorten(r"predict=\[8\]", "predict=[8], runs=1")


@page("cluster")
def _(desk):
    desk.needs("make")
    desk.solver()
    desk.mpich()
    desk.slurm()
    write("solver.py", "sum(range(10**6))\n")
    for number in (1, 2):
        job_of([generated_node(number, 4)[0]]).save(f"n0{number}:.wattline")
    script("bin/scp", 'cp "${1%%/*}.wattline" "$2"')
    desk.shorten("-n 64", "-n 2")


@page("jobs")
def _(desk):
    if not has_namespaces():
        pytest.skip("needs unshare, ip, and user and time namespaces")
    nodes = Path("nodes").absolute()
    nodes.mkdir()
    remote = ["-launcher", "ssh", "-launcher-exec", nodes / "ssh", "-localhost", "127.0.0.1"]
    desk.mpich(*remote)
    os.chdir(desk.enter_context(Cluster(nodes, 2)).work)
    desk.solver()
    desk.prefix = NO_NETWORK
    write("rig.toml", _RIG)
    job_of([generated_node(number, 4)[0] for number in range(2)]).save("job.wattline")
    for place in range(2):
        parts = [generated_node(number, 4)[0] for number in range(2)]
        parts[place].facts["node"], parts[1 - place].facts["node"] = "node0", "node1"
        job_of(parts).save(f"run{place}.wattline")
    desk.swap(" run2.wattline run3.wattline", " --node node0")
    desk.swap("a:8,b:8,c:8,d:8|a,b,c,d", "node0,node1")
    desk.swap(r"""node( |=")a\b""", r"node\1node0")


@page("counters")
def _(desk):
    desk.solver()
    desk.shorten("1048576", "1024")
    shutil.copy(FIXTURES / "signatures-v1.json", "signatures.json")
    desk.shorten("wattline classify", "wattline classify --against signatures.json")


@page("fit")
def _(desk):
    desk.solver()
    desk.environment["WATTLINE_SYSFS"] = f"{os.getcwd()}/sys"
    desk.enter_context(counted.following_sensor("sys"))
    wattline.run(["./solver"], output="old.wattline", counters=True)
    rows = (f"w{at},{at * 0.1},{10 + at + at % 2 * 0.1}\n" for at in range(1, 13))
    write("runs.csv", "workload,cpu_time,watts\n" + "".join(rows))
    wattline.fit("runs.csv", power="watts", group="workload", output="machine.json")
    names = ("fft", "lu", "sor", "memory", "calls")
    desk.python_before = f"commands = [['wattline', 'workload', name] for name in {names}]"
    desk.shorten(r"(?m)^wattline.calibrate.*", "")
    desk.shorten("--duration 2", "--duration 0.5")


@page("model")
def _(desk):
    pytest.skip("its one command needs published data, and rewrites the shipped model")


@page("import")
def _(desk):
    run = Run(10)
    run.script.recording().save("job.wattline")
    log = run.write_log(Path("wall.csv"), Meter())
    log.write_text(log.read_text().replace("power_w", "Watts"))
    write_ppk2("capture.ppk2", np.ones(1000))


@page("sensors")
def _(desk):
    desk.needs("openssl")
    desk.solver()
    write(".config/bmc-password", "secret").chmod(0o600)
    make_certificate(".config/bmc.pem", "key")
    desk.environment["WATTLINE_REDFISH_CA_FILE"] = ".config/bmc.pem"
    bmc = Redfish(service(one={"power": 300}), certificate=(".config/bmc.pem", "key"))
    desk.swap("https://bmc.example", desk.enter_context(bmc).url)
    desk.leave_out("sudo|docker")


@page("meters")
def _(desk):
    desk.needs("make")
    desk.solver()
    write("Makefile", "all:\n\ttrue\n")
    script("read-plug", "echo 41500")
    desk.swap(r"TCPIP::\S+", desk.enter_context(yokogawa()).resource)
    rig = Path("examples/rig.toml")
    ports = [desk.enter_context(SerialMeter(packet("100.0"))).port for _ in range(10)]
    rig.write_text(re.sub(r"/dev/ttyUSB(\d)", lambda found: ports[int(found[1])], rig.read_text()))
    write("rig.toml", _RIG)
    number = free_port()
    desk.swap(r"--host 10\.0\.0\.2", f"--port {number} & trap 'kill $!' EXIT; listening")
    script("bin/listening", f"until bash -c ': </dev/tcp/127.0.0.1/{number}'; do sleep 0.1; done")
    desk.swap(r"server:10\.0\.0\.2", f"server:127.0.0.1:{number}")
    server = desk.enter_context(wattline.MeterServer("command,period_s=0.01:echo 90", port=0))
    desk.swap(r"10\.0\.0\.2", f"127.0.0.1:{server.port}")


@page("predict", "predict-counts", "predict-machines", "psim")
def _(desk):
    shutil.copy("examples/predict/multiply.c", ".")
    for name in ("laptop.json", "server.json"):
        shutil.copy(FIXTURES / "machine-v1.json", name)
    write("kernel.c", "int n = 10, sum;\nint main() { for (int i = 0; i < n; i++) sum += i; }\n")
    write("multiply.cflow", "proc cflow sum { compute <is clc, 9*LFOR, AILL>; }")
    write("pentium4.cmodel", "opcode,time,power\nLFOR,1,10\nAILL,2,20\n")
    desk.shorten("(?m)^wattline calibrate.*", "")
    desk.shorten(r"(validate.*n\W+)500", r"\g<1>60")


@page("firmware")
def _(desk):
    desk.needs("qemu-system-arm")
    desk.firmware(app="-O2")
    build_firmware(_FIRMWARE, ".", core="m0", name="small")
    desk.swap("app.elf --board cortex-m0", "small.elf --board cortex-m0")


@page("oracle")
def _(desk):
    desk.firmware(O2="-O2", Os="-Os", O3="-O3", old="-O2", new="-O2")
    desk.firmware(**{"crc-O2": "-O2", "crc-Os": "-Os", "firmware": "-O2"})
    shutil.copy(FIXTURES / "fitted-board-v1.json", "mine.json")
    write("energies.csv", "file,group,energy_j\ncrc-O2.elf,crc,0.00994\ncrc-Os.elf,crc,0.01084\n")
    write("main.c", _FIRMWARE)
    shutil.copy(SOURCES / "startup.c", ".")
    layout = "flash_start = 0x08000000; ram_size = 0x20000;\n"
    write("link.ld", layout + (SOURCES / "link.ld").read_text())
    script("bin/arm-none-eabi-gcc", f'exec {shutil.which(GCC)} -nostartfiles -mthumb "$@"')
    build = "arm-none-eabi-gcc -mcpu=cortex-m4 $(OPT) -T link.ld *.c"
    write("Makefile", f"firmware.elf:\n\t{build} -o $@\n")
    pytest.importorskip("capstone")
    from support.simulated_board import SimulatedBoard

    board = desk.enter_context(SimulatedBoard(os.getcwd()))
    script("bin/st-flash", board.flash.replace("{bin}", '"$3"'))
    script("record", board.capture.replace("{log}", '"$2"'))
    desk.swap(r"scpi-ammeter\S+", shlex.quote(board.meter))
    desk.shorten("wattline flags", "wattline flags --trials 2")
    desk.shorten(r'read=\["checksum"\]', 'read=["checksum"], trials=2')
    few = ["nop", "ldr r0, [r6]", "str r0, [r6]", "muls r0, r1"]
    options = "".join(f" --instruction '{one}'" for one in few)
    desk.shorten("wattline campaign", f"wattline campaign --duration 0.1 --settle 0.05{options}")
    desk.shorten("    capture=", f"    instructions={few}, settle_s=0, capture=")
