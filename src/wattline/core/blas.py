"""Our matrices are small. BLAS threads would spin between them, and on a busy machine make
them several times slower."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any


def one_thread() -> AbstractContextManager[Any]:
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":  # as in a command, which saves the import
        return nullcontext()
    pools = _pools()
    # Where another thread has set the limit, it must be the only one to lift it.
    is_limited = all(pool["num_threads"] == 1 for pool in pools.info())
    return nullcontext() if is_limited else pools.limit(limits=1)


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
