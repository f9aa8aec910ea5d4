"""A committee's distribution as the rows of a forecast table."""

import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from quorumcast.arrays import Floats
from quorumcast.data.series import Series
from quorumcast.data.table import Columns
from quorumcast.forecasting.subjects import Subject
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


def key_columns(series: Series, targets: tuple[str, ...], first_row: int, horizon: int) -> Columns:
    """The columns that say what each row is about, for the steps from `first_row` on."""
    table: Columns = {}
    if series.id is not None:
        table["unique_id"] = [series.id] * (horizon * len(targets))
    if len(targets) > 1:
        table["target"] = [target for target in targets for _ in range(horizon)]
    if times := series.times(first_row, horizon):
        table["ds"] = times * len(targets)
    table["step"] = list(range(1, horizon + 1)) * len(targets)
    return table


def by_target(values: Floats) -> list[Any]:
    """(..., horizon, n_targets) as lists in the order of the table's rows."""
    rows: list[Any] = values.mT.reshape(*values.shape[:-2], -1).tolist()
    return rows


def forecast_from(subject: Subject, future: Floats, options: ForecastOptions) -> Forecast:
    """Forecast one series for as many steps as `future` has rows."""
    series, horizon = subject.series, len(future)
    distribution = subject.fitted.committee.forecast(subject.record, future, horizon)
    table = key_columns(series, subject.layout.roles.targets, series.length, horizon)
    table["yhat"] = by_target(distribution.median)
    if options.mean:
        table["mean"] = by_target(distribution.mean())
    names, probabilities = bound_columns(options.level, options.quantiles)
    if names:
        table.update(zip(names, by_target(distribution.quantiles(probabilities)), strict=True))
    paths = None
    if options.paths:
        # Each series has its own stream, so that sums over series are not falsely correlated.
        seed = zlib.crc32(series.key.encode(), subject.options.seed)
        paths = by_target(distribution.paths(options.paths, seed))
    return Forecast(table, (*subject.notices, *distribution.notices), paths)


def stack_tables(tables: Iterable[Columns]) -> Columns:
    """Tables with the same columns, one under the other."""
    stacked: Columns = {}
    for table in tables:
        for name, cells in table.items():
            stacked.setdefault(name, []).extend(cells)
    return stacked
