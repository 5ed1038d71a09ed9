"""Works on the nodes of a large job side by side."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

from wattline.core.blas import one_thread
from wattline.core.errors import WattlineError

_Result = TypeVar("_Result")
_FEWEST_EACH, _MOST_WORKERS, _BATCH = 32, 8, 4
_JEMALLOC = b"jemalloc_bg_thd\n"
_work: Callable[[int], Any]  # in a worker


def for_each(work: Callable[[int], _Result], count: int) -> list[_Result]:
    return list(results(work, count))


def results(work: Callable[[int], _Result], count: int) -> Iterator[_Result]:
    """`work` for each number below `count`. Forked workers inherit it, so it need not pickle."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    workers = min(cpus, count // _FEWEST_EACH, _MOST_WORKERS)
    with one_thread():  # set first, since setting it starts a stopped pool again
        if workers < 2 or not _may_fork():
            yield from map(work, range(count))
            return
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
        from multiprocessing import get_context

        try:
            with ProcessPoolExecutor(workers, get_context("fork"), _begin, (work,)) as pool:
                with _without_fork_warning():
                    found = pool.map(_do, range(count), chunksize=_BATCH)  # which forks them all
                yield from found
        except BrokenProcessPool:
            raise WattlineError("a worker was killed, perhaps for lack of memory") from None


def _may_fork() -> bool:
    """A child inherits the locks that other threads hold, also those that Python did not start."""
    from multiprocessing import current_process

    if current_process().daemon or len(sys._current_frames()) > 1:
        return False
    if not _is_alone():
        _stop_fork_aware_threads()
    return _is_alone()


def _is_alone() -> bool:
    """But for the threads of jemalloc, which pandas brings in, and whose locks a fork resets."""
    others = 0
    for task in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{task}/comm", "rb") as name:
            others += int(task) != threading.get_native_id() and name.read() != _JEMALLOC
    return not others


def _stop_fork_aware_threads() -> None:
    """OpenBLAS, which numpy starts, stops its pool before any fork, and has no call to do so."""
    with _without_fork_warning(), suppress(OSError):
        if (child := os.fork()) == 0:
            os._exit(0)
        os.kill(child, signal.SIGKILL)  # in case a library's fork handler hangs in it
        os.waitpid(child, 0)


def _without_fork_warning() -> AbstractContextManager[object]:
    """Python 3.12 and later warn of any other thread."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


def _begin(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do(number: int) -> Any:
    return _work(number)


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
