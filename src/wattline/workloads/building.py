"""Compiles a workload, once, into the user's cache."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from wattline.core.errors import WattlineError
from wattline.workloads.catalog import Workload

SOURCES = Path(__file__).with_name("c")
_CLIENTS = Path(__file__).parents[1] / "clients"
DEFAULT_CFLAGS = "-O2"
_ALLOW_LINKER_FLAGS = "-Wno-unused-command-line-argument"  # for clang with -Werror


def source_of(workload: Workload) -> Path:
    return SOURCES / f"{workload.source or workload.name.replace('-', '_')}.c"


def build(workload: Workload, cflags: str = DEFAULT_CFLAGS) -> str:
    """The program's path. Other sources, flags or compilers give another."""
    command = [*_compiler(), "-g", "-pthread", *_words(cflags, "the flags"), f"-I{_CLIENTS}"]
    # A home folder may be shared by unlike machines.
    host = os.uname()
    facts = (command, os.stat(command[0]).st_mtime_ns, host.machine, "native" in cflags and host)
    digest = hashlib.sha256(repr(facts).encode())
    for path in (*sorted(SOURCES.glob("*.[ch]")), _CLIENTS / "wattline.h"):
        digest.update(path.read_bytes())
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(cache, "wattline", "workloads", digest.hexdigest()[:16]).absolute()
    harness, program = folder / "harness.o", folder / workload.name
    try:
        _make(workload, harness, [*command, _ALLOW_LINKER_FLAGS, "-c", SOURCES / "harness.c"])
        _make(workload, program, [*command, source_of(workload), harness, "-lm"])
    except OSError as error:
        raise WattlineError(
            f"cannot build {workload.name} in {cache}: {error.strerror}; "
            "XDG_CACHE_HOME names another folder"
        ) from None
    return str(program)


def _make(workload: Workload, target: Path, command: list[str | Path]) -> None:
    """Another wattline may be making it too, so it appears only when it is whole."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        made = Path(folder, target.name)
        done = subprocess.run(
            [*command, "-o", made],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[0])
            raise WattlineError(f"cannot compile {workload.name}: {cause}")
        made.replace(target)


def _compiler() -> list[str]:
    named = _words(os.environ.get("CC", ""), "CC")
    for name in named[:1] or ("cc", "gcc", "clang"):
        if path := shutil.which(name):
            return [path, *named[1:]]
    found = f"CC names {named[0]}, which is not there" if named else "install gcc or clang"
    raise WattlineError(f"the workloads need a C compiler: {found}")


def _words(text: str, what: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise WattlineError(f"cannot read {what}: {str(error).lower()}") from None
