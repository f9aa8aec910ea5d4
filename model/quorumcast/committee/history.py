"""Making histories ready for the members, and saying what was unusual about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record, Roles
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.batch import Aligned, Batched
from quorumcast.committee.cleaning.cleaner import Cleaned, Cleaner
from quorumcast.committee.distribution import within
from quorumcast.committee.gaps import columns_of, fill, observed_span
from quorumcast.errors import InvalidData, SeriesTooShort

OUTSIDE = 0.1  # A value earns a notice beyond this share of its column's trained range.
MIN_ROWS_CHECKED = 4  # So many of the newest rows, at least, are checked for that notice.
# Cleaning reads so many years, to ask whether something odd came at the same time before.
YEARS_CLEANED = 3.1

Notices = list[list[Notice]]  # for each series

_RETURNS = Notice(
    "returns",
    'a few negative values were read as returns, and count as zero; `floor="none"` keeps them',
)


class Recent(NamedTuple):
    """The newest rows of one history, with their gaps filled.

    seen: (n_rows, n_targets), false where a target was filled in
    skipped: how many of the last rows had no target
    """

    values: Floats
    seen: Bools
    skipped: int
    notices: list[Notice]

    @property
    def length(self) -> int:
        return len(self.values) - self.skipped


class Risks(NamedTuple):
    """What a batch of histories leaves open about the steps ahead. Arrays are (n_series, n_steps).

    closed, out: the chances that a step is closed, and that a run of zeros goes on
    level: (n_series, n_targets), on the cleaner's scale, the error if the last rows were misread
    unexplored: how many trained ranges an input lies outside its own
    untried_effect: with a last axis for the targets, what the inputs' effects would add out there
    """

    closed: Floats
    out: Floats
    level: Floats
    unexplored: Floats
    untried_effect: Floats


class Start(NamedTuple):
    """A batch of histories, prepared for the members of the local ensemble.

    rows: the histories, which end at their last targets, and the known drivers after that
    skipped: rows from there that are still history, as their targets are missing
    usual: (n_series, 2, n_targets), the least and greatest values, in training or in the history
    cleaned: what was done to `rows`
    """

    rows: Aligned
    skipped: int
    usual: Floats
    notices: Notices
    cleaned: Cleaned | None
    risks: Risks


@dataclass(frozen=True, kw_only=True)
class HistorySpec(Batched):
    """How a batch of series reads its histories.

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

    @property
    def rows_read(self) -> int:
        """The most rows of history that the members or the cleaning read."""
        return max(self.memory, int(YEARS_CLEANED * self.cleaner.year) if self.cleaner else 0)

    def recent(self, history: Record, series: int = 0) -> Recent:
        """Refuses a history that is too short, or that lacks a column."""
        past, most = columns_of(history, self.roles), self.rows_read
        gaps, skipped = np.count_nonzero(np.isnan(past[-most:])), 0
        if gaps:
            span = observed_span(history)
            past, skipped = past[span.start :], len(past) - span.stop
        length, notices = max(len(past) - skipped, 0), list[Notice]()
        if length < self.needed:
            raise SeriesTooShort(needed=self.needed, got=length, what="rows of history")
        past = past[-most - skipped :]
        seen = ~np.isnan(past[:, : len(self.roles.targets)])
        if gaps:
            past = self._filled(past, series, notices)
        if length < self.depth:
            message = f"the history has {length} rows and the lags read {self.depth}"
            notices.append(Notice("history_extended", f"{message}: its first cycle was repeated"))
            first_cycle = np.arange(length - self.depth, 0) % self.season
            past, seen = (np.concatenate([each[first_cycle], each]) for each in (past, seen))
        return Recent(past, seen, skipped, notices)

    def start(self, recent: Sequence[Recent], futures: Floats, width: int) -> Start:
        """Align and clean histories that skip equally many rows.

        futures: (n_series, n_steps, n_known)
        """
        skipped, (count, steps, known) = recent[0].skipped, futures.shape
        values, starts, _ = Aligned.of([each.values for each in recent], width + skipped)
        if known:
            ahead = values[:, -1:].repeat(steps, axis=1)
            ahead[:, :, -known:] = futures
            values = np.concatenate([values, ahead], axis=1)
        rows, cleaned, n_targets = Aligned(values, starts, width), None, len(self.roles.targets)
        notices = [list(each.notices) for each in recent]
        never, level = np.zeros((count, steps)), np.zeros((count, n_targets))
        risks = Risks(never, never, level, never, never[:, :, None])
        if self.cleaner is not None:
            seen = np.zeros((count, width, n_targets), dtype=bool)
            for flags, each, first in zip(seen, recent, starts.tolist(), strict=True):
                flags[first:] = each.seen[: width - first]
            negative = (values[:, :width, 0] < 0) & seen[:, :, 0]
            cleaned = self.cleaner.clean(rows, seen, skipped + steps, self._limits)
            for series in set((negative & (cleaned.given == 0)).nonzero()[0].tolist()):
                notices[series].append(_RETURNS)
            values, lifecycle = cleaned.rows.values, cleaned.lifecycle
            launch = np.minimum(lifecycle.launch, np.maximum(width - self.needed, starts))
            rows = Aligned(values, np.maximum(launch, starts), width)
            closed, out = lifecycle.closed_ahead[:, skipped:], lifecycle.out_ahead[:, skipped:]
            risks = risks._replace(closed=closed, out=out, level=cleaned.level_risk)
        past = values[:, :width]
        spanned = np.empty((count, *self.ranges.shape[1:]))
        np.minimum(np.minimum.reduce(past, 1), self.ranges[:, 0], out=spanned[:, 0])
        np.maximum(np.maximum.reduce(past, 1), self.ranges[:, 1], out=spanned[:, 1])
        if known or np.count_nonzero(spanned != self.ranges):
            for own, more in zip(notices, self._newest_out_of_range(rows, cleaned), strict=True):
                own += more
        if self._limits is not None:
            risks = self._with_inputs_ahead(risks, values[:, width + skipped :], cleaned)
            values[:] = within(values, self._limits)
        return Start(rows, skipped, spanned[:, :, :n_targets], notices, cleaned, risks)

    @cached_property
    def _limits(self) -> Floats | None:
        """Like `ranges`: the values beyond which an input has no further effect."""
        if self.reach is None or not self.roles.inputs:
            return None
        limits = np.tile([[-np.inf], [np.inf]], (len(self.ranges), 1, self.ranges.shape[2]))
        ranges = self.ranges[:, :, self._inputs]
        limits[:, :, self._inputs] = ranges + self.reach * (ranges - ranges[:, ::-1])
        return limits

    @property
    def _inputs(self) -> slice:
        """The inputs' places among the columns."""
        return slice(len(self.roles.forecast), len(self.roles.forecast) + len(self.roles.inputs))

    def _with_inputs_ahead(self, risks: Risks, ahead: Floats, cleaned: Cleaned | None) -> Risks:
        """Add how far the inputs in the rows `ahead` lie outside their trained ranges."""
        assert self._limits is not None
        outwards = self.ranges - self.ranges[:, ::-1]
        inside = within(ahead, self.ranges + OUTSIDE * outwards)
        distances = np.abs(ahead - inside)[:, :, self._inputs]
        distances[:, :, np.flatnonzero(self.roles.categories)] = 0
        if not distances.any():
            return risks
        spans = outwards[:, 1:, self._inputs]
        risks = risks._replace(unexplored=(distances / np.where(spans > 0, spans, np.inf)).max(2))
        if cleaned is None:
            return risks
        held, cleaners = within(ahead, self._limits), (cleaned.cleaner, *cleaned.cleaner.others)
        effects = [own.driven(held) - own.driven(inside) for own in cleaners]
        return risks._replace(untried_effect=np.stack(effects, axis=2))

    def _newest_out_of_range(self, rows: Aligned, cleaned: Cleaned | None) -> Notices:
        first = max(rows.end - max(self.needed, MIN_ROWS_CHECKED), 0)
        newest = rows.values[:, first:].copy()
        real = np.zeros(newest.shape[:2], dtype=bool)
        real[:, : rows.end - first] = True if cleaned is None else cleaned.kept[:, first:]
        # A target that was bridged, or that lies ahead, is no observation.
        targets = slice(len(self.roles.targets))
        np.copyto(newest[:, :, targets], self.ranges[:, :1, targets], where=~real[:, :, None])
        return self.out_of_range(newest)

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
            season=stored.count("season", least=1),
            needed=stored.count("needed", least=1),
            depth=stored.count("depth"),
            memory=stored.count("memory", least=1),
            ranges=stored.finite("ranges", n_series, 2, len(roles.columns)),
            cleaner=Cleaner.from_stored(cleaner, n_series, roles) if cleaner else None,
            reach=stored.number("reach", least=0) if stored.has("reach") else None,
        )
