"""The files that are given to be predicted."""

import os
from collections.abc import Sequence
from typing import Any

from wattline.core.errors import WattlineError

Path = str | os.PathLike[str]
Files = Path | Sequence[Path]
_FIRMWARE_ENDINGS = (".elf", ".axf", ".bin", ".hex", ".out", ".o")
_CFLOW_ENDINGS = (".cflow", ".la")


def input_kind(path: Path) -> str:
    """`c`, `cflow` or `firmware`."""
    try:
        with open(path, "rb") as file:
            is_elf = file.read(4) == b"\x7fELF"
    except OSError as error:
        raise WattlineError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
    name = os.fspath(path).lower()
    if is_elf or name.endswith(_FIRMWARE_ENDINGS):
        return "firmware"
    return "cflow" if name.endswith(_CFLOW_ENDINGS) else "c"


def several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def paths_of(files: Files) -> list[Path]:
    paths = several(files)
    if not paths:
        raise WattlineError("give a file to predict")
    if len(paths) > 1 and any(input_kind(path) != "c" for path in paths):
        raise WattlineError("only C comes in several files; to compare versions, use --against")
    return paths
