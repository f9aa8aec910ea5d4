"""Forecasts from past cutoffs, scored against what followed and beside seasonal naive.

Errors are divided by the mean absolute seasonal difference before the cutoff, so that series of
any size can be pooled: MASE for the point, and the scaled pinball loss for the point and the bounds
(Hyndman and Koehler 2006). A series that never changes has no such scale, and counts only
toward coverage.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.cleaning.findings import Finding
from quorumcast.data.series import Series, nullable
from quorumcast.data.table import Columns
from quorumcast.errors import QuorumcastError
from quorumcast.evaluation.naive import carried_forward, seasonal_naive
from quorumcast.forecasting.outlooks import outlooks
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import bound_columns


@dataclass(frozen=True)
class Scored:
    """Forecasts from cutoffs, and their outcomes.

    past: each series as it was at its cutoff
    actual: (n_windows, horizon, n_targets), NaN where nothing is known or nothing was forecast
    forecast, naive: (n_windows, 1 + 2 n_levels, horizon, n_targets): the point, then the bounds
    scale: (n_windows, n_targets)
    refusals: by window, why it has no forecast
    findings: by window, what the cleaning found before its cutoff
    """

    past: list[Series]
    actual: Floats
    forecast: Floats
    naive: Floats
    scale: Floats
    refusals: dict[int, QuorumcastError]
    findings: list[tuple[Finding, ...]]


def forecast_windows(
    cutoffs: Sequence[tuple[Subject, int]], horizon: int, levels: tuple[float, ...]
) -> Scored:
    """Forecast each subject from its cutoff on, given the rows before and the known drivers."""
    roles, probabilities = cutoffs[0][0].layout.roles, (0.5, *bound_columns(levels)[1])
    actual = np.full((len(cutoffs), horizon, len(roles.targets)), np.nan)
    futures = np.empty((len(cutoffs), horizon, len(roles.known)))
    for place, (subject, cutoff) in enumerate(cutoffs):
        outcome = subject.record.y[cutoff : cutoff + horizon]
        actual[place, : len(outcome)] = outcome
        if roles.known:
            futures[place] = known_ahead(subject.record.x[:, : len(roles.known)], cutoff, horizon)
    subjects = [
        replace(subject, series=subject.series.until(cutoff)) for subject, cutoff in cutoffs
    ]
    naive, scale = seasonal_naive(subjects, horizon, probabilities)
    forecast, refusals = np.full_like(naive, np.nan), {}
    findings: list[tuple[Finding, ...]] = [()] * len(subjects)
    for places, outlook in outlooks(subjects, futures):
        if isinstance(outlook, QuorumcastError):
            refusals[int(places[0])], actual[places] = outlook, np.nan
        else:
            forecast[places] = outlook.distribution.quantiles(probabilities)
            for place, found in zip(places.tolist(), outlook.findings, strict=True):
                findings[place] = found
    past = [subject.series for subject in subjects]
    return Scored(past, actual, forecast, naive, scale, refusals, findings)


def known_ahead(known: Floats, cutoff: int, horizon: int) -> Floats:
    """Where a value is missing or the rows end, the one before is held."""
    rows = np.arange(cutoff, cutoff + horizon)
    if np.isnan(known[cutoff : cutoff + horizon]).any():
        known = np.nan_to_num(carried_forward(known[: cutoff + horizon]))
    return known.take(rows, axis=0, mode="clip")


def tally(windows: Scored, levels: tuple[float, ...]) -> Floats:
    """The sum and the count of each metric at each step: (n_windows, 2, n_metrics, horizon)."""
    probabilities = np.array((0.5, *bound_columns(levels)[1]))[:, None, None]
    scale = np.where(windows.scale > 0, windows.scale, np.nan)[:, None, None]
    scores = []
    for forecast in (windows.forecast, windows.naive):
        errors = windows.actual[:, None] - forecast
        pinball = np.maximum(probabilities * errors, (probabilities - 1) * errors).mean(
            axis=1, keepdims=True
        )
        inside = np.where(
            np.isnan(errors[:, :1]), np.nan, (errors[:, 1::2] >= 0) & (errors[:, 2::2] <= 0)
        )
        scores += [np.abs(errors[:, :1]) / scale, pinball / scale, inside]
    stacked = np.concatenate(scores, axis=1)
    return np.stack([np.nansum(stacked, axis=3), (~np.isnan(stacked)).sum(axis=3)], axis=1)


def metric_names(levels: tuple[float, ...]) -> list[str]:
    """The metrics, in the order of a tally."""
    own = ["mase", "pinball", *(f"coverage-{level:.12g}" for level in levels)]
    return own + [f"naive_{name}" for name in own]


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
