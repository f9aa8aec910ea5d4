"""Sharing batches of work among processes."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from quorumcast.basics.progress import Progress, share_of

Result = TypeVar("Result")

# Processes are started once the work has run for `_TRIAL_SECONDS`, if the rest would take longer
# than `_POOL_SECONDS`.
_TRIAL_SECONDS = 0.2
_POOL_SECONDS = 3.0


def spread(
    work: Callable[..., Result], items: Sequence[Any], progress: Progress | None, workers: int
) -> Iterator[Result]:
    """Yield `work(item, progress=…)` for each item, in order, on one BLAS thread.

    It works here until the rest looks long enough to repay starting up to `workers` processes.
    """
    started = time.monotonic()
    for done, item in enumerate(items, start=1):
        # More threads would be no quicker on matrices this small, and would change the rounding.
        with threadpool_limits(1):
            result = work(item, progress=share_of(progress, done - 1, len(items)))
        yield result
        elapsed, left = time.monotonic() - started, len(items) - done
        if (
            min(workers, left) > 1
            and elapsed > _TRIAL_SECONDS
            and elapsed / done * left > _POOL_SECONDS
        ):
            for count, result in enumerate(
                _in_processes(work, items[done:], min(workers, left)), done + 1
            ):
                if progress:
                    progress(count / len(items))
                yield result
            return


def _in_processes(
    work: Callable[..., Result], items: Sequence[Any], workers: int
) -> Iterator[Result]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("spawn"), _set_up_process) as pool:
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)


def _set_up_process() -> None:
    import scipy.linalg  # noqa: F401  (only a library that is loaded can be limited)

    threadpool_limits(1)
    # Ctrl-C must end the process, not only its task, or the pool would wait for it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
