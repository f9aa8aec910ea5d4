"""The seasonal naive forecast, which all scores are set beside."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.batch import Aligned, grouped, padded_width
from quorumcast.forecasting.subjects import Subject

DAYS_IN_A_WEEK = 7
_ALMOST_ONE = 1 - 1e-16  # The bound of a level near 100% rounds to 1, which has no quantile.


def naive_season(subject: Subject) -> int:
    """The season that the naive forecast repeats, which must fit twice into the history.

    It is the week on daily data, and otherwise the committee's longest season.
    """
    calendar, seasons = subject.series.calendar, subject.fitted.batch.seasons
    if calendar and calendar.frequency.unit == "day" and calendar.frequency.count == 1:
        seasons = (calendar.frequency.weekmask.count("1"),)
    elif DAYS_IN_A_WEEK in seasons:
        seasons = (DAYS_IN_A_WEEK,)
    return max((season for season in seasons if 2 * season <= subject.series.length), default=1)


def seasonal_naive(
    subjects: Sequence[Subject], horizon: int, probabilities: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """Repeat the last season, with the normal bounds of a seasonal random walk.

    Returns the quantiles, (n_subjects, n_probabilities, horizon, n_targets), and the scale of MASE,
    (n_subjects, n_targets).
    """
    pasts = [subject.record.y for subject in subjects]
    shapes = [
        (naive_season(each), padded_width(len(past)))
        for each, past in zip(subjects, pasts, strict=True)
    ]
    z = np.array([NormalDist().inv_cdf(min(p, _ALMOST_ONE)) for p in probabilities])[:, None, None]
    forecasts = np.empty((len(pasts), len(z), horizon, pasts[0].shape[1]))
    scales = np.empty((len(pasts), pasts[0].shape[1]))
    for group in grouped(shapes):
        season, width = shapes[group[0]]
        rows = Aligned.of([pasts[place] for place in group], -(-width // season) * season)
        past = np.where(rows.present[:, :, None], rows.values, np.nan)
        changes = past[:, season:] - past[:, :-season]
        count = np.maximum((changes == changes).sum(axis=1), 1)
        scales[group] = np.nansum(np.abs(changes), axis=1) / count
        sigma = np.sqrt(np.nansum(changes**2, axis=1) / count)[:, None, None]
        cycle, phase = np.divmod(np.arange(horizon), season)
        by_phase = carried_forward(past.reshape(len(past), -1, season * past.shape[2]))
        point = carried_forward(by_phase.reshape(past.shape))[:, None, phase - season]
        forecasts[group] = point + z * np.sqrt(cycle + 1)[:, None] * sigma
    return forecasts, scales


def carried_forward(values: Floats) -> Floats:
    """Fill each missing value of (…, n_rows, n_columns) with the latest one above it."""
    latest = (values == values) * np.arange(values.shape[-2])[:, None]
    return np.take_along_axis(values, np.maximum.accumulate(latest, axis=-2), axis=-2)
