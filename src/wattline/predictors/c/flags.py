"""The compiler flags that decide what source means, and where they come from."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from wattline.core.errors import WattlineError
from wattline.core.limits import read_at_most

DATABASE = "compile_commands.json"
_WITH_PATH = ("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "--sysroot", "-I")
_WITH_TEXT = ("-D", "-U")
_ALONE = re.compile(
    r"-std=(c|gnu|iso)[\d:x]+|-ansi|-m(32|64)|-f(un)?signed-char|-fms-extensions|-fopenmp|-pthread"
    r"|-march=(native|x86-64(-v\d)?)|-m(no-)?(avx|sse|fma|bmi)[\w.]*"
)
# These decide the time, but are kept from the parser, which may not know them.
_FOR_SPEED = re.compile(
    r"-O([0-3sgz]|fast)?|-m(arch|tune|cpu)=[\w.+-]+"
    r"|-f(no-)?(fast-math|unroll-loops|tree-vectorize|math-errno|inline)"
)


def split_flags(cflags: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(cflags) if isinstance(cflags, str) else list(cflags)
    except ValueError as error:
        raise WattlineError(f"cannot read the flags {cflags!r}: {error}") from None
    if words and not words[0].startswith("-"):
        raise WattlineError(
            f"{words[0]!r} is no compiler flag; one starts with a dash, as -O2 does"
        )
    return words


def source_flags(flags: Sequence[str], folder: Path) -> list[str]:
    """Only known flags pass, since others can make a compiler load plugins or write files."""
    kept: list[str] = []
    words = iter(flags)
    for word in words:
        if option := next((one for one in _WITH_PATH + _WITH_TEXT if word.startswith(one)), None):
            value = word.removeprefix(option).removeprefix("=") or next(words, "")
            if not value:
                raise WattlineError(f"the compiler flag {option} needs a value")
            if option in _WITH_PATH:
                path = folder / os.path.expanduser(value)
                searched = option in ("-include", "-imacros") and not path.exists()
                value = value if searched else os.path.abspath(path)
            kept += [option + value] if len(option) == 2 else [option, value]
        elif _ALONE.fullmatch(word) or _FOR_SPEED.fullmatch(word):
            kept.append(word)
    return kept


def parser_flags(flags: Sequence[str]) -> list[str]:
    known = [one for one in flags if _ALONE.fullmatch(one) or not _FOR_SPEED.fullmatch(one)]
    # With -fopenmp, libclang hides the loops under a directive.
    plain = ["-D_OPENMP=201511" if one == "-fopenmp" else one for one in known]
    return ["-xc", "-Wno-everything", "-ferror-limit=0", *plain, *_system_headers()]


def installed_compiler() -> str | None:
    return next(filter(shutil.which, ("cc", "gcc", "clang")), None)


@cache
def _system_headers() -> list[str]:
    """libclang's wheel has no stddef.h and the like, so an installed compiler's are used."""
    flags = []
    # Clang's come first: gcc's intrinsics and atomics rest on builtins that only gcc has.
    if clang := shutil.which("clang"):
        own = Path(clang).resolve().parent.parent.glob("lib*/clang/*/include")
        flags += [f"-isystem{folder}" for folder in sorted(own)[-1:]]
    if compiler := installed_compiler():
        told = subprocess.run(
            [compiler, "-xc", "-E", "-v", os.devnull],
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, "LC_ALL": "C"},
            check=False,
        ).stderr
        listed = told.partition("<...> search starts here:")[2].partition("End of search")[0]
        flags += [f"-idirafter{line.strip()}" for line in listed.strip().splitlines()]
    return flags


def find_database(source: Path) -> dict[Path, list[str]]:
    """The nearest database that lists the file: beside or above it, or in a `build` there."""
    for folder in source.parents:
        for path in (folder / DATABASE, folder / "build" / DATABASE):
            if os.path.isfile(path) and source in (database := read_database(path)):
                return database
    return {}


def read_database(path: Path) -> dict[Path, list[str]]:
    """Flags by C file. The commands are never run."""
    path = path / DATABASE if path.is_dir() else path
    database: dict[Path, list[str]] = {}
    try:
        for entry in json.loads(read_at_most(path, 1024)):
            folder = path.parent / entry["directory"]
            if (source := (folder / entry["file"]).resolve()).suffix == ".c":
                words = entry.get("arguments") or shlex.split(entry["command"])
                database.setdefault(source, source_flags(words[1:], folder))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise WattlineError(
            f"{path} is not a JSON list of entries with directory, file, and command or arguments"
        ) from None
    return database
