"""Forecasts from past cutoffs, scored against what followed and beside seasonal naive.

Errors are divided by the mean absolute seasonal difference before the cutoff, so that series of
any size can be pooled: MASE for the point, and the scaled pinball loss for the point and the bounds
(Hyndman and Koehler 2006). A series that never changes has no such scale, and counts only
toward coverage, WAPE and bias. Those two are sums of errors over the sum of the absolute outcomes,
so large series count for more. Bias is positive where forecasts were too high.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.cleaning.findings import Finding
from quorumcast.data.series import Series, nullable
from quorumcast.data.table import Columns
from quorumcast.errors import QuorumcastError
from quorumcast.evaluation.naive import carried_forward, seasonal_naive
from quorumcast.forecasting.outlooks import outlooks
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import bound_columns

_ROUNDING = 1e-9  # A WAPE below this is rounding, and no miss.


@dataclass(frozen=True)
class ScoredWindows:
    """Forecasts from cutoffs, and their outcomes.

    past: each series as it was at its cutoff
    actual: (n_windows, horizon, n_targets), NaN where nothing is known or nothing was forecast
    forecast, naive: (n_windows, 1 + 2 n_levels, horizon, n_targets): the point, then the bounds
    scale: (n_windows, n_targets)
    refusals: by window, why it has no forecast
    findings: by window, what the cleaning found before its cutoff
    mean: (n_windows, horizon, n_targets), if it was asked for
    """

    past: list[Series]
    actual: Floats
    forecast: Floats
    naive: Floats
    scale: Floats
    refusals: dict[int, QuorumcastError]
    findings: list[tuple[Finding, ...]]
    mean: Floats | None = None


def forecast_windows(
    cutoffs: Sequence[tuple[Subject, int]],
    horizon: int,
    levels: tuple[float, ...],
    with_mean: bool = False,
) -> ScoredWindows:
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
    mean = np.full_like(actual, np.nan) if with_mean else None
    for places, outlook in outlooks(subjects, futures):
        if isinstance(outlook, QuorumcastError):
            refusals[int(places[0])], actual[places] = outlook, np.nan
        else:
            forecast[places] = outlook.distribution.quantiles(probabilities)
            if mean is not None:
                mean[places] = outlook.distribution.mean()
            for place, found in zip(places.tolist(), outlook.findings, strict=True):
                findings[place] = found
    past = [subject.series for subject in subjects]
    return ScoredWindows(past, actual, forecast, naive, scale, refusals, findings, mean)


def known_ahead(known: Floats, cutoff: int, horizon: int) -> Floats:
    """The known drivers over a horizon. A missing value is filled with the one before."""
    rows = np.arange(cutoff, cutoff + horizon)
    if np.isnan(known[cutoff : cutoff + horizon]).any():
        known = np.nan_to_num(carried_forward(known[: cutoff + horizon]))
    return known.take(rows, axis=0, mode="clip")


def tally(windows: ScoredWindows, levels: tuple[float, ...]) -> Floats:
    """Sum each metric and its divisor at each step: (n_windows, 2, n_metrics, horizon).

    Such tallies can be added over windows and series, and divided at the end.
    """
    probabilities = np.array((0.5, *bound_columns(levels)[1]))[:, None, None]
    scale = np.where(windows.scale > 0, windows.scale, np.nan)[:, None, None]
    parts = []
    for forecast in (windows.forecast, windows.naive):
        errors = windows.actual[:, None] - forecast
        miss = errors[:, :1]
        pinball = np.maximum(probabilities * errors, (probabilities - 1) * errors).mean(
            axis=1, keepdims=True
        )
        inside = np.where(np.isnan(miss), np.nan, (errors[:, 1::2] >= 0) & (errors[:, 2::2] <= 0))
        scores = np.concatenate([np.abs(miss) / scale, pinball / scale, inside], axis=1)
        parts.append(np.stack([scores, ~np.isnan(scores)], axis=1))
        sizes = np.where(np.isnan(miss), np.nan, np.abs(windows.actual[:, None]))
        parts += [np.stack([own, sizes], axis=1) for own in (np.abs(miss), -miss)]
    over_targets: Floats = np.nansum(np.concatenate(parts, axis=2), axis=4)
    return over_targets


def metric_names(levels: tuple[float, ...]) -> list[str]:
    """The metrics, in the order of a tally."""
    own = ["mase", "pinball", *(f"coverage-{level:.12g}" for level in levels), "wape", "bias"]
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
    names = metric_names(levels)
    by_step: Columns = {"step": list(range(1, total.shape[-1] + 1))}
    by_step.update(zip(names, map(nullable, _ratios(*total)), strict=True))
    return dict(zip(names, nullable(_ratios(*total.sum(axis=-1))), strict=True)), by_step


def series_table(own: Columns, totals: Floats, levels: tuple[float, ...]) -> Columns:
    """Tabulate some series' `own` columns and their metrics, with the highest MASE first.

    A constant series that was missed comes before all, and those without a score come last.
    totals: (n_series, 2, n_metrics), over all steps
    """
    scores = dict(zip(metric_names(levels), _ratios(totals[:, 0], totals[:, 1]).T, strict=True))
    unscaled = np.where(scores["wape"] > _ROUNDING, np.inf, -1)
    order = np.argsort(-np.where(np.isnan(scores["mase"]), unscaled, scores["mase"]), kind="stable")
    table = {name: [cells[place] for place in order] for name, cells in own.items()}
    return table | {name: nullable(values[order]) for name, values in scores.items()}


def _ratios(sums: Floats, divisors: Floats) -> Floats:
    return sums / np.where(divisors > 0, divisors, np.nan)
