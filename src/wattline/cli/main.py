"""The `wattline` command."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from wattline.cli.verbs import LIVE_VERBS, parser_for, verb_named
from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording

_BAD_INPUT, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141


def _execute(argv: list[str]) -> int:
    chosen = [verb_named(argv[0])] if argv and not argv[0].startswith("-") else []
    if chosen and chosen[0] in LIVE_VERBS:
        require_recording()
    parser = parser_for(chosen)
    arguments = parser.parse_args(argv)
    if arguments.verb is None:
        parser.print_help()
        return 0
    status: int = arguments.execute(arguments)
    return status


def main() -> NoReturn:
    # Our arrays are small: a pool of BLAS threads would only slow the start, and spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if stream:
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        status = _execute(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        status = _BROKEN_PIPE
    except (WattlineError, OSError, MemoryError) as error:  # OSError: a full disk behind stdout
        from wattline.cli.output import tell

        tell("out of memory" if isinstance(error, MemoryError) else str(error))
        status = _BAD_INPUT
    with suppress(OSError, AttributeError):
        sys.stderr.flush()
    os._exit(status)  # every file is closed, and tearing numpy down takes longer than a short run
