"""Works on the nodes of a large job side by side."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_FEWEST_EACH, _MOST_WORKERS, _BATCH = 32, 8, 4
_work: Callable[[int], Any]  # in a worker


def for_each(work: Callable[[int], _Result], count: int) -> list[_Result]:
    """`work` for each number below `count`. Forked workers inherit it, so it need not pickle."""
    cpus = len(os.sched_getaffinity(0)) if count >= _FEWEST_EACH and _may_fork() else 1
    workers = min(cpus, count // _FEWEST_EACH, _MOST_WORKERS)
    if workers > 1:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        if not multiprocessing.current_process().daemon:
            with ProcessPoolExecutor(
                workers, multiprocessing.get_context("fork"), _begin, (work,)
            ) as pool:
                return list(pool.map(_do, range(count), chunksize=_BATCH))
    return [work(number) for number in range(count)]


def _may_fork() -> bool:
    """A child inherits the locks that other threads hold, also those that Python did not start."""
    return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1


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
