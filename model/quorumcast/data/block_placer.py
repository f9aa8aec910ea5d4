"""Placing many series at once: the calendar that one has shown is tried on all the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.grid import Placer, RegularRows
from quorumcast.data.groups import RowBlock
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.frequency import HOUR

# With more of its steps absent, a series may have a calendar of its own, such as six days a week.
_MOST_ABSENT = 0.1
# Calendars are no longer tried once this many have each suited less than that share of a block.
_MOST_MISSES, _FEWEST_SUITED = 3, 0.05


class BlockPlacer:
    """A placer for all series of a block, with the results that `Placer.place` would give.

    likes: for each series, the calendar whose step it must have, if any
    """

    def __init__(self, placer: Placer, block: RowBlock, likes: Sequence[Calendar | None]) -> None:
        self.placer, self.block, self.likes = placer, block, likes
        self.calendars: dict[int, tuple[Calendar, Ints, int | None]] = {}
        shareable = len(likes) > 1 and not (placer.options.resample or block.rows.facts.extent)
        self.pending = block.ordinary.copy() if shareable else np.zeros(len(likes), bool)
        self.misses = 0 if shareable else _MOST_MISSES

    def place(self, index: int, notices: list[Notice]) -> RegularRows:
        """The regular rows of one series."""
        block, like = self.block, self.likes[index]
        if shared := self.calendars.pop(index, None):
            calendar, ticks, start = shared
            span = block.spans[index]
            if start is not None:
                return RegularRows(block.rows.values[span], calendar, start)
            rows = block.rows_of(index)
            return self.placer.spread(rows, rows.values, calendar, ticks[span], notices)
        if block.rows.times is None and self.pending[index]:
            return RegularRows(block.rows.values[block.spans[index]])
        self.pending[index] = False
        grid = self.placer.place(block.rows_of(index), notices, like)
        if grid.calendar and block.rows.times and self.misses < _MOST_MISSES and self.pending.any():
            self._offer(grid.calendar, block.rows.times, like)
        return grid

    def _offer(self, calendar: Calendar, times: Times, like: Calendar | None) -> None:
        block = self.block
        ticks, off = replace(calendar, slack=min(calendar.slack, HOUR)).locate(times)
        firsts, lasts, sizes = block.edges[:-1], block.edges[1:] - 1, np.diff(block.edges)
        lengths = ticks[lasts] - ticks[firsts] + 1
        suited = self.pending & self._like(like) & (lengths - sizes < _MOST_ABSENT * lengths)
        suited &= ~block.any_of(off | (block.steps(ticks, 1) < 1))
        if calendar.dated:  # The newest row sets a calendar's time of day and its offset.
            suited &= calendar.times_at(ticks[lasts]) == times.values[lasts]
        starts, whole = ticks[firsts].tolist(), (lengths == sizes).tolist()
        for index in np.flatnonzero(suited).tolist():
            self.calendars[index] = calendar, ticks, starts[index] if whole[index] else None
        self.pending &= ~suited
        self.misses += suited.mean() < _FEWEST_SUITED

    def _like(self, like: Calendar | None) -> Bools:
        """The series whose calendars differ from `like` in their origin at most."""
        if not any(self.likes):
            return np.ones(len(self.likes), bool)
        distinct = {id(each): each for each in self.likes}
        kind = like and replace(like, origin=0)
        same = {key: (each and replace(each, origin=0)) == kind for key, each in distinct.items()}
        return np.array([same[id(each)] for each in self.likes])
