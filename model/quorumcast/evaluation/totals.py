"""A backtest's windows for a hierarchy, added up as a forecast at each cutoff would be."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.evaluation.naive import seasonal_naive
from quorumcast.evaluation.scoring import ScoredWindows, forecast_windows, known_ahead
from quorumcast.forecasting.figures import probabilities_of
from quorumcast.forecasting.structure import Structure
from quorumcast.forecasting.subjects import Subject
from quorumcast.hierarchy.adding_up import add_up
from quorumcast.hierarchy.totals import sum_series
from quorumcast.options import ForecastOptions
from quorumcast.options.header import Header

Cutoffs = Sequence[tuple[Subject, int]]


def windows_with_totals(
    by_series: Sequence[Cutoffs], header: Header, horizon: int, levels: tuple[float, ...]
) -> ScoredWindows:
    """Forecast the windows of each total, then of each series. All must end together."""
    options, whole = ForecastOptions(level=levels), [own[0][0].series for own in by_series]
    structure = Structure.of(whole, header)
    totals = sum_series(whole, [False] * len(whole), header, structure.ids)
    windows = zip(*by_series, strict=True)
    forecasts = np.stack([_totals_at(own, structure, horizon, options) for own in windows], axis=1)
    past, actual = [], []
    for total, member in zip(totals, structure.matrix.argmax(axis=1).tolist(), strict=True):
        # The committee of one of its series tells the naive forecast which season to repeat.
        for subject, row in by_series[member]:
            cutoff = row + total.length - subject.series.length
            past.append(replace(subject, series=total.until(cutoff)))
            actual.append(total.records[-1].y[cutoff : cutoff + horizon])
    naive, scale = seasonal_naive(past, horizon, probabilities_of(options))
    series = forecast_windows([cutoff for own in by_series for cutoff in own], horizon, levels)
    return ScoredWindows(
        past=[*(each.series for each in past), *series.past],
        actual=np.concatenate([actual, series.actual]),
        forecast=np.concatenate([forecasts.reshape(naive.shape), series.forecast]),
        naive=np.concatenate([naive, series.naive]),
        scale=np.concatenate([scale, series.scale]),
        refusals={len(past) + place: why for place, why in series.refusals.items()},
        findings=[*[()] * len(past), *series.findings],
    )


def _totals_at(
    cutoffs: Cutoffs, structure: Structure, horizon: int, options: ForecastOptions
) -> Floats:
    """(n_totals, n_quantiles, horizon, 1): the totals' forecasts in one window."""
    known = len(cutoffs[0][0].layout.roles.known)
    futures = np.array(
        [known_ahead(subject.record.x[:, :known], row, horizon) for subject, row in cutoffs]
    )
    past = [replace(each, series=each.series.until(row), notices=[]) for each, row in cutoffs]
    wanted = np.arange(len(structure.ids) + len(past)) < len(structure.ids)
    parts, refusals = add_up(past, futures, structure, wanted, options)
    if not parts:
        raise refusals[min(refusals)]
    return parts[0][1].quantiles
