"""Backtests: train before a cutoff, forecast past it, and compare."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from quorumcast.blobs import open_blob, to_blob
from quorumcast.committee.checks import check_records
from quorumcast.committee.task import Floats
from quorumcast.errors import SeriesTooShort
from quorumcast.fitting import fit_series, task_for
from quorumcast.forecasting import bound_columns, by_target, key_columns, stack_tables
from quorumcast.notices import Notice, notices_of
from quorumcast.options import BacktestOptions, FitOptions
from quorumcast.progress import Progress, share_of
from quorumcast.results import Backtest
from quorumcast.scoring import Window, forecast_window, means, pooled, tally
from quorumcast.series import Series, nullable
from quorumcast.tables.layout import Layout
from quorumcast.tables.table import Columns


@dataclass(frozen=True)
class SeriesBacktest:
    """The windows of one series: their rows, and the tally of their scores."""

    table: Columns
    levels: tuple[float, ...]
    tally: Floats
    notices: tuple[Notice, ...]

    def to_bytes(self) -> bytes:
        """The result as arrays and JSON."""
        notices = [vars(notice) for notice in self.notices]
        meta = {"table": self.table, "levels": self.levels, "notices": notices}
        return to_blob(meta, {"tally": self.tally})

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        """The inverse of `to_bytes`."""
        with open_blob(blob) as (meta, arrays):
            return cls(meta["table"], tuple(meta["levels"]), arrays["tally"], notices_of(meta))


def _cutoffs(series: Series, horizon: int, plan: BacktestOptions) -> range:
    """The number of rows before each window."""
    step, last = plan.step_size or horizon, series.length - horizon
    return range(last - (plan.n_windows - 1) * step, last + 1, step)


def check_backtest(
    series: Series, options: FitOptions, layout: Layout, plan: BacktestOptions
) -> None:
    """Refuse a series that is too short to train on before its first cutoff."""
    first = _cutoffs(series, plan.horizon or options.horizon, plan)[0]
    held_out = series.length - first
    what = f"observations to hold {held_out} out (lower `n_windows`, `step_size` or `horizon`)"
    try:
        check_records(series.until(max(first, 1)).records, task_for(series, options, layout))
    except SeriesTooShort as short:
        needed = max(series.length + 1, short.needed + held_out)
        raise SeriesTooShort(needed=needed, got=series.length, what=what) from None
    if first < 1:
        raise SeriesTooShort(needed=held_out + 1, got=series.length, what=what)


def backtest_series(
    series: Series,
    options: FitOptions,
    layout: Layout,
    plan: BacktestOptions,
    progress: Progress | None = None,
) -> SeriesBacktest:
    """Run every window of one series. A window's committee has seen no row after its cutoff."""
    check_backtest(series, options, layout, plan)
    horizon = plan.horizon or options.horizon
    tables, tallies = [], []
    for index, cutoff in enumerate(_cutoffs(series, horizon, plan)):
        if plan.refit or index == 0:
            share = share_of(progress, index, plan.n_windows if plan.refit else 1)
            fitted = fit_series(series.until(cutoff), options, layout, share)
        window = forecast_window(fitted.committee, series.records[-1], cutoff, horizon, plan.level)
        tables.append(_window_rows(series, layout, cutoff, window, plan.level))
        tallies.append(tally(window, plan.level))
    total = pooled(tallies, plan.level)
    return SeriesBacktest(stack_tables(tables), plan.level, total, fitted.notices)


def _window_rows(
    series: Series, layout: Layout, cutoff: int, window: Window, levels: tuple[float, ...]
) -> Columns:
    table = key_columns(series, layout.roles.targets, cutoff, len(window.actual))
    steps = table.pop("step")
    table.setdefault("ds", [cutoff + step - 1 for step in steps])
    table["cutoff"] = (series.times(cutoff - 1, 1) or [cutoff - 1]) * len(steps)
    table["step"] = steps
    table["y"] = nullable(window.actual.T.ravel())
    table.update(zip(("yhat", *bound_columns(levels)[0]), by_target(window.forecast), strict=True))
    return table


def summarise_backtest(parts: Iterable[SeriesBacktest], notices: Iterable[Notice] = ()) -> Backtest:
    """Pool the results of one or more series."""
    results = list(parts)
    levels = results[0].levels
    metrics, by_step = means(pooled((result.tally for result in results), levels), levels)
    own = (notice for result in results for notice in result.notices)
    table = stack_tables(result.table for result in results)
    return Backtest(table, metrics, by_step, (*notices, *own))
