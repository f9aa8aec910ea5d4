"""Fitting, backtesting and loading in this process, with no server."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from quorumcast.basics.processes import spread
from quorumcast.basics.progress import Progress, share_of
from quorumcast.data.series import Series
from quorumcast.data.table import Data
from quorumcast.errors import QuorumcastError
from quorumcast.fitting.batch import cut_by_work, fit_batch, prepare_for_fit
from quorumcast.fitting.sharing import parts_of, plan_shared, settle_shared, train_shared
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.refusals import report_refusals
from quorumcast.forecasting.shared import Shared
from quorumcast.model import Model
from quorumcast.options import BacktestOptions, FitOptions
from quorumcast.options.header import Header
from quorumcast.options.keywords import BacktestKeywords, FitKeywords, with_keywords
from quorumcast.results import Backtest

# About how much of a fit goes to the shared forecasters, and how much of that to their training.
SHARED_PART, TRAINING_PART = 0.7, 0.7


@with_keywords(FitOptions)
def fit(
    data: Data,
    horizon: int,
    *,
    progress: Progress | None = None,
    workers: int = 1,
    **options: Unpack[FitKeywords],
) -> Model:
    """Train a committee for each series of a table.

    `progress` is called with the fraction done. Up to `workers` processes share many series.

    >>> model = quorumcast.fit({"y": sales}, horizon=12, season_length=12)
    >>> model.forecast(level=[80, 95]).to_pandas()
    """
    chosen = FitOptions.of({**options, "horizon": horizon})
    header, series = prepare_for_fit(data, chosen)
    sample = plan_shared(series, header)
    first, rest = _split(progress, SHARED_PART if sample else 0)
    shared = _fit_shared(sample, first, workers)
    # Series of about one length are fitted together.
    parts = _cut(sorted(series, key=lambda each: each.length), header, shared)
    outcomes: dict[str, FittedSeries | QuorumcastError] = {}
    results = spread(partial(fit_batch, header=header, shared=shared), parts, rest, workers)
    for part, result in zip(parts, results, strict=True):
        outcomes.update(zip((each.key for each in part), result, strict=True))
    fitted = {
        each.key: own for each in series if isinstance(own := outcomes[each.key], FittedSeries)
    }
    refused = [
        (each.id, own) for each in series if isinstance(own := outcomes[each.key], QuorumcastError)
    ]
    notices = [*header.notices, *report_refusals(refused, bool(fitted))]
    notices.extend(notice for each in fitted.values() for notice in each.notices)
    return Model(chosen, header.layout, fitted, tuple(notices), shared)


@with_keywords(BacktestOptions, FitOptions)
def backtest(
    data: Data,
    horizon: int,
    *,
    progress: Progress | None = None,
    workers: int = 1,
    **options: Unpack[BacktestKeywords],
) -> Backtest:
    """Score forecasts from past cutoffs."""
    from quorumcast.evaluation.backtest_summary import summarise_backtest
    from quorumcast.evaluation.backtesting import backtest_batch, plan_backtest_shared

    given: dict[str, Any] = dict(options)
    own = {name: given.pop(name, None) for name in BacktestOptions.model_fields}
    windows, chosen = BacktestOptions.of(own), FitOptions.of({**given, "horizon": horizon})
    header, series = prepare_for_fit(data, chosen)
    samples = plan_backtest_shared(series, header, windows)
    first, rest = _split(progress, SHARED_PART if any(samples) else 0)
    shared = [
        _fit_shared(each, share_of(first, index, len(samples)), workers)
        for index, each in enumerate(samples)
    ]
    work = partial(backtest_batch, header=header, backtest=windows, shared=shared)
    parts = [series] if chosen.hierarchy else _cut(series, header, shared[-1])
    results = list(spread(work, parts, rest, workers))
    refusals = chain.from_iterable(refusals for _, refusals in results)
    refused = [
        (each.id, refusal) for each, refusal in zip(series, refusals, strict=True) if refusal
    ]
    served = [part for part, _ in results if part]
    return summarise_backtest(served, [*header.notices, *report_refusals(refused, bool(served))])


def _cut(series: Sequence[Series], header: Header, shared: Shared | None) -> list[Sequence[Series]]:
    own_networks = shared is None or shared.own_networks
    return [series[run] for run in cut_by_work(series, header, own_networks)]


def _fit_shared(sample: Sample | None, progress: Progress | None, workers: int) -> Shared | None:
    if sample is None:
        return None
    training, settling = _split(progress, TRAINING_PART)
    trained = list(
        spread(partial(train_shared, sample), range(len(parts_of(sample))), training, workers)
    )
    (shared,) = spread(partial(settle_shared, sample), [trained], settling, 1)
    return shared


def _split(progress: Progress | None, first: float) -> tuple[Progress | None, Progress | None]:
    """Split the progress of work in two parts, of which the first is about this share."""
    if progress is None:
        return None, None
    return lambda done: progress(first * done), lambda done: progress(first + (1 - first) * done)


def load(path: str | PathLike[str]) -> Model:
    """Read a model file, saved by `Model.save` or downloaded from a server."""
    from quorumcast.storage.modelfile import read_model

    with Path(path).open("rb") as stream:
        return Model.of(*read_model(stream))
