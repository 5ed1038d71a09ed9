"""Works on the nodes of a large job side by side."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from wattline.core.errors import WattlineError

_Result = TypeVar("_Result")
_FEWEST_EACH, _MOST_WORKERS, _BATCH = 32, 8, 4
_work: Callable[[int], Any]  # in a worker


def for_each(work: Callable[[int], _Result], count: int) -> list[_Result]:
    return list(results(work, count))


def results(work: Callable[[int], _Result], count: int) -> Iterator[_Result]:
    """`work` for each number below `count`. Forked workers inherit it, so it need not pickle."""
    workers = min(count // _FEWEST_EACH, _MOST_WORKERS)
    if workers < 2 or not _may_fork() or (cpus := len(os.sched_getaffinity(0))) < 2:
        yield from map(work, range(count))
        return
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        with ProcessPoolExecutor(min(workers, cpus), get_context("fork"), _begin, (work,)) as pool:
            yield from pool.map(_do, range(count), chunksize=_BATCH)
    except BrokenProcessPool:
        raise WattlineError("a worker was killed, perhaps for lack of memory") from None


def _may_fork() -> bool:
    """A child inherits the locks that other threads hold, also those that Python did not start."""
    from multiprocessing import current_process

    is_alone = sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    return is_alone and not current_process().daemon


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
