"""Making a history ready for the members, and saying what was unusual about it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.gaps import columns_of, fill, observed_span
from quorumcast.errors import InvalidData, SeriesTooShort
from quorumcast.notices import Notice
from quorumcast.records import Record, Roles

OUTSIDE = 0.1  # of a column's training range, beyond which a value earns a notice


class Start(NamedTuple):
    """
    values: the history and then the steps ahead, laid out like `TrainingSet.values`
    origin: the first row to forecast
    skipped: rows from there that are still history, as their targets are missing
    seen: (2, n_columns), the least and greatest values, in training or before the origin
    """

    values: Floats
    origin: int
    skipped: int
    seen: Floats
    notices: list[Notice]


@dataclass(frozen=True, kw_only=True)
class HistorySpec:
    """
    needed: the fewest rows of history
    depth: the rows that lags read. A seasonal history is extended back to it by its first cycle.
    memory: the most rows that any member reads
    ranges: (2, n_columns), the least and greatest values in training
    """

    roles: Roles
    season: int
    needed: int
    depth: int
    memory: int
    ranges: Floats

    def start(self, history: Record, future: Floats) -> Start:
        """future: (n_steps, n_known)"""
        past = columns_of(history, self.roles) if history.x.shape[1] else history.y
        notices: list[Notice] = []
        past, origin, skipped = self._recent(history, past, notices)
        if origin < self.depth:
            earlier = np.arange(origin - self.depth, 0) % self.season
            message = f"the history has {origin} rows and the lags read {self.depth}"
            notices.append(Notice("history_extended", f"{message}: its first cycle was repeated"))
            past, origin = np.concatenate([past[earlier], past]), self.depth
        values = past
        if future.shape[1]:
            ahead = np.repeat(past[-1:], len(future), axis=0)
            ahead[:, -future.shape[1] :] = future
            values = np.concatenate([past, ahead])
        both = np.concatenate([values[:origin], self.ranges])
        seen = np.array([np.minimum.reduce(both), np.maximum.reduce(both)])
        if len(values) > origin or seen.tobytes() != self.ranges.tobytes():
            notices += self.out_of_range(values[max(origin - max(self.needed, 4), 0) :])
        return Start(values, origin, skipped, seen, notices)

    def _recent(
        self, history: Record, past: Floats, notices: list[Notice]
    ) -> tuple[Floats, int, int]:
        """The rows that members read, without gaps; the origin among them; the rows after it."""
        gaps, skipped = np.count_nonzero(np.isnan(past[-self.memory :])), 0
        if gaps:
            span = observed_span(history)
            past, skipped = past[span.start :], len(past) - span.stop
        origin = max(len(past) - skipped, 0)
        if origin < self.needed:
            raise SeriesTooShort(needed=self.needed, got=origin, what="rows of history")
        if origin > self.memory:
            past, origin = past[origin - self.memory :], self.memory
        return self._filled(past, notices) if gaps else past, origin, skipped

    def out_of_range(self, values: Floats) -> list[Notice]:
        """A notice for each column of `values` that leaves its training range."""
        notices = []
        seen = zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True)
        for name, (least, most), (low, high) in zip(
            self.roles.columns, seen, self.ranges.T.tolist(), strict=True
        ):
            margin = OUTSIDE * (high - low)
            if least >= low - margin and most <= high + margin:
                continue
            if low == high and name in self.roles.drivers:
                message = (
                    f"{name!r} was always {low:g} in training, so its other values have no effect"
                )
                notices.append(Notice("constant_input", message))
            else:
                value = least if low - least > most - high else most
                message = (
                    f"{name!r} reaches {value:g}, outside the trained range {low:g} to {high:g}"
                )
                notices.append(Notice("out_of_range", message))
        return notices

    def _filled(self, past: Floats, notices: list[Notice]) -> Floats:
        missing = np.isnan(past)
        for name, column in zip(self.roles.columns, missing.T, strict=True):
            if column.all():
                raise InvalidData(f"the last {len(past)} rows of history have no value of {name!r}")
        if missing.any():
            message = f"{np.count_nonzero(missing)} missing values in the history were estimated"
            notices.append(Notice("missing_values", message))
        return fill(past, self.season, self.ranges.mean(axis=0))
