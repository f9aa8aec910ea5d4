"""The value of each input that its effect is measured from."""

from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Bools, Floats
from quorumcast.committee.regressors import categories_of
from quorumcast.records import Record, Roles

CLOSED = 0.95  # of the rows at a value: with so many zeros, that value closes the series


class Usual(NamedTuple):
    """(n_known,) each. closing: the value of a flag at which nothing is sold, or NaN."""

    values: Floats
    closing: Floats


def usual_inputs(record: Record, roles: Roles) -> Usual:
    """A flag is off, unless that closes the series. Text is its commonest, a number its median."""
    idle, rows = (record.y == 0).all(axis=1), ~np.isnan(record.y).all(axis=1)
    pairs = [
        _usual(column[kept], idle[kept], bool(text))
        for column, text in zip(record.x.T, categories_of(roles), strict=False)
        for kept in [rows & ~np.isnan(column)]
    ]
    return Usual(*np.array(pairs).reshape(-1, 2).T)


def _usual(values: Floats, idle: Bools, text: bool) -> tuple[float, float]:
    if not len(values):
        return 0.0, np.nan
    if text:
        return float(np.bincount(values.astype(np.int64) + 1).argmax() - 1), np.nan
    if not ((values == 0) | (values == 1)).all():
        middle = (len(values) - 1) // 2
        return float(np.partition(values, middle)[middle]), np.nan
    if values.all() or not values.any():
        return float(values[0]), np.nan
    for closing in (0.0, 1.0):
        if idle[values == closing].mean() >= CLOSED > idle[values != closing].mean():
            return 1 - closing, closing
    return 0.0, np.nan
