"""Writing a file without ever harming the one that it replaces."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import BinaryIO

from wattline.core.errors import WattlineError

Path = str | os.PathLike[str]


def cannot_read(path: Path, error: OSError) -> WattlineError:
    return WattlineError(f"cannot read {os.fspath(path)}: {error.strerror or error}")


def cannot_write(path: Path, error: OSError) -> WattlineError:
    return WattlineError(f"cannot write {os.fspath(path)}: {error.strerror or error}")


def is_same_file(first: Path, second: Path) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Before work that may take hours: each can be written, and is no input or other output."""
    taken = list(filter(None, inputs))  # some, such as a log, may not exist yet
    for path in filter(None, outputs):
        try:
            target = writable_target(path)
            if any(os.path.realpath(one) == target or is_same_file(one, path) for one in taken):
                raise OSError("the command itself reads or writes that file")
            probe = create_beside(target, "partial")
            probe.close()
            os.unlink(probe.name)
        except OSError as error:
            raise cannot_write(path, error) from None
        taken.append(path)


def writable_target(path: Path) -> str:
    """The real file behind `path`, if it is one that may be replaced."""
    target = os.path.realpath(path)
    if os.fspath(path).endswith(os.sep) or os.path.isdir(target):
        raise OSError("it is a folder")
    if os.path.exists(path):  # not `target`: that of /dev/stdout may be a pipe, which has no path
        if not os.path.isfile(target):
            raise OSError("it is not a regular file")
        if not os.access(target, os.W_OK):
            raise OSError("it is read-only")
    return target


def create_beside(target: str, label: str) -> BinaryIO:
    """A new unbuffered file, `TARGET.LABEL` or a numbered one, as private as the target."""
    numbers = count(2)
    name = f"{target}.{label}"
    while True:
        try:
            file = open(name, "x+b", buffering=0)  # noqa: SIM115
        except FileExistsError:
            name = f"{target}.{label}{next(numbers)}"
            continue
        with suppress(OSError):
            os.chmod(name, stat.S_IMODE(os.stat(target).st_mode))
        return file


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it has been written in full."""
    try:
        target = writable_target(path)
        file = create_beside(target, "partial")
        try:
            with file:
                yield file
            os.replace(file.name, target)
        except BaseException:
            os.unlink(file.name)
            raise
    except OSError as error:
        raise cannot_write(path, error) from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file, open(file.fileno(), "wb", closefd=False) as buffered:
        buffered.write(text.encode(errors="backslashreplace"))
