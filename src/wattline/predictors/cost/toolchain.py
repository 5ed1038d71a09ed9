"""The user's C compiler, and running what it has built."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.predictors.c.flags import installed_compiler

_COMPILE_LIMIT_S = 300
_SHAPES_CODE = re.compile(
    r"-O\w*|--param=.*|--target=.*|-m(?!asm|llvm)[\w=.,+-]+"
    r"|-f(?!dump|plugin|pass-plugin|profile|test-cov|opt-info|save|syntax|stack-usage)[\w=,-]+"
)


class CompileError(WattlineError):
    """There is no compiler, or it refused the source."""


class Build(NamedTuple):
    compiler: str | None = None
    flags: tuple[str, ...] = ()

    @property
    def code_flags(self) -> list[str]:
        """Those that shape the code. The front end has passed on -I, -D and the like."""
        return [word for word in self.flags if _SHAPES_CODE.fullmatch(word)]

    def with_flags(self, earlier: Sequence[str]) -> "Build":
        """`earlier` are a file's own, from the compilation database."""
        return self._replace(
            flags=(*(one for one in earlier if one not in self.flags), *self.flags)
        )

    @property
    def link_flags(self) -> list[str]:
        return [word for word in self.flags if word.startswith(("-l", "-L", "-Wl,", "-static"))]

    @property
    def optimised(self) -> bool:
        levels = [word for word in self.flags if re.fullmatch(r"-O\w*", word)]
        return bool(levels) and levels[-1] != "-O0"

    @property
    def name(self) -> str:
        """The same for `cc` and the compiler that it is a link to."""
        program = os.path.realpath(shutil.which(_named(self.compiler)[0]) or "cc")
        family = re.search("clang|gcc|icx", os.path.basename(program))
        words = [family[0] if family else os.path.basename(program), *self.code_flags]
        return " ".join(words if any(word[:2] == "-O" for word in words) else [*words, "-O0"])


def _named(compiler: str | None) -> list[str]:
    """The one given, else $CC, else the first of the usual ones."""
    return (compiler or os.environ.get("CC", "")).split() or [installed_compiler() or "cc"]


def has_compiler(compiler: str | None) -> bool:
    return bool(shutil.which(_named(compiler)[0]))


def compile_c(compiler: str | None, arguments: Sequence[str | os.PathLike[str]]) -> str:
    """Returns what the compiler prints."""
    command = [*_named(compiler), *map(str, arguments)]
    if not has_compiler(compiler):
        raise CompileError(f"there is no C compiler named {command[0]!r}")
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMPILE_LIMIT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(f"cannot run {command[0]}: {error}") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        causes = [line for line in lines if "error" in line or "undefined reference" in line]
        raise CompileError(f"{command[0]} failed: {(causes or lines)[0].strip()}")
    return done.stdout


def run_quietly(
    command: Sequence[str | os.PathLike[str]], limit_s: float | None, **environment: str
) -> tuple[int, str]:
    """The exit status and the last line of complaint. Nothing that it started is left running."""
    null = subprocess.DEVNULL
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command,
            stdin=null,
            stdout=null,
            stderr=errors,
            env=os.environ | environment,
            start_new_session=True,
        )
        try:
            status = process.wait(limit_s)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        errors.seek(max(errors.seek(0, os.SEEK_END) - 200, 0))
        return status, errors.read().decode(errors="replace").strip().rpartition("\n")[2]


def ending(status: int, complaint: str) -> str:
    how = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
    return f"{how}: {complaint}" if complaint else str(how)
