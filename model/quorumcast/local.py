"""Fitting, backtesting and loading in this process, with no server."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from quorumcast.backtesting import Backtest, backtest_series, summarise_backtest
from quorumcast.dataset import Dataset, prepare
from quorumcast.fitting import Progress, fit_series, share_of
from quorumcast.isolation import each_series
from quorumcast.model import Model
from quorumcast.notices import Notice
from quorumcast.options import BacktestOptions, FitOptions
from quorumcast.tables.table import Data

Result = TypeVar("Result")


def fit(data: Data, horizon: int, *, progress: Progress | None = None, **options: Any) -> Model:
    """Train a committee for each series of a table. The options are those of FitOptions.

    >>> model = quorumcast.fit({"y": sales}, horizon=12, season_length=12)
    >>> model.forecast(level=[80, 95]).to_pandas()
    """
    chosen = FitOptions.of({**options, "horizon": horizon})
    dataset = prepare(data, chosen)
    notices = list(dataset.notices)
    work = partial(fit_series, options=chosen, layout=dataset.layout)
    fitted = _run(dataset, work, progress, notices)
    notices.extend(notice for each in fitted for notice in each.notices)
    return Model(chosen, dataset.layout, {each.series.key: each for each in fitted}, tuple(notices))


def backtest(
    data: Data, horizon: int, *, progress: Progress | None = None, **options: Any
) -> Backtest:
    """Score forecasts from past cutoffs. The options are those of `fit` and BacktestOptions."""
    own = {name: options.pop(name, None) for name in BacktestOptions.model_fields}
    plan, chosen = BacktestOptions.of(own), FitOptions.of({**options, "horizon": horizon})
    dataset = prepare(data, chosen)
    notices = list(dataset.notices)
    work = partial(backtest_series, options=chosen, layout=dataset.layout, plan=plan)
    return summarise_backtest(_run(dataset, work, progress, notices), notices)


def load(path: str | PathLike[str]) -> Model:
    """Read a model file, saved by `Model.save` or downloaded from a server."""
    from quorumcast.modelfile import read_model

    with Path(path).open("rb") as stream:
        return read_model(stream)


def _run(
    dataset: Dataset, work: Callable[..., Result], progress: Progress | None, notices: list[Notice]
) -> list[Result]:
    count = len(dataset.series)
    numbered = ((series.id, index) for index, series in enumerate(dataset.series))
    return each_series(
        numbered,
        lambda _, index: work(dataset.series[index], progress=share_of(progress, index, count)),
        notices,
    )
