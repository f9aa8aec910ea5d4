"""Making histories ready for the members, and saying what was unusual about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.batch import Aligned, Batched
from quorumcast.committee.cleaning.cleaner import Cleaned, Cleaner
from quorumcast.committee.distribution import within
from quorumcast.committee.gaps import columns_of, fill, observed_span
from quorumcast.errors import InvalidData, SeriesTooShort
from quorumcast.notices import Notice
from quorumcast.records import Record, Roles
from quorumcast.stored import Section, Tree

OUTSIDE = 0.1  # of a column's training range, beyond which a value earns a notice
FEWEST_CHECKED = 4  # of the newest rows, for that notice

Notices = list[list[Notice]]  # for each series


class Recent(NamedTuple):
    """The rows of a history that members read, without gaps. The last `skipped` had no target."""

    values: Floats
    skipped: int
    notices: list[Notice]

    @property
    def length(self) -> int:
        return len(self.values) - self.skipped


class Start(NamedTuple):
    """
    rows: the histories, which end at their last targets, and the known drivers after that
    skipped: rows from there that are still history, as their targets are missing
    seen: (n_series, 2, n_columns), the least and greatest values, in training or in the history
    cleaned: what was done to `rows`, and what that says of the steps ahead
    unexplored: (n_series, n_steps), how many trained ranges an input lies outside its own
    """

    rows: Aligned
    skipped: int
    seen: Floats
    notices: Notices
    cleaned: Cleaned | None = None
    unexplored: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class HistorySpec(Batched):
    """
    needed: the fewest rows of history
    depth: the rows that lags read. A seasonal history is extended back to it by its first cycle.
    memory: the most rows that any member reads
    ranges: (n_series, 2, n_columns), the least and greatest values in training
    reach: how many of its trained ranges an input acts beyond it; None for any
    """

    BY_SERIES = ("ranges", "cleaner")

    roles: Roles
    season: int
    needed: int
    depth: int
    memory: int
    ranges: Floats
    cleaner: Cleaner | None = None
    reach: float | None = None

    def recent(self, history: Record, series: int = 0) -> Recent:
        """Refuses a history that is too short, or that lacks a column."""
        past = columns_of(history, self.roles)
        gaps, skipped = np.count_nonzero(np.isnan(past[-self.memory :])), 0
        if gaps:
            span = observed_span(history)
            past, skipped = past[span.start :], len(past) - span.stop
        length, notices = max(len(past) - skipped, 0), list[Notice]()
        if length < self.needed:
            raise SeriesTooShort(needed=self.needed, got=length, what="rows of history")
        past = past[-self.memory - skipped :]
        if gaps:
            past = self._filled(past, series, notices)
        if length < self.depth:
            message = f"the history has {length} rows and the lags read {self.depth}"
            notices.append(Notice("history_extended", f"{message}: its first cycle was repeated"))
            past = np.concatenate([past[np.arange(length - self.depth, 0) % self.season], past])
        return Recent(past, skipped, notices)

    def start(self, recent: Sequence[Recent], futures: Floats, width: int) -> Start:
        """Align histories that skip equally many rows. futures: (n_series, n_steps, n_known)."""
        skipped, known = recent[0].skipped, futures.shape[2]
        values, starts, _ = Aligned.of([each.values for each in recent], width + skipped)
        if known:
            ahead = values[:, -1:].repeat(futures.shape[1], axis=1)
            ahead[:, :, -known:] = futures
            values = np.concatenate([values, ahead], axis=1)
        rows, cleaned = Aligned(values, starts, width), None
        if self.cleaner is not None:
            cleaned = self.cleaner.clean(rows, skipped + futures.shape[1])
            values = cleaned.rows.values
            launch = np.minimum(cleaned.launch, np.maximum(width - self.needed, starts))
            rows = Aligned(values, launch, width)
        past = values[:, :width]
        seen = np.empty((len(values), *self.ranges.shape[1:]))
        np.minimum(np.minimum.reduce(past, 1), self.ranges[:, 0], out=seen[:, 0])
        np.maximum(np.maximum.reduce(past, 1), self.ranges[:, 1], out=seen[:, 1])
        notices = [list(each.notices) for each in recent]
        if values.shape[1] > width or np.count_nonzero(seen != self.ranges):
            newest = values[:, max(width - max(self.needed, FEWEST_CHECKED), 0) :]
            for own, more in zip(notices, self.out_of_range(newest), strict=True):
                own += more
        return Start(rows, skipped, seen, notices, cleaned, self._hold_inputs(rows))

    def _hold_inputs(self, rows: Aligned) -> Floats | None:
        """Keep the inputs within their reach, and say how far out they were."""
        if self.reach is None or not self.roles.inputs:
            return None
        first = len(self.roles.forecast)
        columns = slice(first, first + len(self.roles.inputs))
        inputs, ranges = rows.values[:, :, columns], self.ranges[:, :, columns]
        span = ranges[:, 1:] - ranges[:, :1]
        outside = np.abs(inputs - within(inputs, ranges))[:, rows.end :] / np.where(
            span > 0, span, np.inf
        )
        inputs[:] = within(inputs, ranges + self.reach * (ranges - ranges[:, ::-1]))
        return np.asarray(np.maximum(outside.max(axis=2) - OUTSIDE, 0))

    def start_one(self, history: Record, future: Floats) -> Start:
        """For one history, without padding. future: (n_steps, n_known)."""
        recent = self.recent(history)
        return self.start([recent], future[None], recent.length)

    def out_of_range(self, values: Floats) -> Notices:
        """A notice for each column of `values` (n_series, n_rows, ·) that leaves its range."""
        least, most = values.min(axis=1), values.max(axis=1)
        low, high = self.ranges[:, 0], self.ranges[:, 1]
        margin = OUTSIDE * (high - low)
        notices: Notices = [[] for _ in values]
        outside = (least < low - margin) | (most > high + margin)
        outside[:, len(self.roles.forecast) + np.flatnonzero(self.roles.categories)] = False
        for series, column in np.argwhere(outside).tolist():
            ends = (each[series, column] for each in (least, most, low, high))
            notices[series].append(self._outside(self.roles.columns[column], *ends))
        return notices

    def _outside(self, name: str, least: float, most: float, low: float, high: float) -> Notice:
        if low == high and name in self.roles.drivers:
            message = f"{name!r} was always {low:g} in training, so its other values have no effect"
            return Notice("constant_input", message)
        value = least if low - least > most - high else most
        message = f"{name!r} reaches {value:g}, outside the trained range {low:g} to {high:g}"
        return Notice("out_of_range", message)

    def _filled(self, past: Floats, series: int, notices: list[Notice]) -> Floats:
        missing = np.isnan(past)
        for name, column in zip(self.roles.columns, missing.T, strict=True):
            if column.all():
                raise InvalidData(f"the last {len(past)} rows of history have no value of {name!r}")
        if missing.any():
            message = f"{np.count_nonzero(missing)} missing values in the history were estimated"
            notices.append(Notice("missing_values", message))
        return fill(past, self.season, self.ranges[series].mean(axis=0))

    def to_stored(self) -> Tree:
        return {
            "season": self.season,
            "needed": self.needed,
            "depth": self.depth,
            "memory": self.memory,
            "ranges": self.ranges,
            "cleaner": self.cleaner and self.cleaner.to_stored(),
            "reach": self.reach,
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, roles: Roles) -> Self:
        cleaner = stored.optional("cleaner")
        return cls(
            roles=roles,
            season=stored.value("season", int),
            needed=stored.value("needed", int),
            depth=stored.value("depth", int),
            memory=stored.value("memory", int),
            ranges=stored.floats("ranges", n_series, 2, len(roles.columns)),
            cleaner=Cleaner.from_stored(cleaner, n_series, roles) if cleaner else None,
            reach=stored.value("reach", float | None),
        )
