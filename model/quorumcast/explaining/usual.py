"""The value of each input that its effect is measured from."""

from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.regressors import categories_of, sources
from quorumcast.forecasting.fitted import FittedSeries


class UsualInputs(NamedTuple):
    """A series' known inputs on an ordinary day. Both arrays are (n_known,).

    closing: the value at which nothing is sold, or NaN
    """

    values: Floats
    closing: Floats


def usual_inputs(fitted: FittedSeries) -> UsualInputs:
    """The value of each known input on an ordinary day.

    A flag is off, unless that closes the series. Text has its commonest label, and a number its
    median.
    """
    record, categories = fitted.series.records[-1], categories_of(fitted.batch.roles)
    closing, rows = _closing_values(fitted), ~np.isnan(record.y).all(axis=1)
    values = [
        _usual(column[rows & ~np.isnan(column) & (column != closer)], bool(text), closer)
        for column, text, closer in zip(record.x.T, categories, closing, strict=False)
    ]
    return UsualInputs(np.array(values), closing)


def _closing_values(fitted: FittedSeries) -> Floats:
    """The value of each input at which the series is closed, or NaN."""
    cleaner = fitted.batch.history_spec.cleaner
    values = np.full(len(fitted.batch.roles.known), np.nan)
    if cleaner is not None:
        drivers, labels = sources(cleaner.categories)
        closers = cleaner.closers[fitted.index]
        closes = np.where(labels < 0, ~np.isnan(closers), closers == 1)
        values[drivers[closes]] = np.where(labels < 0, closers, labels)[closes]
    return values


def _usual(values: Floats, text: bool, closing: float) -> float:
    """`values` are those of the open rows."""
    if not len(values):
        return 1.0 * (closing == 0 and not text)
    if text:
        return float(np.bincount(values.astype(np.int64) + 1).argmax() - 1)
    if ((values == 0) | (values == 1)).all():
        return float(values.min())
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])
