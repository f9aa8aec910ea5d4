"""Backtests: train before a cutoff, forecast past it, and compare."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from quorumcast.basics.notices import Notice
from quorumcast.basics.progress import Progress, share_of
from quorumcast.data.columns import Layout
from quorumcast.data.series import Series, nullable
from quorumcast.data.table import Columns, listing
from quorumcast.errors import QuorumcastError, SeriesTooShort
from quorumcast.evaluation.hindsight import cut_together, fit_in_the_past
from quorumcast.evaluation.scoring import ScoredWindows, forecast_windows, tally
from quorumcast.evaluation.totals import windows_with_totals
from quorumcast.fitting.checks import check_records
from quorumcast.fitting.sharing import plan_shared
from quorumcast.fitting.spec import spec_for
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import (
    bound_columns,
    by_column,
    key_columns,
)
from quorumcast.hierarchy.timeline import extended_by, has_ended, timeline
from quorumcast.options import BacktestOptions
from quorumcast.options.header import Header
from quorumcast.results import BacktestPart


def _cutoffs(series: Series, horizon: int, backtest: BacktestOptions) -> range:
    """The number of rows before each window."""
    step, last = backtest.step_size or horizon, series.length - horizon
    return range(last - (backtest.n_windows - 1) * step, last + 1, step)


def check_backtest(series: Series, header: Header, backtest: BacktestOptions) -> None:
    """Refuse a series that is too short to train on before its first cutoff."""
    options, layout = header.options, header.layout
    first = _cutoffs(series, backtest.horizon or options.horizon, backtest)[0]
    held_out = series.length - first
    what = f"observations to hold {held_out} out (lower `n_windows`, `step_size` or `horizon`)"
    try:
        check_records(series.until(max(first, 1)).records, spec_for(series, options, layout))
    except SeriesTooShort as short:
        needed = max(series.length + 1, short.needed + held_out)
        raise SeriesTooShort(needed=needed, got=series.length, what=what) from None
    if first < 1:
        raise SeriesTooShort(needed=held_out + 1, got=series.length, what=what)


def plan_backtest_shared(
    series: Sequence[Series], header: Header, backtest: BacktestOptions
) -> list[Sample | None]:
    """Draw the shared forecasters' sample for each window that trains, cut at one time."""
    horizon, samples = backtest.horizon or header.options.horizon, []
    series = _without_planned_rows(series, header)
    for window in range(backtest.n_windows if backtest.refit else 1):
        rows = (_cutoffs(each, horizon, backtest)[window] for each in series)
        past = [each.until(row) for each, row in zip(series, rows, strict=True) if row > 0]
        samples.append(plan_shared(cut_together(past, horizon), header) if past else None)
    return samples


def _without_planned_rows(series: Sequence[Series], header: Header) -> Sequence[Series]:
    """Drop last rows that have inputs and no target: they are a plan for the future."""
    return [each.observed() for each in series] if header.layout.roles.known else series


def backtest_batch(
    series: Sequence[Series],
    header: Header,
    backtest: BacktestOptions,
    progress: Progress | None = None,
    shared: Sequence[Shared | None] = (),
) -> tuple[BacktestPart | None, list[QuorumcastError | None]]:
    """Backtest a batch of series. Returns their windows, and for each series any refusal.

    A window's committee has seen no row after its cutoff. `shared` has an entry for each sample of
    `plan_backtest_shared`. With a hierarchy, the totals are those of these series.
    """
    horizon, refusals = backtest.horizon or header.options.horizon, dict[int, QuorumcastError]()
    cutoffs: dict[int, list[tuple[Subject, int]]] = {}
    series, ended = _without_planned_rows(series, header), [False] * len(series)
    if header.options.hierarchy:
        steps_behind, ended = timeline(series, header.options.horizon)
        series = list(map(extended_by, series, steps_behind))
    for place, each in enumerate(series):
        try:
            if ended[place]:
                raise has_ended(each)
            check_backtest(each, header, backtest)
            cutoffs[place] = []
        except QuorumcastError as refusal:
            refusals[place] = refusal
    fits = backtest.n_windows if backtest.refit else 1
    for window in range(fits):
        served = {
            place: _cutoffs(series[place], horizon, backtest)[window::fits] for place in cutoffs
        }
        past = [series[place].until(rows[0]) for place, rows in served.items()]
        of_window = shared[window] if shared else None
        outcomes = fit_in_the_past(past, header, share_of(progress, window, fits), of_window)
        for (place, rows), fitted in zip(served.items(), outcomes, strict=True):
            if isinstance(fitted, QuorumcastError):
                refusals[place] = fitted
                del cutoffs[place]
            else:
                subject = Subject(fitted, series[place], header.options, header.layout, [])
                cutoffs[place] += [(subject, row) for row in rows]
    part = _score(cutoffs, header, backtest, refusals)
    return part, [refusals.get(place) for place in range(len(series))]


def _score(
    cutoffs: dict[int, list[tuple[Subject, int]]],
    header: Header,
    backtest: BacktestOptions,
    refusals: dict[int, QuorumcastError],
) -> BacktestPart | None:
    """Forecast and score the windows. A series with one that fails joins the `refusals`."""
    if not cutoffs:
        return None
    horizon = backtest.horizon or header.options.horizon
    windows = forecast_windows(list(chain.from_iterable(cutoffs.values())), horizon, backtest.level)
    if windows.refusals:
        places = list(cutoffs)
        refusals |= {
            places[window // backtest.n_windows]: why for window, why in windows.refusals.items()
        }
        return _score(
            {place: cutoffs[place] for place in places if place not in refusals},
            header,
            backtest,
            refusals,
        )
    if header.options.hierarchy:
        windows = windows_with_totals(list(cutoffs.values()), header, horizon, backtest.level)
    tallies = tally(windows, backtest.level)
    by_series = tallies.reshape(-1, backtest.n_windows, *tallies.shape[1:]).sum(axis=1)
    notices = tuple(notice for own in cutoffs.values() for notice in own[-1][0].fitted.notices)
    rows = _rows(windows, header.layout, backtest.level)
    return BacktestPart(rows, backtest.level, by_series, _assumptions(header.layout) + notices)


def _rows(windows: ScoredWindows, layout: Layout, levels: tuple[float, ...]) -> Columns:
    _, horizon, targets = windows.actual.shape
    table = key_columns(windows.past, layout.roles.targets, horizon)
    steps, lengths = table.pop("step"), [past.length for past in windows.past]
    if "ds" not in table:
        table["ds"] = (np.repeat(lengths, horizon * targets) + steps - 1).tolist()
    last = ((past.times(past.length - 1, 1) or [past.length - 1]) for past in windows.past)
    table["cutoff"] = list(chain.from_iterable(time * (horizon * targets) for time in last))
    table |= {"step": steps, "y": nullable(windows.actual.mT.ravel())}
    table.update(zip(("yhat", *bound_columns(levels)[0]), by_column(windows.forecast), strict=True))
    return table | {"naive": nullable(windows.naive[:, 0].mT.ravel())}


def _assumptions(layout: Layout) -> tuple[Notice, ...]:
    if not layout.roles.known:
        return ()
    named = listing(layout.roles.known)
    message = f"the backtest used the true future values of {named}; errors in a plan add to these"
    return (Notice("true_future_inputs", message),)
