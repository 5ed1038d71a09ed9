"""The compiler flags that are searched, and whether two builds gave the same program."""

import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from itertools import pairwise

from wattline.core.errors import WattlineError
from wattline.experiment.candidate import Line

LEVELS = ("-O2", "-O3", "-O1", "-Os")
# At most one of each group is passed. None of them changes what a correct program computes, as
# -ffast-math would, or the machines that it runs on, as -march=native would.
_COMMON = (
    ("-funroll-loops", "-fno-unroll-loops"),
    ("-finline-functions", "-fno-inline-functions"),
    ("-falign-functions=32", "-falign-functions=64"),
    ("-falign-loops=32", "-falign-loops=64"),
    ("-fno-jump-tables",),
    ("-fno-plt",),
    ("-flto",),
)
_OWN = {
    "gcc": (
        ("-ftree-vectorize", "-fno-tree-vectorize"),
        ("-fvect-cost-model=dynamic", "-fvect-cost-model=unlimited"),
        ("-floop-interchange",),
        ("-floop-unroll-and-jam",),
        ("-fpeel-loops",),
        ("-funswitch-loops",),
        ("-fprefetch-loop-arrays",),
        ("-fpredictive-commoning",),
        ("-fipa-pta",),
        ("-ftracer",),
        ("-fno-if-conversion",),
        ("-fno-ivopts",),
        ("-fschedule-insns -fsched-pressure",),
    ),
    "clang": (
        ("-fvectorize", "-fno-vectorize"),
        ("-fslp-vectorize", "-fno-slp-vectorize"),
        ("-mllvm -force-vector-interleave=1", "-mllvm -force-vector-interleave=4"),
        ("-mllvm -inline-threshold=50", "-mllvm -inline-threshold=1000"),
        ("-mllvm -unroll-threshold=50", "-mllvm -unroll-threshold=1000"),
        ("-fno-optimize-sibling-calls",),
    ),
}
_COMPILER = re.compile(
    r"(?<![\w.-])[\w./+-]*?(?<![\w.])(gcc|g\+\+|gfortran|clang(\+\+)?|cc|c\+\+)(-[\d.]+)?(?![\w./+-])"
)
ZIG = re.compile(r"(\S*\bzig|\S+ -m ziglang) (cc|c\+\+)(?!\S)")
_PROBE_S = 30
_ALLOCATED = 2  # SHF_ALLOC


def find_compiler(build: Line, environment: Mapping[str, str]) -> str:
    """The one that the build command names; or else the one that `make` would use."""
    line = build if isinstance(build, str) else " ".join(map(str, build))
    named = ZIG.search(line) or _COMPILER.search(line)
    return named[0] if named else environment.get("CC") or "cc"


def usual_groups(compiler: str, cwd: str | None) -> list[list[str]]:
    """Those of our flags that this compiler, of this version and for its target, accepts."""

    def compile_nothing(*flags: str) -> subprocess.CompletedProcess[str]:
        command = [*shlex.split(compiler), *flags, "-x", "c", os.devnull]
        try:
            return subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=_PROBE_S, cwd=cwd
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise WattlineError(f"cannot run the compiler {compiler}: {error}") from None

    def accepts(choice: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            output = ("-c", "-o", os.path.join(folder, "probe.o"))
            return not compile_nothing("-Werror", "-O2", *choice.split(), *output).returncode

    macros = compile_nothing("-dM", "-E").stdout
    if "__GNUC__" not in macros and "__clang__" not in macros:
        raise WattlineError(f"{compiler} is neither gcc nor clang: name one with --compiler")
    groups = [*_COMMON, *_OWN["clang" if "__clang__" in macros else "gcc"]]
    accepted = ([choice for choice in group if accepts(choice)] for group in groups)
    return [group for group in accepted if group]


def guess_binary(build: Line, run: Line) -> str:
    """What the build's last `-o` names; or else the program that is run."""
    words, programs = (_words(line) for line in (build, run))
    outputs = [after for word, after in pairwise(words) if word == "-o"]
    if not outputs and os.sep not in programs[0]:
        raise WattlineError("cannot tell which file the build makes: name it with --binary")
    return outputs[-1] if outputs else programs[0]


def _words(line: Line) -> Sequence[str]:
    try:
        return shlex.split(line) if isinstance(line, str) else [*map(os.fspath, line)]
    except ValueError as error:
        raise WattlineError(f"a command cannot be read: {error}") from None


def program_digest(path: str) -> str:
    """Of what is loaded to run. Debugging data and the build id record the flags themselves."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with open(path, "rb") as file:
        try:
            elf = ELFFile(file)
            loaded = [
                f"{section.name} {section['sh_addr']} {section['sh_size']}".encode()
                + (b"" if section["sh_type"] == "SHT_NOBITS" else section.data())
                for section in elf.iter_sections()
                if section["sh_flags"] & _ALLOCATED and section["sh_type"] != "SHT_NOTE"
            ]
            if loaded and elf["e_type"] != "ET_REL":  # an object's code may await the linker
                return hashlib.sha256(b"".join(loaded)).hexdigest()
        except ELFError:
            pass
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()
