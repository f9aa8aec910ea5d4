"""A record's rows as members read them: in one order of columns, and without gaps."""

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.records import Record, Roles


def columns_of(record: Record, roles: Roles) -> Floats:
    """A record's columns in the order of `Roles.columns`. A control stays where it was last set."""
    if not record.x.shape[1]:
        return record.y
    known = len(roles.known)
    values = np.concatenate([record.y, record.x[:, known:], record.x[:, :known]], axis=1)
    for column in values.T[values.shape[1] - len(roles.controls) :]:
        stored = ~np.isnan(column)
        if not stored.all():  # before its first value, nothing better is known than that value
            latest = np.maximum.accumulate(np.arange(len(column)) * stored)
            column[:] = column[np.maximum(latest, stored.argmax())]
    return values


def observed_span(record: Record) -> slice:
    """The rows from the first with a target to the last."""
    if len(y := record.y) and y[0, 0] == y[0, 0] and y[-1, 0] == y[-1, 0]:
        return slice(0, len(y))
    rows = np.flatnonzero(~np.isnan(y).all(axis=1))
    return slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) else slice(0, 0)


def fill(values: Floats, season: int, typical: Floats) -> Floats:
    """Interpolate each column's gaps around its seasonal pattern; an empty one is `typical`."""
    filled = values.copy()
    rows = np.arange(len(values))
    for column, default in zip(filled.T, typical, strict=True):
        seen = ~np.isnan(column)
        if seen.all():
            continue
        if not seen.any():
            column[:] = default
            continue
        pattern = np.zeros(len(rows))
        if season > 1 and seen.sum() >= 2 * season:
            line = np.polyval(np.polyfit(rows[seen], column[seen], 1), rows[seen])
            phase = rows % season
            sums = np.bincount(phase[seen], column[seen] - line, season)
            pattern = (sums / np.maximum(np.bincount(phase[seen], minlength=season), 1))[phase]
        between = np.interp(rows, rows[seen], (column - pattern)[seen]) + pattern
        column[~seen] = np.clip(between, column[seen].min(), column[seen].max())[~seen]
    return filled
