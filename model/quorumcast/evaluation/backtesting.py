"""Backtests: train before a cutoff, forecast past it, and compare."""

from collections.abc import Iterable, Sequence

import numpy as np

from quorumcast.data.columns import Layout
from quorumcast.data.series import Series, nullable
from quorumcast.data.table import Columns
from quorumcast.errors import QuorumcastError, SeriesTooShort
from quorumcast.evaluation.scoring import Window, forecast_window, means, pooled, tally
from quorumcast.fitting.batch import fit_series, spec_for
from quorumcast.fitting.checks import check_records
from quorumcast.forecasting.table import bound_columns, by_target, key_columns, stack_tables
from quorumcast.header import Header
from quorumcast.notices import Notice
from quorumcast.options import BacktestOptions
from quorumcast.progress import Progress, share_of
from quorumcast.results import Backtest, BacktestPart


def _cutoffs(series: Series, horizon: int, plan: BacktestOptions) -> range:
    """The number of rows before each window."""
    step, last = plan.step_size or horizon, series.length - horizon
    return range(last - (plan.n_windows - 1) * step, last + 1, step)


def check_backtest(series: Series, header: Header, plan: BacktestOptions) -> None:
    """Refuse a series that is too short to train on before its first cutoff."""
    options, layout = header.options, header.layout
    first = _cutoffs(series, plan.horizon or options.horizon, plan)[0]
    held_out = series.length - first
    what = f"observations to hold {held_out} out (lower `n_windows`, `step_size` or `horizon`)"
    try:
        check_records(series.until(max(first, 1)).records, spec_for(series, options, layout))
    except SeriesTooShort as short:
        needed = max(series.length + 1, short.needed + held_out)
        raise SeriesTooShort(needed=needed, got=series.length, what=what) from None
    if first < 1:
        raise SeriesTooShort(needed=held_out + 1, got=series.length, what=what)


def backtest_batch(
    series: Sequence[Series],
    header: Header,
    plan: BacktestOptions,
    progress: Progress | None = None,
) -> tuple[BacktestPart | None, list[QuorumcastError | None]]:
    """The windows of the series that can be backtested, and for each series any refusal."""
    parts, refusals = [], list[QuorumcastError | None]()
    for index, each in enumerate(series):
        try:
            parts.append(
                _backtest_series(each, header, plan, share_of(progress, index, len(series)))
            )
            refusals.append(None)
        except QuorumcastError as refusal:
            refusals.append(refusal)
    if not parts:
        return None, refusals
    table = stack_tables(part.table for part in parts)
    notices = tuple(notice for part in parts for notice in part.notices)
    return BacktestPart(
        table, plan.level, np.concatenate([p.tallies for p in parts]), notices
    ), refusals


def _backtest_series(
    series: Series,
    header: Header,
    plan: BacktestOptions,
    progress: Progress | None = None,
) -> BacktestPart:
    """Run every window of one series. A window's committee has seen no row after its cutoff."""
    options, layout = header.options, header.layout
    check_backtest(series, header, plan)
    horizon = plan.horizon or options.horizon
    tables, tallies = [], []
    for index, cutoff in enumerate(_cutoffs(series, horizon, plan)):
        if plan.refit or index == 0:
            share = share_of(progress, index, plan.n_windows if plan.refit else 1)
            fitted = fit_series(series.until(cutoff), header, share)
        window = forecast_window(fitted.committee, series.records[-1], cutoff, horizon, plan.level)
        tables.append(_window_rows(series, layout, cutoff, window, plan.level))
        tallies.append(tally(window, plan.level))
    total = pooled(tallies, plan.level)
    return BacktestPart(stack_tables(tables), plan.level, total[None], fitted.notices)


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


def summarise_backtest(parts: Iterable[BacktestPart], notices: Iterable[Notice] = ()) -> Backtest:
    """Pool the results of one or more series."""
    results = list(parts)
    levels = results[0].levels
    metrics, by_step = means(
        pooled((result.tallies.sum(axis=0) for result in results), levels), levels
    )
    own = (notice for result in results for notice in result.notices)
    table = stack_tables(result.table for result in results)
    return Backtest(table, metrics, by_step, (*notices, *own))
