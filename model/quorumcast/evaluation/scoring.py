"""Forecasts from past cutoffs, scored against what followed and beside seasonal naive.

Errors are divided by the mean absolute seasonal difference before the cutoff, so that series of
any size can be pooled: MASE for the point, and the scaled pinball loss for the point and the bounds
(Hyndman and Koehler 2006). A series that never changes has no such scale, and counts only
toward coverage.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.data.series import nullable
from quorumcast.data.table import Columns
from quorumcast.forecasting.table import bound_columns
from quorumcast.records import Record


@dataclass(frozen=True)
class Window:
    """One forecast and its outcome.

    actual: (horizon, n_targets)
    forecast, naive: (1 + 2 n_levels, horizon, n_targets): the point, then the bounds in pairs
    scale: (n_targets,)
    """

    actual: Floats
    forecast: Floats
    naive: Floats
    scale: Floats


def forecast_window(
    committee: Committee, record: Record, cutoff: int, horizon: int, levels: tuple[float, ...]
) -> Window:
    """Forecast rows from `cutoff` on, given only the rows before it and the known drivers."""
    history = Record(record.y[:cutoff], record.x[:cutoff])
    known = _carried_forward(record.x[: cutoff + horizon, : len(committee.roles.known)], 1)
    distribution = committee.forecast(history, np.nan_to_num(known[cutoff:]), horizon)
    probabilities = bound_columns(levels)[1]
    bounds = distribution.quantiles(probabilities) if levels else ()
    season = max((season for season in committee.seasons if 2 * season <= cutoff), default=1)
    naive, scale = _seasonal_naive(history.y, round(season), horizon, (0.5, *probabilities))
    actual = record.y[cutoff : cutoff + horizon]
    return Window(actual, np.stack([distribution.median, *bounds]), naive, scale)


def _carried_forward(values: Floats, season: int) -> Floats:
    """Fill each missing value with the latest one at the same point of the season."""
    if not np.isnan(values).any():
        return values
    padding = np.full((-len(values) % season, values.shape[1]), np.nan)
    cycles = np.concatenate([padding, values]).reshape(-1, season * values.shape[1])
    latest = np.maximum.accumulate(~np.isnan(cycles) * np.arange(len(cycles))[:, None])
    return np.take_along_axis(cycles, latest, axis=0).reshape(-1, values.shape[1])[len(padding) :]


def _seasonal_naive(
    past: Floats, season: int, horizon: int, probabilities: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """The last season repeated, with the normal bounds of a seasonal random walk; and the scale."""
    changes = past[season:] - past[:-season]
    count = np.maximum((~np.isnan(changes)).sum(axis=0), 1)
    scale = np.nansum(np.abs(changes), axis=0) / count
    sigma = np.sqrt(np.nansum(changes**2, axis=0) / count)
    cycle, phase = np.divmod(np.arange(horizon), season)
    point = _carried_forward(_carried_forward(past, season), 1)[-season:][phase]
    z = np.array([NormalDist().inv_cdf(min(p, 1 - 1e-16)) for p in probabilities])
    return point + z[:, None, None] * np.sqrt(cycle + 1)[:, None] * sigma, scale


def metric_names(levels: tuple[float, ...]) -> list[str]:
    """The metrics, in the order of a tally."""
    own = ["mase", "pinball", *(f"coverage-{level:.12g}" for level in levels)]
    return own + [f"naive_{name}" for name in own]


def tally(window: Window, levels: tuple[float, ...]) -> Floats:
    """The sum and the count of each metric at each step: (2, n_metrics, horizon)."""
    probabilities = np.array((0.5, *bound_columns(levels)[1]))[:, None, None]
    scale = np.where(window.scale > 0, window.scale, np.nan)
    scores = []
    for forecast in (window.forecast, window.naive):
        errors = window.actual - forecast
        pinball = np.maximum(probabilities * errors, (probabilities - 1) * errors).mean(axis=0)
        inside = np.where(np.isnan(errors[0]), np.nan, (errors[1::2] >= 0) & (errors[2::2] <= 0))
        scores += [np.abs(errors[0]) / scale, pinball / scale, *inside]
    stacked = np.stack(scores)
    return np.stack([np.nansum(stacked, axis=-1), (~np.isnan(stacked)).sum(axis=-1)])


def pooled(tallies: Iterable[Floats], levels: tuple[float, ...]) -> Floats:
    """The sum of tallies, which may differ in their number of steps."""
    total = np.zeros((2, len(metric_names(levels)), 0))
    for part in tallies:
        if part.shape[-1] > total.shape[-1]:
            total = np.pad(total, ((0, 0), (0, 0), (0, part.shape[-1] - total.shape[-1])))
        total[..., : part.shape[-1]] += part
    return total


def means(total: Floats, levels: tuple[float, ...]) -> tuple[dict[str, float | None], Columns]:
    """Each metric over all steps, and a table of them by step. Null where nothing was scored."""

    def mean(sums: Floats, counts: Floats) -> list[float | None]:
        return nullable(sums / np.where(counts > 0, counts, np.nan))

    names = metric_names(levels)
    by_step: Columns = {"step": list(range(1, total.shape[-1] + 1))}
    by_step.update(zip(names, map(mean, *total), strict=True))
    return dict(zip(names, mean(*total.sum(axis=-1)), strict=True)), by_step
