"""Lets a pool's workers find a measurement that began after they did.

Their environment cannot be changed, but they can see their parent's open files. So a measuring
process holds its folder for marks open at a number that a program is unlikely to reach.
"""

import os
import sys

from wattline.regions.protocol import FOLDER_PREFIX

_NUMBERS = range(1000, 1003)
_held: int | None = None


def lead_workers_to(folder: str | None) -> None:
    global _held
    import fcntl

    if _held is not None:
        os.close(_held)
        _held = None
    try:
        if folder:
            fd = os.open(folder, os.O_RDONLY)
            try:
                _held = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _NUMBERS[0])
            finally:
                os.close(fd)
    except OSError:
        return


def is_pool_worker() -> bool:
    pools = sys.modules.get("multiprocessing.process")
    started_by = " ".join(sys.orig_argv[1:4])
    return bool(pools and (pools.parent_process() or "from multiprocessing." in started_by))


def leaders_folder() -> str | None:
    """Of the parent's measurement, or the grandparent's, since a fork server may lie between."""
    pid = os.getppid()
    for _ in range(2):
        for number in _NUMBERS:
            try:
                target = os.readlink(f"/proc/{pid}/fd/{number}")
            except OSError:
                break
            if f"/{FOLDER_PREFIX}" in target and os.path.isdir(target):
                return target
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                pid = int(stat.read().rpartition(b") ")[2].split()[1])
        except (OSError, IndexError):
            break
    return None
