"""One forecast of series that end together and of their totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.batches import in_batches
from quorumcast.data.series import Series
from quorumcast.errors import QuorumcastError
from quorumcast.forecasting.outlooks import outlooks
from quorumcast.forecasting.structure import Structure
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import notices_of_outlook, summary
from quorumcast.header import Header
from quorumcast.hierarchy.reconciling import Marginals, coupled, moved, reconciled_means, summed
from quorumcast.hierarchy.totals import fit_totals, sum_series
from quorumcast.options import ForecastOptions
from quorumcast.records import Record

FEWEST_PATHS = 100  # that are drawn, so that the spread of their sums can be told
_STEPS_AT_ONCE = 100_000  # of all series, each a table of quantiles


@dataclass(frozen=True)
class Joint:
    """The totals of `structure`, then the series.

    mean: (n, n_steps). quantiles, paths: (n, ·, n_steps), the median first.
    """

    structure: Structure
    subjects: list[Subject]
    mean: Floats
    quantiles: Floats
    paths: Floats


def with_paths_to_couple(options: ForecastOptions) -> ForecastOptions:
    return options.model_copy(update={"paths": options.paths and max(options.paths, FEWEST_PATHS)})


def marginals(
    subjects: Sequence[Subject], futures: Floats, options: ForecastOptions
) -> tuple[Marginals, dict[int, QuorumcastError]]:
    """The forecasts of those subjects that have one, which get their notices; and the refusals."""
    options = options.model_copy(update={"mean": False})
    parts, served, refusals = [], [], {}
    for batch in in_batches(range(len(subjects)), max(_STEPS_AT_ONCE // futures.shape[1], 1)):
        for some, outlook in outlooks([subjects[place] for place in batch], futures[batch]):
            places = [batch[index] for index in some.tolist()]
            if isinstance(outlook, QuorumcastError):
                refusals[places[0]] = outlook
                continue
            own, distribution = [subjects[place] for place in places], outlook.distribution
            for subject, notices in zip(own, notices_of_outlook(outlook, own), strict=True):
                subject.notices += notices
            mean, masses = distribution.mean(), np.exp(-0.5 * distribution.scores**2)
            squares = (distribution.in_units() - mean[..., None])[:, :, 0] ** 2
            values = summary(distribution, own, options)[..., 0]
            spread = np.sqrt(squares @ masses / masses.sum())
            parts.append((mean[..., 0], spread, values, distribution.bounds))
            served += places
    if not parts:
        raise refusals[min(refusals)]
    order = np.argsort(served)
    return Marginals(*(np.concatenate(each)[order] for each in zip(*parts, strict=True))), refusals


def _fitted_totals(
    subjects: Sequence[Subject], futures: Floats, ended: Sequence[Series], ids: Sequence[str]
) -> tuple[list[Subject], Floats]:
    """The totals `ids`, fitted, and their inputs ahead. The `ended` add to their past alone."""
    header, steps = Header(subjects[0].options, subjects[0].layout), futures.shape[1]
    blank = np.full(futures.shape[1:], np.nan)
    series = [_with_future(each.series, own) for each, own in zip(subjects, futures, strict=True)]
    series += [_with_future(each, blank) for each in ended]
    totals = sum_series(series, [False] * len(subjects) + [True] * len(ended), header, ids)
    ahead = np.array([each.records[-1].x[-steps:, : futures.shape[2]] for each in totals])
    shared = next((each.fitted.shared for each in subjects if each.fitted.shared), None)
    fitted = fit_totals([each.until(each.length - steps) for each in totals], header, shared)
    return [Subject(each, each.series, header.options, header.layout, []) for each in fitted], ahead


def _with_future(series: Series, future: Floats) -> Series:
    record, (steps, known) = series.records[-1], future.shape
    rows = np.full((steps, 1 + record.x.shape[1]), np.nan)
    rows[:, 1 : 1 + known] = future
    y, x = np.vstack([record.y, rows[:, :1]]), np.vstack([record.x, rows[:, 1:]])
    return replace(series, records=(Record(y, x),))


def reconcile(
    subjects: Sequence[Subject],
    futures: Floats,
    alone: Marginals,
    options: ForecastOptions,
    ended: Sequence[Series] = (),
) -> Joint:
    """`alone` are the subjects' `marginals`, under `with_paths_to_couple(options)`."""
    header = Header(subjects[0].options, subjects[0].layout)
    structure = Structure.of([each.series for each in subjects], header)
    totals, ahead = _fitted_totals(subjects, futures, ended, structure.ids)
    direct, refusals = marginals(totals, ahead, options.model_copy(update={"paths": 0}))
    if refusals:
        raise refusals[min(refusals)]
    series = moved(alone, reconciled_means(alone, direct, structure))
    sums, count = summed(series, direct, structure), direct.values.shape[1]
    paths = series.values[:, count:]
    if options.paths:
        paths = coupled(paths, sums, structure)[:, : options.paths]
    return Joint(
        structure,
        [*totals, *subjects],
        np.concatenate([sums.mean, series.mean]),
        np.concatenate([sums.values, series.values[:, :count]]),
        np.concatenate([structure.sums(paths), paths]),
    )
