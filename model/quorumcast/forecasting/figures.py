"""The numbers of a forecast: for each step or sum of steps, its median, mean and quantiles."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints, slices
from quorumcast.committee.batch import grouped
from quorumcast.committee.distribution import Distribution
from quorumcast.errors import QuorumcastError
from quorumcast.forecasting.findings import worded_findings
from quorumcast.forecasting.outlooks import outlooks
from quorumcast.forecasting.paths import POOL, sample_paths
from quorumcast.forecasting.periods import Periods, filled_in, periods_of
from quorumcast.forecasting.residuals import residual_rings
from quorumcast.forecasting.subjects import Subject
from quorumcast.options import MAX_PATHS, ForecastOptions

Effects = Mapping[str, Floats]  # by column: (n_series, n_steps, n_targets)

PATHS_IN_A_TAIL = 20  # A quantile of a sum is read from enough paths to have so many beyond it.
_SAMPLES_AT_ONCE = 500_000  # So many values of paths stay in the processor's cache.


class Figures(NamedTuple):
    """The forecasts of some series with the same periods. Arrays end in (n_periods, n_targets).

    quantiles: (n_series, n_quantiles, …), the median and then those of `bound_columns`
    parts: by column, each (n_series, …). They add up over series: the mean, what was already
        `observed`, and the effects.
    paths: (n_series, n_paths, …)
    """

    periods: Periods
    quantiles: Floats
    parts: dict[str, Floats]
    paths: Floats

    def take(self, series: Bools) -> "Figures":
        """The same for some of the series."""
        parts = {name: values[series] for name, values in self.parts.items()}
        return Figures(self.periods, self.quantiles[series], parts, self.paths[series])


@lru_cache(maxsize=64)
def bound_columns(
    levels: tuple[float, ...], quantiles: tuple[float, ...] = ()
) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """The names of the interval and quantile columns, and the probability of each."""
    columns: dict[str, float] = {}
    for level in levels:
        columns[f"lo-{level:.12g}"] = (100 - level) / 200
        columns[f"hi-{level:.12g}"] = (100 + level) / 200
    columns |= {f"q-{quantile:.12g}": quantile for quantile in quantiles}
    return tuple(columns), tuple(columns.values())


def probabilities_of(options: ForecastOptions) -> tuple[float, ...]:
    """Those of `Figures.quantiles`."""
    return (0.5, *bound_columns(options.level, options.quantiles)[1])


def paths_for_sums(options: ForecastOptions) -> int:
    """How many paths the quantiles of a sum are read from: more for those far out in a tail."""
    tail = min(min(each, 1 - each) for each in probabilities_of(options))
    return round(min(max(PATHS_IN_A_TAIL / max(tail, 1 / MAX_PATHS), POOL), MAX_PATHS))


def quantiles_of(paths: Floats, options: ForecastOptions) -> Floats:
    """The quantiles (n_series, n_quantiles, …) of paths (n_series, n_paths, …)."""
    ordered = np.sort(np.moveaxis(paths, 1, -1))
    places = (np.array(probabilities_of(options)) * paths.shape[1] - 0.5).clip(
        0, paths.shape[1] - 1
    )
    low, high = (ordered[..., rounded(places).astype(np.int64)] for rounded in (np.floor, np.ceil))
    return np.asarray(np.moveaxis(low + places % 1 * (high - low), -1, 1))


def forecast_figures(
    subjects: Sequence[Subject],
    futures: Floats,
    options: ForecastOptions,
    effects: Effects,
) -> Iterator[tuple[Ints, Figures | QuorumcastError]]:
    """Some of the subjects, by place, with their figures; or one with its refusal.

    The subjects gain their notices. futures: (n_subjects, n_steps, n_known)
    """
    horizon, options_of_fit = futures.shape[1], subjects[0].options
    n_paths = max(options.paths, paths_for_sums(options) if options.sum_over else 0)
    for places, outlook in outlooks(subjects, futures):
        if isinstance(outlook, QuorumcastError):
            yield places, outlook
            continue
        batch = [subjects[place] for place in places]
        for subject, notices, found in zip(batch, outlook.notices, outlook.findings, strict=True):
            subject.notices += (
                notices + worded_findings(found, subject.series) if found else notices
            )
        if not n_paths:
            periods = periods_of(batch[0].series, horizon, None)
            own = _of_steps(outlook.distribution, periods, options)
            yield places, _with_effects(own, effects, places)
            continue
        series = [each.series for each in batch]
        rings = residual_rings(series, outlook.start, options_of_fit.horizon)
        by_series = [periods_of(each, horizon, options.sum_over) for each in series]
        size = max(n_paths * horizon, POOL) * outlook.distribution.table.shape[2]
        for alike in grouped(by_series):
            for block in slices(len(alike), size, _SAMPLES_AT_ONCE):
                some, periods = alike[block], by_series[alike[0]]
                distribution, chosen = outlook.distribution.take(some), [batch[i] for i in some]
                paths = sample_paths(distribution, chosen, rings[some], n_paths)
                own = _of_steps(distribution, periods, options)._replace(paths=paths)
                own = _summed(own, chosen, options) if options.sum_over else own
                yield places[some], _with_effects(own, effects, places[some])


def _of_steps(distribution: Distribution, periods: Periods, options: ForecastOptions) -> Figures:
    quantiles = distribution.quantiles(probabilities_of(options))
    parts = {"mean": distribution.mean()} if options.mean else {}
    return Figures(periods, quantiles, parts, quantiles[:, :0])


def _summed(steps: Figures, subjects: Sequence[Subject], options: ForecastOptions) -> Figures:
    """The figures of the sums, from those of the steps. A lone step keeps its exact quantiles."""
    periods = steps.periods
    paths = periods.sums(steps.paths)
    quantiles = quantiles_of(paths[:, : paths_for_sums(options)], options)
    # Paths of rare sales hold small fractions, which add up. Of a count, under half a unit is none.
    counts = np.array([~(each.record.y % 1 > 0).any(axis=0) for each in subjects])
    quantiles[counts[:, None, None] & (np.abs(quantiles) < 0.5)] = 0
    lone = periods.lengths[:, None] == 1
    quantiles = np.where(lone, steps.quantiles[:, :, periods.firsts], quantiles)
    parts = {name: periods.sums(values) for name, values in steps.parts.items()}
    if isinstance(options.sum_over, str):
        observed = np.empty_like(quantiles[:, 0])
        for own, subject in zip(observed, subjects, strict=True):
            own[:], missing = periods.observed(subject.series)
            subject.notices += [filled_in(missing)] if missing else []
        quantiles, paths = quantiles + observed[:, None], paths + observed[:, None]
        parts = {name: values + observed for name, values in parts.items()} | {"observed": observed}
    return Figures(periods, quantiles, parts, paths[:, : options.paths])


def _with_effects(figures: Figures, effects: Effects, places: Ints) -> Figures:
    sums = {name: figures.periods.sums(values[places]) for name, values in effects.items()}
    return figures._replace(parts=figures.parts | sums) if sums else figures
