"""One series' records as a single gapless array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.records import Record, Roles
from quorumcast.committee.gaps import columns_of, fill, observed_span
from quorumcast.fitting.prepare.origins import rows_ahead, spread_origins


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """The rows that one series is fitted to.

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

    def longest(self) -> "TrainingSet":
        """The longest record alone."""
        last = int(self.age.argmax())
        rows = slice(last - self.age[last], last + 1)
        return replace(
            self, values=self.values[rows], observed=self.observed[rows], age=self.age[rows]
        )

    def origins(self, warm_up: int, most: int) -> Ints:
        """Up to `most` evenly spread rows to forecast from, each with `warm_up` rows before it."""
        rows, real = spread_origins(self.age[None] >= warm_up, self.observed[None, :, 0], most)
        return np.asarray(rows[real])

    def ahead(self, origins: Ints, steps: int) -> tuple[Ints, Bools]:
        """The row of each (origin, step), and which of its values may serve as truth."""
        rows, usable = rows_ahead(self.age[None], self.observed[None], origins[None], steps)
        return rows[0], usable[0]


def gather(records: Sequence[Record], roles: Roles, season: int = 1) -> TrainingSet:
    """Join a series' records, and fill their gaps around the `season`."""
    parts = [columns_of(record, roles)[observed_span(record)] for record in records]
    values = np.concatenate(parts)
    observed = ~np.isnan(values)
    if not observed.all():
        typical = np.nanmean(values, axis=0)
        values = np.concatenate([fill(part, season, typical) for part in parts])
    age = np.concatenate([np.arange(len(part)) for part in parts])
    return TrainingSet(values=values, observed=observed, age=age, roles=roles)
