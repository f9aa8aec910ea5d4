"""One series' records as a single gapless array, cut into the folds that all members share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.committee.gaps import columns_of, fill, observed_span
from quorumcast.records import Record, Roles


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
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


def gather(records: Sequence[Record], roles: Roles, season: int = 1) -> TrainingSet:
    parts = [columns_of(record, roles)[observed_span(record)] for record in records]
    values = np.concatenate(parts)
    observed = ~np.isnan(values)
    if not observed.all():
        typical = np.nanmean(values, axis=0)
        values = np.concatenate([fill(part, season, typical) for part in parts])
    age = np.concatenate([np.arange(len(part)) for part in parts])
    return TrainingSet(values=values, observed=observed, age=age, roles=roles)
