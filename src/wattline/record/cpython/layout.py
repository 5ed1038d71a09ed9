"""Where CPython keeps what a stack needs, on 64-bit Linux. From each version's own headers."""

import struct
from typing import NamedTuple

OLDEST, NEWEST = 8, 15


class Layout(NamedTuple):
    """Byte offsets, named for the structure and the member."""

    minor: int
    runtime_interpreters: int
    interpreter_next: int
    interpreter_threads: int
    thread_next: int
    thread_frame: int
    thread_id: int  # the kernel's id from 3.11 on; before that, a pthread_t
    frame_previous: int
    frame_code: int
    frame_position: int  # a pointer from 3.11 on; before that, a number
    code_file: int
    code_name: int
    code_lines: int
    code_first_line: int
    code_instructions: int = 0
    frame_owner: int | None = None
    cframe_frame: int | None = None  # 3.11 and 3.12 reach the frame through one more pointer
    bytes_size: int = 16
    bytes_data: int = 32
    text_state: int = 32
    text_length: int = 16
    ascii_data: int = 48
    wide_data: int = 72
    free_threaded: bool = False
    frame_copy: int | None = None  # free-threaded 3.14 gives threads their own copy of the code
    code_copies: int | None = None


_PY38 = Layout(8, 32, 0, 8, 8, 24, 176, 24, 32, 104, 104, 112, 120, 40)
_FIXED = {
    8: _PY38,
    9: _PY38._replace(minor=9),
    10: _PY38._replace(minor=10, frame_position=96),
    11: Layout(11, 40, 0, 16, 8, 56, 160, 48, 32, 56, 112, 128, 136, 72, 184, None, 8),
    12: Layout(12, 40, 0, 72, 8, 56, 144, 8, 0, 56, 112, 128, 136, 68, 192, 70, 0)._replace(
        ascii_data=40, wide_data=56
    ),
}

# From 3.13 on the runtime starts with _Py_DebugOffsets, which publishes the offsets. These are the
# places in it of the fields of `Layout` from runtime_interpreters to frame_owner, then of those
# from bytes_size to ascii_data, then of the last two.
_PUBLISHED = {
    13: (
        (40, 64, 72, 168, 184, 200, 232, 240, 248, 280, 296, 304, 312, 344, 264),
        (520, 528, 544, 552, 560),
        (),
    ),
    14: (
        (40, 64, 72, 192, 208, 224, 256, 264, 272, 320, 336, 344, 352, 384, 288),
        (600, 608, 624, 632, 640),
        (304, 392),
    ),
    15: (
        (40, 64, 72, 192, 208, 248, 320, 328, 336, 384, 400, 408, 416, 448, 352),
        (696, 704, 720, 728, 736),
        (368, 456),
    ),
}
RUNTIME_HEAD_BYTES = 1024


def layout_of(minor: int, runtime_head: bytes) -> Layout | None:
    if minor not in _PUBLISHED:
        return _FIXED.get(minor)
    if not runtime_head.startswith(b"xdebugpy"):
        return None
    stacks, objects, copies = (
        [struct.unpack_from("<Q", runtime_head, at)[0] for at in places]
        for places in _PUBLISHED[minor]
    )
    free_threaded = bool(runtime_head[16])
    wide_data = objects[-1] + 16
    return Layout._make(
        (minor, *stacks, None, *objects, wide_data, free_threaded)
        + (tuple(copies) if free_threaded and copies else (None, None))
    )
