"""One step of a calendar, and the same moment on another calendar."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from quorumcast.data.time.calendar import Calendar, Times


class CalendarStep(NamedTuple):
    """One step of a calendar, by its tick."""

    calendar: Calendar
    tick: int

    @property
    def label(self) -> Any:
        """The step's time, as it is written in `ds`."""
        return self.calendar.labels(self.tick, 1)[0]

    @property
    def time(self) -> Times:
        """The step's local time, with its offset from UTC if that is fixed."""
        own = self.calendar
        fixed = own.offset is not None and not (own.zone and own.by_wall_clock)
        offsets = np.array([own.offset]) if fixed else None
        return Times(own.times_at(np.array([self.tick])), own.dated, offsets, own.zone)

    @property
    def moment(self) -> float:
        """A number that orders the steps of different calendars."""
        return float(self.time.local(0)[0])

    def on(self, calendar: Calendar) -> "CalendarStep | None":
        """The same step on `calendar`, after any clock change. None if their steps differ."""
        return self if calendar is self.calendar else _on(self, calendar)

    def floor_on(self, calendar: Calendar) -> int:
        """The tick of `calendar` at or before this step."""
        return self.tick if calendar is self.calendar else _floor_on(self, calendar)


# The series of a table share a few calendars and ask about the same steps.
@lru_cache(maxsize=1024)
def _on(step: CalendarStep, calendar: Calendar) -> CalendarStep | None:
    if step.calendar == calendar:
        return CalendarStep(calendar, step.tick)
    if step.calendar.frequency != calendar.frequency:
        return None
    ticks, off = calendar.locate(step.time)
    return None if off[0] else CalendarStep(calendar.in_zone_of(step.time), int(ticks[0]))


@lru_cache(maxsize=1024)
def _floor_on(step: CalendarStep, calendar: Calendar) -> int:
    same = step.on(calendar)
    return same.tick if same else int(calendar.floor(step.time)[0])
