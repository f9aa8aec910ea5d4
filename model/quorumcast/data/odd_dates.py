"""Finding the appended rows whose date was likely mistyped.

A row is judged against its own series, and against the rest of its table: the stored series and
the other rows that were sent with it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.data.patches import Patch
from quorumcast.data.series import Series, key_of
from quorumcast.data.table_end import YEARS, TableEnd
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.frequency import DAY

# A gap is suspect if a mistyped year or month would explain it. Each pair is the fewest absent
# steps, and the fewest days that they last. Steps that are plain numbers are days, or years.
_YEAR_OR_MONTH = ((3, 360), (27, 27))
# A shorter gap is suspect if it comes after two thirds of the sent rows, and most series end there.
_A_WEEK = ((3, 7),)
# In a list of sales, it is suspect if no series has a row for this many steps, and for twice as
# long as some stored series were ever all silent in their newest steps.
_SHORTEST_SILENCE, _SERIES_SAMPLED, _STEPS_SAMPLED = 7, 50, 400


def odd_dates(
    patches: Mapping[str, Patch],
    known: Mapping[str, Series],
    stored: Mapping[str, Series],
    table_end: Callable[[], TableEnd],
    absent_is_zero: bool,
) -> dict[str, str]:
    """Find the series with a date that needs confirming. Returns the reason, by key.

    known: the stored series of those patches that are not new. stored: all series of the model.
    """
    if not any(_follows_a_gap(patch, known.get(key)) for key, patch in patches.items()):
        return {}
    groups = defaultdict[Calendar, list[Patch]](list)
    for patch in patches.values():
        assert patch.calendar is not None
        groups[patch.calendar].append(patch)
    found: dict[str, str] = {}
    for calendar, own in groups.items():
        table = _SentTable(calendar, own, table_end().newest_tick(calendar))
        suspect_gap = table.suspect_gap(stored if absent_is_zero else None)
        for patch in own:
            key = key_of(patch.id)
            reason = None
            if not absent_is_zero:
                reason = table.year_too_late(patch, known.get(key))
                reason = reason or (_own_gap(patch, known[key]) if key in known else None)
            if not reason and suspect_gap and patch.ticks[-1] >= suspect_gap[1]:
                reason = _describe_gap(calendar, *suspect_gap, "no series has a row")
            if reason:
                found[key] = reason
    return found


def _follows_a_gap(patch: Patch, series: Series | None) -> bool:
    return series is None or absent_steps(patch, series) > 0


def absent_steps(patch: Patch, series: Series) -> int:
    """How many steps between the end of a series and the last of its new rows have no row."""
    ticks, end = patch.ticks, series.start + series.length
    n_new = len(ticks) if ticks[0] >= end else len(ticks) - int(ticks.searchsorted(end))
    return int(ticks[-1]) + 1 - end - n_new if n_new else 0


def widest_gap(patch: Patch, series: Series) -> tuple[int, int]:
    """The ticks on either side of the widest gap from the end of a series on."""
    last = series.start + series.length - 1
    ticks = np.concatenate([[last], patch.ticks[patch.ticks > last]])
    before, after = ticks[int(np.diff(ticks).argmax()) :][:2].tolist()
    return before, after


def _own_gap(patch: Patch, series: Series) -> str | None:
    assert patch.calendar is not None
    if not (absent := absent_steps(patch, series)):
        return None
    gap = widest_gap(patch, series)
    if absent > series.length + len(patch.ticks) or _lasts(patch.calendar, *gap, _YEAR_OR_MONTH):
        return _describe_gap(patch.calendar, *gap, "there is no row")
    return None


def _describe_gap(calendar: Calendar, before: int, after: int, nothing: str) -> str:
    first, last = (calendar.labels(tick, 1)[0] for tick in (before, after))
    steps = f"{after - before - 1:,} steps of {calendar.frequency}"
    return f"{nothing} for {steps}: the gap is from {first} to {last}"


def _lasts(calendar: Calendar, before: int, after: int, limits: Sequence[tuple[int, int]]) -> bool:
    absent = after - before - 1
    first, last = calendar.times_at(np.array([before + 1, after])).tolist()
    if calendar.dated:
        days = (last - first) / DAY
    else:
        days = absent * (365 if calendar.frequency.count == 1 and first in YEARS else 1)
    return any(absent >= steps and days >= least for steps, least in limits)


@dataclass
class _SentTable:
    """The rows that were sent on one calendar. `stored_end` is the stored table's newest tick."""

    calendar: Calendar
    patches: Sequence[Patch]
    stored_end: int | None

    @cached_property
    def _ticks(self) -> Ints:
        return np.sort(np.concatenate([patch.ticks for patch in self.patches]))

    @cached_property
    def _lasts(self) -> Ints:
        return np.sort([patch.ticks[-1] for patch in self.patches])

    @cached_property
    def _gaps(self) -> dict[int, int]:
        """Where no series has a row past the stored end: by the tick after, the one before."""
        last = self._ticks[0] if self.stored_end is None else self.stored_end
        ticks = np.concatenate([[last], self._ticks[self._ticks > last]])
        places = np.flatnonzero(np.diff(ticks) > 1)
        return dict(zip(ticks[places + 1].tolist(), ticks[places].tolist(), strict=True))

    def _few_series_reach(self, tick: int) -> bool:
        return 2 * int(self._lasts.searchsorted(tick)) >= len(self._lasts)

    def suspect_gap(self, sales: Mapping[str, Series] | None) -> tuple[int, int] | None:
        """The first gap in the whole table that a mistyped date would explain.

        sales: the stored series, if they are a list of sales.
        """
        return next(self._suspect_gaps(sales), None)

    def _suspect_gaps(self, sales: Mapping[str, Series] | None) -> Iterator[tuple[int, int]]:
        silence = None
        for after, before in self._gaps.items():
            absent = after - before - 1
            if sales is not None and absent >= _SHORTEST_SILENCE and silence is None:
                silence = _longest_silence(sales)
            usual = silence is not None and absent <= 2 * silence
            rows_before = int(self._ticks.searchsorted(after))
            apart = self._few_series_reach(after) and 3 * rows_before >= 2 * len(self._ticks)
            limits = _A_WEEK if apart and not usual else _YEAR_OR_MONTH
            unusual_silence = silence is not None and absent >= _SHORTEST_SILENCE and not usual
            if unusual_silence or _lasts(self.calendar, before, after, limits):
                yield before, after

    def year_too_late(self, patch: Patch, series: Series | None) -> str | None:
        """A row that stands out past the others, and would fill a hole a year earlier."""
        ticks = patch.ticks
        if len(ticks) < 2 or not self.calendar.dated:
            return None
        end = None if series is None else series.start + series.length
        for row in {len(ticks) - 1, int(np.diff(ticks).argmax()) + 1}:
            tick = int(ticks[row])
            alone = tick in self._gaps or self._few_series_reach(tick) or len(self.patches) == 1
            if not alone or (self.stored_end is not None and tick <= self.stored_end):
                continue
            earlier = self._year_before(tick)
            unfilled = end is not None and earlier >= end
            if earlier in ticks or not (unfilled or tick - ticks[row - 1] > 1):
                continue
            if earlier - 1 in ticks or earlier + 1 in ticks:
                late, hole = (self.calendar.labels(each, 1)[0] for each in (tick, earlier))
                return f"{late} stands apart from the other rows, and {hole} has no row"
        return None

    def _year_before(self, tick: int) -> int:
        time = self.calendar.times_at(np.array([tick])).view("M8[us]")
        month = time.astype("M8[M]")
        earlier = (month - 12).astype("M8[us]") + (time - month.astype("M8[us]"))
        return int(self.calendar.locate(Times(earlier.view(np.int64), True))[0][0])


def _longest_silence(stored: Mapping[str, Series]) -> int:
    """The most steps in a row in which none of the first series sold anything."""
    sold = np.zeros(_STEPS_SAMPLED + 1, bool)  # from the table's end back
    longest = 0
    for key in islice(stored, _SERIES_SAMPLED):
        newest = stored[key].records[-1].y[::-1][:_STEPS_SAMPLED]
        sold[: len(newest)] |= (np.nan_to_num(newest) != 0).any(axis=1)
        longest = max(longest, len(newest))
    return int(np.diff([-1, *np.flatnonzero(sold), longest]).max()) - 1
