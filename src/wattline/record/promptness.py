"""Asks the scheduler to wake the recorder on time, even when every CPU is busy.

From Linux 6.12 any thread may ask for short time slices, and then preempts on waking. Otherwise it
waits until the running thread next enters the kernel, and samples pile up on the lines that do.
"""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_ATTR = struct.Struct("<IIQiIQQQ")
_SHORTEST_SLICE_NS = 100_000


@contextmanager
def waking_promptly() -> Iterator[None]:
    """For this thread alone. It gets no more CPU time than before; older kernels ignore it."""
    _set_slice(_SHORTEST_SLICE_NS)
    try:
        yield
    finally:
        _set_slice(0)


def _set_slice(nanoseconds: int) -> None:
    if os.sched_getscheduler(0) == os.SCHED_OTHER:
        attr = _ATTR.pack(_ATTR.size, os.SCHED_OTHER, 0, os.nice(0), 0, nanoseconds, 0, 0)
        number, zero = ctypes.c_long(_SCHED_SETATTR[os.uname().machine]), ctypes.c_long(0)
        ctypes.CDLL(None).syscall(number, zero, ctypes.create_string_buffer(attr), zero)
