"""A backtest's windows for a hierarchy, reconciled as a forecast at each cutoff would be."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.evaluation.scoring import Scored, forecast_windows, known_ahead
from quorumcast.forecasting.subjects import Subject
from quorumcast.header import Header
from quorumcast.hierarchy.joint import Joint, marginals, reconcile
from quorumcast.hierarchy.totals import sum_series
from quorumcast.options import ForecastOptions

Cutoffs = Sequence[tuple[Subject, int]]


def reconciled_windows(
    by_series: Sequence[Cutoffs], header: Header, horizon: int, levels: tuple[float, ...]
) -> Scored:
    """The windows of each total, then of each series. All series must end at one time."""
    options = ForecastOptions(level=levels)
    joints = [_at(window, horizon, options) for window in zip(*by_series, strict=True)]
    whole = [own[0][0].series for own in by_series]
    totals = sum_series(whole, [False] * len(whole), header, joints[0].structure.ids)
    cutoffs = [
        (replace(joint.subjects[place], series=total), joint.subjects[place].series.length)
        for place, total in enumerate(totals)
        for joint in joints
    ]
    windows = forecast_windows([*cutoffs, *(c for own in by_series for c in own)], horizon, levels)
    quantiles = np.stack([joint.quantiles for joint in joints], axis=1)
    return replace(windows, forecast=quantiles.reshape(windows.forecast.shape))


def _at(cutoffs: Cutoffs, horizon: int, options: ForecastOptions) -> Joint:
    known = len(cutoffs[0][0].layout.roles.known)
    futures = np.array(
        [known_ahead(subject.record.x[:, :known], row, horizon) for subject, row in cutoffs]
    )
    past = [replace(each, series=each.series.until(row), notices=[]) for each, row in cutoffs]
    return reconcile(past, futures, marginals(past, futures, options)[0], options)
