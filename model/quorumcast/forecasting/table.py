"""Forecasts as the rows of a table."""

import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.distribution import Distribution
from quorumcast.data.series import Series, tagged
from quorumcast.data.table import Columns
from quorumcast.errors import QuorumcastError
from quorumcast.forecasting.findings import worded_findings
from quorumcast.forecasting.outlooks import Outlook, outlooks
from quorumcast.forecasting.refusals import Refusal
from quorumcast.forecasting.subjects import Subject
from quorumcast.notices import Notice
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast


@lru_cache(maxsize=64)
def bound_columns(
    levels: tuple[float, ...], quantiles: tuple[float, ...] = ()
) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """The names of the interval and quantile columns, and the probability of each."""
    columns: dict[str, float] = {}
    for level in levels:
        columns[f"lo-{level:.12g}"] = (100 - level) / 200
        columns[f"hi-{level:.12g}"] = (100 + level) / 200
    columns |= {f"q-{quantile:.12g}": quantile for quantile in quantiles}
    return tuple(columns), tuple(columns.values())


def key_columns(series: Sequence[Series], targets: tuple[str, ...], horizon: int) -> Columns:
    """The columns that say what each row is about, for the steps after each series."""
    table: Columns = {}
    if series[0].id is not None:
        table["unique_id"] = list(
            chain.from_iterable([each.id] * (horizon * len(targets)) for each in series)
        )
    if len(targets) > 1:
        table["target"] = [target for target in targets for _ in range(horizon)] * len(series)
    if series[0].calendar:
        table["ds"] = list(
            chain.from_iterable((each.times_ahead(horizon) or []) * len(targets) for each in series)
        )
    table["step"] = list(range(1, horizon + 1)) * (len(targets) * len(series))
    return table


def by_target(values: Floats) -> list[Any]:
    """(..., horizon, n_targets) as lists in the order of the table's rows."""
    rows: list[Any] = values.mT.reshape(*values.shape[:-2], -1).tolist()
    return rows


def by_column(values: Floats) -> list[Any]:
    """(n_series, n_columns, horizon, n_targets) as the columns of a table."""
    columns: list[Any] = values.transpose(1, 0, 3, 2).reshape(values.shape[1], -1).tolist()
    return columns


def forecast_table(
    subjects: Sequence[Subject], futures: Floats, options: ForecastOptions
) -> tuple[Forecast | None, list[Refusal]]:
    """Forecast as many steps as `futures` (n_subjects, n_steps, n_known) has.

    Returns the rows of the series that can be forecast, if any, and why the others cannot.
    """
    targets, horizon = subjects[0].layout.roles.targets, futures.shape[1]
    names = ("yhat", *["mean"] * options.mean, *bound_columns(options.level, options.quantiles)[0])
    values = np.empty((len(subjects), len(names) + options.paths, horizon, len(targets)))
    notices, refusals = [list(subject.notices) for subject in subjects], {}
    for places, outlook in outlooks(subjects, futures):
        if isinstance(outlook, QuorumcastError):
            refusals[int(places[0])] = outlook
            continue
        some = [subjects[place] for place in places]
        values[places] = summary(outlook.distribution, some, options)
        for place, own in zip(places, notices_of_outlook(outlook, some), strict=True):
            notices[place] += own
    refused = [(subjects[place].series.id, refusals[place]) for place in sorted(refusals)]
    if not (served := [place for place in range(len(subjects)) if place not in refusals]):
        return None, refused
    series, columns = [subjects[place].series for place in served], by_column(values[served])
    table = key_columns(series, targets, horizon) | dict(zip(names, columns, strict=False))
    told = (
        notice
        for place in served
        if notices[place]
        for notice in tagged(notices[place], subjects[place].series.id)
    )
    return Forecast(table, tuple(told), columns[len(names) :] or None), refused


def notices_of_outlook(outlook: Outlook, subjects: Sequence[Subject]) -> list[list[Notice]]:
    """What was unusual about each subject's forecast."""
    return [
        own + worded_findings(found, subject.series) if found else own
        for subject, own, found in zip(subjects, outlook.notices, outlook.findings, strict=True)
    ]


def summary(
    distribution: Distribution, subjects: Sequence[Subject], options: ForecastOptions
) -> Floats:
    """The median, any mean, the quantiles and any paths, along the second axis."""
    probabilities = bound_columns(options.level, options.quantiles)[1]
    values = distribution.quantiles((0.5, *probabilities))
    if options.mean:
        values = np.concatenate(
            [values[:, :1], distribution.mean()[:, None], values[:, 1:]], axis=1
        )
    if options.paths:
        # Each series has its own stream, so that sums over series are not falsely correlated.
        seeds = [zlib.crc32(each.series.key.encode(), each.options.seed) for each in subjects]
        values = np.concatenate([values, distribution.paths(options.paths, seeds)], axis=1)
    return values


def stack_forecasts(parts: Sequence[Forecast], notices: Sequence[Notice]) -> Forecast:
    """One under the other, with `notices` before their own."""
    if len(parts) == 1 and not notices:
        return parts[0]
    samples = zip(*(part.paths or () for part in parts), strict=True)
    paths = [list(chain.from_iterable(sample)) for sample in samples] or None
    own = (notice for part in parts for notice in part.notices)
    return Forecast(stack_tables(part.table for part in parts), (*notices, *own), paths)


def stack_tables(tables: Iterable[Columns]) -> Columns:
    """Tables with the same columns, one under the other."""
    stacked: Columns = {}
    for table in tables:
        for name, cells in table.items():
            stacked.setdefault(name, []).extend(cells)
    return stacked
