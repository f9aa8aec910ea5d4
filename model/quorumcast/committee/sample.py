"""One series' records as a single gapless array, cut into the folds that all members share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quorumcast.committee.task import Bools, Floats, Ints, Record, Roles


@dataclass(frozen=True, kw_only=True)
class Sample:
    """
    values: (n_rows, n_columns): targets, past inputs, inputs, controls
    observed: (n_rows, n_columns), false where a value was filled in
    age: (n_rows,), the number of earlier rows in the same record
    """

    values: Floats
    observed: Bools
    age: Ints
    roles: Roles

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_records(self) -> int:
        return len(self) - int(np.count_nonzero(self.age))

    def longest(self) -> Floats:
        """The values of the longest record."""
        last = int(self.age.argmax())
        return self.values[last - self.age[last] : last + 1]

    def folds(self, count: int) -> Ints:
        """The fold of each row: unbroken blocks with equal numbers of observed targets."""
        seen = self.observed[:, 0].cumsum()
        return np.asarray(np.maximum(seen - 1, 0) * count // int(seen[-1]))

    def origins(self, warm_up: int, most: int) -> Ints:
        """Up to `most` evenly spread rows to forecast from, each with `warm_up` rows before it."""
        rows = np.flatnonzero((self.age >= warm_up) & self.observed[:, 0])
        settled = rows[self.observed[rows - 1, 0]]  # the best origins follow a real observation
        if 4 * len(settled) >= len(rows):
            rows = settled
        if len(rows) <= most:
            return rows
        # One from each stratum, by the golden ratio, so that no season's phase is favoured.
        strata = np.arange(most)
        return np.asarray(
            rows[np.unique(((strata + strata * 0.618034 % 1) * len(rows) / most).astype(int))]
        )

    def ahead(self, origins: Ints, steps: int) -> tuple[Ints, Bools]:
        """The row of each (origin, step), and which of its values may serve as truth."""
        wanted = origins[:, None] + np.arange(steps)
        rows = np.minimum(wanted, len(self) - 1)
        inside = self.age[rows] - self.age[origins, None] == np.arange(steps)
        return rows, self.observed[rows] & inside[:, :, None]


def columns_of(record: Record, roles: Roles) -> Floats:
    """A record's columns in the order of `Roles.columns`."""
    known = len(roles.known)
    return np.concatenate([record.y, record.x[:, known:], record.x[:, :known]], axis=1)


def observed_span(record: Record) -> slice:
    """From the first row with a target to the last."""
    rows = np.flatnonzero(~np.isnan(record.y).all(axis=1))
    return slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) else slice(0, 0)


def gather(records: Sequence[Record], roles: Roles, season: int = 1) -> Sample:
    parts = [columns_of(record, roles)[observed_span(record)] for record in records]
    values = np.concatenate(parts)
    observed = ~np.isnan(values)
    if not observed.all():
        typical = np.nanmean(values, axis=0)
        values = np.concatenate([fill(part, season, typical) for part in parts])
    age = np.concatenate([np.arange(len(part)) for part in parts])
    return Sample(values=values, observed=observed, age=age, roles=roles)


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
