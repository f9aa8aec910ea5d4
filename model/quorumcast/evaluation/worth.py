"""What each input is worth: the share of the error on held-out rows that knowing it removes.

A model's own members have learned from every row. So smoothers are fitted again to the rows before
the newest, and forecast those with all inputs, and with each in turn held at its usual value.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.figures import plain
from quorumcast.committee.regressors import categories_of
from quorumcast.data.categories import labels_of
from quorumcast.data.series import Series
from quorumcast.evaluation.scoring import known_ahead
from quorumcast.explaining.effects import medians
from quorumcast.explaining.usual import usual_inputs
from quorumcast.fitting.batch import fit_newcomers
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.subjects import Subject
from quorumcast.header import Header
from quorumcast.records import Record, Roles

HELD_OUT = 0.25  # of a series' rows
MOST_ROWS = 4_000  # the newest, which bounds the work
MOST_WINDOWS = 8
MANY_VALUES = 10  # of a number: with more, its effect may bend, as that of the temperature does


def rank_inputs(fitted: Sequence[FittedSeries], header: Header) -> list[list[dict[str, Any]]]:
    """For each series, its inputs from the most useful down. `worth` is null with too few rows."""
    roles, labels = header.layout.roles, header.layout.labels_by_input
    usual = np.array([usual_inputs(each.series.records[-1], roles).values for each in fitted])
    worths, rankings = _worths([each.series.observed() for each in fitted], usual, header), []
    for values, worth in zip(usual, worths, strict=True):
        rows = [
            {
                "name": name,
                "worth": plain(worth[at]),
                "usual": labels_of(values[[at]], labels[name])[0]
                if name in labels
                else float(values[at]),
            }
            for at, name in enumerate(roles.inputs)
        ]
        rankings.append([rows[at] for at in np.argsort(-worth, kind="stable")])
    return rankings


def _worths(series: Sequence[Series], usual: Floats, header: Header) -> Floats:
    """(n_series, n_inputs), NaN where nothing could be held out."""
    roles, horizon = header.layout.roles, header.options.horizon
    doubled = Roles(
        targets=roles.targets,
        inputs=(*roles.inputs, *(f"|{name}|" for name in roles.inputs)),
        categories=roles.categories and roles.categories + (0,) * len(roles.inputs),
    )
    header = Header(header.options, replace(header.layout, roles=doubled))
    bent = [_with_bends(each, own, roles) for each, own in zip(series, usual, strict=True)]
    firsts = [each.length - int(HELD_OUT * each.length) for each in bent]
    past = [each.until(first) for each, first in zip(bent, firsts, strict=True)]
    worths = np.full(usual.shape, np.nan)
    for place, rival in enumerate(fit_newcomers(past, header)):
        if isinstance(rival, FittedSeries) and (rows := bent[place].length - firsts[place]):
            steps = min(max(horizon, -(-rows // MOST_WINDOWS)), rows)
            cutoffs = np.arange(bent[place].length - steps, firsts[place] - 1, -steps)
            subject = Subject(rival, bent[place], header.options, header.layout, [])
            worths[place] = _worth(subject, cutoffs, steps, usual[place])
    return worths


def _with_bends(series: Series, usual: Floats, roles: Roles) -> Series:
    """The newest rows. After the inputs come their distances from the usual values."""
    record = series.records[-1]
    y, x = record.y[-MOST_ROWS:], record.x[-MOST_ROWS:, : len(usual)]
    bends = [
        not text and len(np.unique(column)) > MANY_VALUES
        for column, text in zip(x.T, categories_of(roles), strict=True)
    ]
    records = (Record(y, np.hstack([x, np.where(bends, np.abs(x - usual), 0)])),)
    return replace(series, records=records, start=series.start + series.length - len(y))


def _worth(subject: Subject, cutoffs: Ints, steps: int, usual: Floats) -> Floats:
    record, count = subject.record, len(usual)
    futures = np.tile([known_ahead(record.x, row, steps) for row in cutoffs], (count + 1, 1, 1, 1))
    for index, value in enumerate(usual):
        futures[index + 1, ..., index], futures[index + 1, ..., count + index] = value, 0
    windows = [replace(subject, series=subject.series.until(row)) for row in cutoffs]
    forecasts = medians(windows * (count + 1), futures.reshape(-1, *futures.shape[2:]))
    actual = record.y[cutoffs[:, None] + np.arange(steps)]
    errors = np.nansum(np.abs(forecasts.reshape(count + 1, -1) - actual.ravel()), axis=1)
    return np.asarray(1 - np.divide(errors[0], errors[1:], np.ones(count), where=errors[1:] > 0))
