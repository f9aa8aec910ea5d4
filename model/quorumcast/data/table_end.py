"""Where a table of many series ends, and what that means for a series whose rows end earlier.

No change stores the table's end. It follows from each series' newest row with a target, so
removing a mistyped row, or undoing it, moves the end back.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from quorumcast.basics.arrays import Bools
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record
from quorumcast.data.changes import Change
from quorumcast.data.series import Series
from quorumcast.data.steps import CalendarStep
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.frequency import Frequency
from quorumcast.errors import InvalidData

YEARS = range(1000, 3000)  # Times that are plain numbers in this range are taken for years.
# A table has a common end if this share of its series end there. A collection of unrelated
# series, each from its own years, has none.
_COMMON_SHARE = 0.25
_FEWEST_STEPS_BEHIND = 3  # A series that is behind by less has only reported late.
_MOST_STEPS_BEHIND = 10_000  # No forecast reaches further than this.


def end_of(series: Series) -> CalendarStep | None:
    """The series' newest row with a target. Zeros for steps without a row do not count."""
    if series.calendar is None:
        return None
    y = series.records[-1].y
    if series.absent is None and y[-1, 0] == y[-1, 0]:
        return CalendarStep(series.calendar, series.start + len(y) - 1)
    known = ~np.isnan(y).all(axis=1)
    rows = np.flatnonzero(known if series.absent is None else known & ~series.absent)
    return CalendarStep(series.calendar, series.start + int(rows[-1])) if len(rows) else None


def count_ends(ends: Iterable[CalendarStep | None]) -> Counter[CalendarStep]:
    """How many series end at each step."""
    steps, counts = list(filter(None, ends)), Counter[CalendarStep]()
    # Many series share one calendar, which is slow to hash, so they are counted by its identity.
    calendars = {id(step.calendar): step.calendar for step in steps}
    for (calendar, tick), count in Counter((id(own), tick) for own, tick in steps).items():
        counts[CalendarStep(calendars[calendar], tick)] += count
    return counts


@dataclass(frozen=True)
class TableEnd:
    """The end of a table, for each time step that its series have.

    newest: the latest end of any series. common: the one that most series share, if there is one.
    unknown: steps that are missing, although those without a row are otherwise zero.
    """

    newest: Mapping[Frequency, CalendarStep] = field(default_factory=dict)
    common: Mapping[Frequency, CalendarStep] = field(default_factory=dict)
    unknown: Sequence[tuple[CalendarStep, Bools]] = ()

    @classmethod
    def of(cls, ends: Iterable[CalendarStep | None]) -> "TableEnd":
        """Find the end of a table from the `end_of` each series."""
        return cls.counted(count_ends(ends))

    @classmethod
    def counted(cls, ends: Counter[CalendarStep], changes: Sequence[Change] = ()) -> "TableEnd":
        """Find the end of a table from how many series end at each step, after `changes`."""
        counts, at = defaultdict[Frequency, Counter[float]](Counter), dict[object, CalendarStep]()
        for step, count in ends.items():
            frequency, moment = step.calendar.frequency, step.moment
            counts[frequency][moment] += count
            at[frequency, moment] = step
        newest = {frequency: at[frequency, max(own)] for frequency, own in counts.items()}
        common = {
            frequency: at[frequency, shared]
            for frequency, own in counts.items()
            if (shared := _common_moment(own)) is not None
            # Other numbers may count the rows of each series, and then say nothing about time.
            and (frequency.unit != "number" or int(shared) in YEARS)
        }
        spans = (span for change in changes for span in change.unknown)
        return cls(
            newest, common, [(span[0], _steps_still_unknown(*span, changes)) for span in spans]
        )

    def newest_tick(self, calendar: Calendar) -> int | None:
        """The newest step of any series with the time step of `calendar`."""
        step = self.newest.get(calendar.frequency)
        return None if step is None else step.floor_on(calendar)

    def has_unknown_from(self, step: CalendarStep) -> bool:
        """Whether this step or a later one is unknown."""
        return any(
            steps[max(step.floor_on(first.calendar) - first.tick, 0) :].any()
            for first, steps in self.unknown
        )

    def extended(self, series: Series) -> Series:
        """Add zeros to a series in a list of sales, from its last row to the table's newest."""
        if series.calendar is None or (newest := self.newest_tick(series.calendar)) is None:
            return series
        absent = series.absent
        own = series.length - (0 if absent is None else int(absent[::-1].argmin()))
        length = max(own, newest + 1 - series.start)
        if length < series.length:
            series = series.until(length)
        elif added := length - series.length:
            absent = np.ones(length, bool)
            absent[: series.length] = False if series.absent is None else series.absent
            series = replace(_padded(series, added, 0.0), absent=absent)
        return self._without_unknown_zeros(series) if self.unknown else series

    def _without_unknown_zeros(self, series: Series) -> Series:
        if series.absent is None or series.calendar is None:
            return series
        unknown = np.zeros(series.length, bool)
        for first, steps in self.unknown:
            rows = np.flatnonzero(steps) + first.floor_on(series.calendar) - series.start
            unknown[rows[(rows >= 0) & (rows < series.length)]] = True
        unknown &= series.absent
        last = series.records[-1]
        records = (*series.records[:-1], Record(np.where(unknown[:, None], np.nan, last.y), last.x))
        return replace(series, records=records, absent=series.absent & ~unknown)

    def steps_behind(self, series: Series) -> int:
        """How far before the table's common end a series has stopped, or 0 if it has not."""
        if not (series.calendar and (end := self.common.get(series.calendar.frequency))):
            return 0
        behind = end.floor_on(series.calendar) + 1 - series.start - series.length
        return behind if behind >= _FEWEST_STEPS_BEHIND and end_of(series) else 0


def _common_moment(counts: Counter[float]) -> float | None:
    moment = max(counts, key=lambda each: (counts[each], each))
    later = sum(count for each, count in counts.items() if each > moment)
    shared = counts[moment] >= _COMMON_SHARE * counts.total() and counts[moment] > later
    return moment if shared else None


def _steps_still_unknown(
    first: CalendarStep, last: CalendarStep, changes: Sequence[Change]
) -> Bools:
    """Which of the steps no list of sales has covered since."""
    unknown = np.ones(max(last.floor_on(first.calendar) + 1 - first.tick, 0), bool)
    for span in (span for change in changes for span in change.reported):
        start, end = (step.floor_on(first.calendar) - first.tick for step in span)
        unknown[max(start, 0) : max(end + 1, 0)] = False
    return unknown


def _padded(series: Series, steps: int, target: float) -> Series:
    last = series.records[-1]
    y = np.concatenate([last.y, np.full((steps, last.y.shape[1]), target)])
    x = np.concatenate([last.x, np.full((steps, last.x.shape[1]), np.nan)])
    return replace(series, records=(*series.records[:-1], Record(y, x)), absent=None)


def up_to_date(series: Series, behind: int) -> tuple[Series, Notice]:
    """Pad a series that has stopped with missing rows up to the table's end, with a notice."""
    assert series.calendar is not None
    last = series.start + series.length - 1
    stopped, end = (CalendarStep(series.calendar, tick).label for tick in (last, last + behind))
    finding = f"its rows stop at {stopped}, {behind:,} steps before the table's end at {end}"
    advice = "append its rows, or retire it if it has ended"
    if behind > _MOST_STEPS_BEHIND:
        raise InvalidData(f"{finding}; {advice}")
    message = f"{finding}, so it is forecast from there as if it had gone on unrecorded; {advice}"
    return _padded(series, behind, np.nan), Notice("series_stopped", message, series.id)
