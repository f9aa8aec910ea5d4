"""Fitting, backtesting and loading in this process, with no server."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from quorumcast.data.isolation import each_series
from quorumcast.data.series import Series
from quorumcast.data.table import Data
from quorumcast.errors import QuorumcastError
from quorumcast.evaluation.backtesting import _backtest_series, summarise_backtest
from quorumcast.fitting.batch import fit_series, prepare_for_fit
from quorumcast.model import Model
from quorumcast.notices import Notice
from quorumcast.options import BacktestOptions, FitOptions
from quorumcast.progress import Progress, share_of
from quorumcast.results import Backtest

Result = TypeVar("Result")

# After a trial of this length, processes are started if the rest would take longer than that.
_TRIAL_SECONDS = 0.2
_POOL_SECONDS = 3.0


def fit(
    data: Data, horizon: int, *, progress: Progress | None = None, workers: int = 1, **options: Any
) -> Model:
    """Train a committee for each series of a table. The options are those of FitOptions.

    `progress` hears the fraction done. Up to `workers` processes share many series.

    >>> model = quorumcast.fit({"y": sales}, horizon=12, season_length=12)
    >>> model.forecast(level=[80, 95]).to_pandas()
    """
    chosen = FitOptions.of({**options, "horizon": horizon})
    header, series = prepare_for_fit(data, chosen)
    notices = list(header.notices)
    work = partial(fit_series, header=header)
    fitted = _run(series, work, progress, workers, notices)
    notices.extend(notice for each in fitted for notice in each.notices)
    return Model(chosen, header.layout, {each.series.key: each for each in fitted}, tuple(notices))


def backtest(
    data: Data, horizon: int, *, progress: Progress | None = None, workers: int = 1, **options: Any
) -> Backtest:
    """Score forecasts from past cutoffs. The options are those of `fit` and BacktestOptions."""
    own = {name: options.pop(name, None) for name in BacktestOptions.model_fields}
    plan, chosen = BacktestOptions.of(own), FitOptions.of({**options, "horizon": horizon})
    header, series = prepare_for_fit(data, chosen)
    notices = list(header.notices)
    work = partial(_backtest_series, header=header, plan=plan)
    return summarise_backtest(_run(series, work, progress, workers, notices), notices)


def load(path: str | PathLike[str]) -> Model:
    """Read a model file, saved by `Model.save` or downloaded from a server."""
    from quorumcast.storage.modelfile import read_model

    with Path(path).open("rb") as stream:
        return Model.of(*read_model(stream))


def _run(
    series: Sequence[Series],
    work: Callable[..., Result],
    progress: Progress | None,
    workers: int,
    notices: list[Notice],
) -> list[Result]:
    def settle(_: object, outcome: Result | QuorumcastError) -> Result:
        if isinstance(outcome, QuorumcastError):
            raise outcome
        return outcome

    ids = (each.id for each in series)
    outcomes = _outcomes(series, work, progress, workers)
    # More threads would be no quicker on matrices this small, and would change the rounding.
    with threadpool_limits(1):
        return each_series(zip(ids, outcomes, strict=True), settle, notices)


def _outcomes(
    series: Sequence[Series], work: Callable[..., Result], progress: Progress | None, workers: int
) -> Iterator[Result | QuorumcastError]:
    """Work here until the rest looks long enough to repay starting other processes."""
    started = time.monotonic()
    for done, each in enumerate(series, start=1):
        yield _attempt(work, each, share_of(progress, done - 1, len(series)))
        elapsed, left = time.monotonic() - started, len(series) - done
        if (
            workers > 1
            and left > 1
            and elapsed > _TRIAL_SECONDS
            and elapsed / done * left > _POOL_SECONDS
        ):
            chunk = max(1, int(0.2 * done / elapsed))
            for outcome in _in_processes(series[done:], work, min(workers, left), chunk):
                done += 1
                if progress:
                    progress(done / len(series))
                yield outcome
            return


def _in_processes(
    series: Sequence[Series], work: Callable[..., Result], workers: int, chunk: int
) -> Iterator[Result | QuorumcastError]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("spawn"), _set_up_process) as pool:
        try:
            yield from pool.map(partial(_attempt, work), series, chunksize=chunk)
        finally:
            pool.shutdown(cancel_futures=True)


def _set_up_process() -> None:
    threadpool_limits(1)
    # Ctrl-C must end the process, not only its task, or the pool would wait for it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _attempt(
    work: Callable[..., Result], series: Series, progress: Progress | None = None
) -> Result | QuorumcastError:
    try:
        return work(series, progress=progress)
    except QuorumcastError as refusal:
        return refusal
