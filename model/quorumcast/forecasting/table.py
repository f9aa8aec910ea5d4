"""Forecasts as the rows of a table."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.series import Series, tagged
from quorumcast.data.table import Columns
from quorumcast.errors import QuorumcastError
from quorumcast.forecasting.figures import Effects, Figures, forecast_figures
from quorumcast.forecasting.figures import bound_columns as bound_columns
from quorumcast.forecasting.periods import CUT_SHORT, Periods, periods_of
from quorumcast.forecasting.refusals import Refusal
from quorumcast.forecasting.subjects import Subject
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast

EFFECT = "effect-"  # The name of each effect's column begins so.


def key_columns(series: Sequence[Series], targets: tuple[str, ...], horizon: int) -> Columns:
    """The columns that say what each row is about, for the steps after each series."""
    return _key_columns(series, targets, [periods_of(series[0], horizon, None)] * len(series))


def _key_columns(
    series: Sequence[Series], targets: tuple[str, ...], periods: Sequence[Periods]
) -> Columns:
    """The same for each series' periods, which are named by their first steps."""
    table: Columns = {}
    pairs = list(zip(series, periods, strict=True))
    if series[0].id is not None:
        table["unique_id"] = _joined(
            [each.id] * (len(own.firsts) * len(targets)) for each, own in pairs
        )
    if len(targets) > 1:
        table["target"] = _joined([name] * len(own.firsts) for own in periods for name in targets)
    if series[0].calendar:
        table["ds"] = _joined(own.times(each) * len(targets) for each, own in pairs)
    table["step"] = _joined(own.steps * len(targets) for own in periods)
    return table


def _joined(lists: Iterable[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


def by_target(values: Floats) -> list[Any]:
    """Values (..., horizon, n_targets) as lists in the order of the table's rows."""
    rows: list[Any] = values.mT.reshape(*values.shape[:-2], -1).tolist()
    return rows


def by_column(values: Floats) -> list[Any]:
    """Values (n_series, n_columns, horizon, n_targets) as the columns of a table."""
    columns: list[Any] = values.transpose(1, 0, 3, 2).reshape(values.shape[1], -1).tolist()
    return columns


def forecast_table(
    subjects: Sequence[Subject], futures: Floats, options: ForecastOptions, effects: Effects
) -> tuple[Forecast | None, list[Refusal]]:
    """Forecast as many steps as `futures` (n_subjects, n_steps, n_known) has.

    Returns the rows of the series that can be forecast, if any, and why the others cannot.
    """
    parts, refusals = list[tuple[Ints, Figures]](), dict[int, QuorumcastError]()
    for places, figures in forecast_figures(subjects, futures, options, effects):
        if isinstance(figures, QuorumcastError):
            refusals[int(places[0])] = figures
        else:
            parts.append((places, figures))
    refused = [(subjects[place].series.id, refusals[place]) for place in sorted(refusals)]
    return (tabulated(subjects, parts, options) if parts else None), refused


def tabulated(
    subjects: Sequence[Subject], parts: Sequence[tuple[Ints, Figures]], options: ForecastOptions
) -> Forecast:
    """The rows and notices of those subjects whose places have figures, in the subjects' order."""
    by_place = {place: figures.periods for places, figures in parts for place in places.tolist()}
    served, targets = sorted(by_place), subjects[0].layout.roles.targets
    periods = [by_place[place] for place in served]
    table = _key_columns([subjects[place].series for place in served], targets, periods)
    if options.sum_over:
        table["steps"] = _joined(own.sizes * len(targets) for own in periods)
    columns = [_columns(figures, options) for _, figures in parts]
    names, cells = list(dict.fromkeys(chain.from_iterable(columns))), []
    for own, (_, figures) in zip(columns, parts, strict=True):
        none = np.zeros_like(own["yhat"])  # Series differ in the seasons that have effects.
        numbers = np.array([own.get(name, none) for name in names]).swapaxes(0, 1)
        cells.append(np.concatenate([numbers, figures.paths], axis=1))
    values = np.hstack([own.transpose(1, 0, 3, 2).reshape(own.shape[1], -1) for own in cells])
    if len(served) > 1:
        owners = [places.repeat(len(own.periods.firsts) * len(targets)) for places, own in parts]
        values = values[:, np.argsort(np.concatenate(owners), kind="stable")]
    lists = values.tolist()
    table.update(zip(names, lists, strict=False))
    told = [CUT_SHORT] if any(figures.periods.cut_short for _, figures in parts) else []
    for subject in (subjects[place] for place in served if subjects[place].notices):
        told += tagged(subject.notices, subject.series.id)
    return Forecast(table, tuple(told), lists[len(names) :] or None)


def _columns(figures: Figures, options: ForecastOptions) -> dict[str, Floats]:
    """The columns of numbers in their order. The baseline is what the effects leave of `yhat`."""
    yhat, *bounds = figures.quantiles.swapaxes(0, 1)
    effects = {name: own for name, own in figures.parts.items() if name.startswith(EFFECT)}
    columns = {"yhat": yhat} | {n: own for n, own in figures.parts.items() if n not in effects}
    columns.update(zip(bound_columns(options.level, options.quantiles)[0], bounds, strict=True))
    if options.explain:
        columns |= {"baseline": yhat - sum(effects.values()), **effects}
    return columns


def stack_forecasts(parts: Sequence[Forecast], notices: Sequence[Notice]) -> Forecast:
    """One under the other, with `notices` before their own."""
    if len(parts) == 1 and not notices:
        return parts[0]
    samples = zip(*(part.paths or () for part in parts), strict=True)
    paths = [list(chain.from_iterable(sample)) for sample in samples] or None
    own = dict.fromkeys(notice for part in parts for notice in part.notices)
    return Forecast(stack_tables(part.table for part in parts), (*notices, *own), paths)


def stack_tables(tables: Iterable[Columns]) -> Columns:
    """Tables with the same columns, one under the other."""
    stacked: Columns = {}
    for table in tables:
        for name, cells in table.items():
            stacked.setdefault(name, []).extend(cells)
    return stacked
