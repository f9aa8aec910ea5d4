"""A calendar numbers the steps of a series. Step numbers are called ticks.

Dates are held as microseconds of local time since 1970, so years before 1900 need no special case.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import Bools, Ints
from quorumcast.data.time.frequency import DAY, EVERY_DAY, HALF_MONTH, SECOND, WEEK, Frequency

MONTH = 2_629_746 * SECOND  # the Gregorian mean
MONTH_END = 31  # As a calendar's `day`, this is the last day of each month.
SHORTEST_MONTH = 28  # A later day of the month is missing from some months.
NO_TIME = np.iinfo(np.int64).min
_UNIT_LENGTHS = {"number": 1, "clock": 1, "day": DAY, "month": MONTH}
_MANY_TICKS = 1_000  # Among more ticks than this, each distinct one is dated only once.
_MAX_CACHED_LABELS = 200  # Only runs as short as a horizon are worth caching.
_MAX_RUN_TICK = 2**40  # The quick test of a run leaves later ticks to the one that cannot overflow.
_MAX_TICK = 1e18  # A tick is clipped to this, so that it fits into 64 bits.
_EPOCH = datetime(1970, 1, 1)
_LAST_DATETIME = 2_930_000 * DAY  # late in the 9900s, where Python's datetime ends


def weekday_of(days: Ints) -> Ints:
    """The weekday, from Monday as 0, of days counted from 1970, which began on a Thursday."""
    return (days + 3) % 7


@dataclass(slots=True)
class Times:
    """A column of times: plain numbers, or local times with their offsets from UTC if known."""

    values: NDArray[Any]
    dated: bool = False
    offsets: Ints | None = None
    zone: str | None = None

    def __getitem__(self, rows: Ints | slice) -> "Times":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Times(self.values[rows], self.dated, offsets, self.zone)

    def local(self, offset: int | None) -> NDArray[Any]:
        """The times as a clock `offset` ahead of UTC shows them."""
        if offset is None or self.offsets is None:
            return self.values
        return np.asarray(self.values - self.offsets + offset)

    def distinct(self) -> "Times":
        """Each moment once, in order."""
        if self.offsets is None:
            return Times(np.sort(np.unique(self.values, sorted=False)), self.dated)
        return self[np.unique(self.local(0), return_index=True)[1]]

    @property
    def newest_offset(self) -> int | None:
        """The offset from UTC of the latest time."""
        return None if self.offsets is None else int(self.offsets[self.local(0).argmax()])


@dataclass(frozen=True)
class Calendar:
    """A sequence of evenly spaced times, each with a whole number as its tick.

    origin: the time of tick 0.
    slack: how far a time may be from its tick: an hour for a clock change, days for a holiday.
    day, rolled: for months, the day of the month, and whether it moves off weekends.
        Half months fall on the 1st and on `day`, or on the 15th and the month's end.
    offset, zone: local time's lead over UTC, and the time zone's name where it is known.
    """

    frequency: Frequency
    origin: int | float
    slack: int | float = 0
    day: int = 1
    rolled: bool = False
    offset: int | None = None
    zone: str | None = None

    @property
    def dated(self) -> bool:
        """Whether the times are dates, not plain numbers."""
        return self.frequency.unit != "number"

    @property
    def by_wall_clock(self) -> bool:
        """Whether steps keep their local time when the clocks change."""
        return self.frequency.unit in ("day", "month") or bool(self.frequency.slots)

    def times_at(self, ticks: Ints) -> NDArray[Any]:
        """The time of each tick."""
        if slots := self.frequency.slots:
            weeks, slot = np.divmod(ticks, len(slots))
            return np.asarray(self.origin + weeks * WEEK + np.array(slots)[slot] * self._step)
        if self.frequency.unit != "month" and self.frequency.weekmask == EVERY_DAY:
            return self.origin + ticks * self._step
        if len(ticks) > _MANY_TICKS and 2 * np.ptp(ticks) < len(ticks):
            low = ticks.min()
            return np.asarray(self._dates_at(np.arange(low, ticks.max() + 1))[ticks - low])
        return self._dates_at(ticks)

    def _dates_at(self, ticks: Ints) -> Ints:
        unit, count, weekmask = self.frequency.unit, self.frequency.count, self.frequency.weekmask
        first, time_of_day = divmod(int(self.origin), DAY)
        start, steps = np.datetime64(first, "D"), ticks * int(count)
        if unit == "day":
            days = np.busday_offset(start, steps, roll="backward", weekmask=weekmask)
        elif self.frequency == HALF_MONTH:
            days = self._half_months(start, ticks)
        else:
            days = self._days_of(start.astype("M8[M]") + steps)
        return np.asarray(days.view(np.int64) * DAY + time_of_day)

    def _half_months(self, start: np.datetime64, ticks: Ints) -> NDArray[np.datetime64]:
        month, early = start.astype("M8[M]"), 14 if self.day == MONTH_END else 0
        months, late = np.divmod(ticks + (start > month.astype("M8[D]") + early + 7), 2)
        return np.where(
            late, self._days_of(month + months), (month + months).astype("M8[D]") + early
        )

    def _days_of(self, months: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
        days = months.astype("M8[D]") + (self.day - 1)
        if self.day > SHORTEST_MONTH:
            days = np.minimum(days, (months + 1).astype("M8[D]") - 1)
        if self.rolled:
            days = np.busday_offset(
                days, 0, roll="backward" if self.day > SHORTEST_MONTH else "forward"
            )
        return np.asarray(days)

    def locate(self, times: Times) -> tuple[Ints, Bools]:
        """Each time's nearest tick, and whether the time is too far from it."""
        values = times.values if self.frequency.slots else times.local(self.offset)
        ticks = self._nearest(values)
        exact = self.times_at(ticks)
        return ticks, np.abs(exact - values) > self.slack if self.slack else exact != values

    def start_of_run(self, times: Times) -> int | None:
        """The first tick of `times`, if they are exactly the consecutive steps from there."""
        if times.offsets is not None or self.frequency.weekmask != EVERY_DAY:
            return None
        if self.frequency.slots:
            return None
        start = round((times.values[0].item() - self.origin) / self._step)
        if abs(start) > _MAX_RUN_TICK:
            return None
        run = self.times_at(np.arange(start, start + len(times.values)))
        return start if run.tobytes() == times.values.tobytes() else None

    @property
    def _step(self) -> int | float:
        """The length of a step; for months, the mean."""
        return self.frequency.count * _UNIT_LENGTHS[self.frequency.unit]

    def floor(self, times: Times) -> Ints:
        """The tick at or before each time."""
        values = times.values if self.by_wall_clock else times.local(self.offset)
        ticks = self._nearest(values)
        ticks -= self.times_at(ticks) > values + self.slack
        return ticks

    def _nearest(self, values: NDArray[Any]) -> Ints:
        step, count, weekmask = self._step, self.frequency.count, self.frequency.weekmask
        if slots := self.frequency.slots:
            weeks, within = np.divmod(values - self.origin, WEEK)
            before = np.searchsorted(np.array(slots) * step, within, side="right") - 1
            return np.asarray(weeks * len(slots) + before)
        if weekmask != EVERY_DAY:
            first, time_of_day = divmod(int(self.origin), DAY)
            days = ((values - time_of_day + DAY // 2) // DAY).view("M8[D]")
            open_days = np.busday_count(np.datetime64(first, "D"), days, weekmask)
            return np.asarray(open_days // int(count))
        if isinstance(step, int) and isinstance(self.origin, int) and values.dtype.kind == "i":
            return np.asarray((values - (self.origin - step // 2)) // step)
        ticks: Ints = (
            np.rint((values - self.origin) / step).clip(-_MAX_TICK, _MAX_TICK).astype(np.int64)
        )
        return ticks

    def in_zone_of(self, times: Times) -> Self:
        """The same steps, told in the offset of the newest of `times`."""
        offset = times.newest_offset
        if offset is None or self.offset is None or offset == self.offset or self.zone:
            return self
        if self.frequency.slots:
            return replace(self, offset=offset)
        # A day starts at the same local time after a clock change. An hour does not move.
        keeps_local_time = abs(offset - self.offset) <= self.slack
        if not keeps_local_time and self.frequency.unit != "clock":
            return self
        shift = 0 if keeps_local_time else offset - self.offset
        return replace(self, origin=self.origin + shift, offset=offset)

    def labels(self, start: int, count: int) -> list[Any]:
        """The `ds` values of `count` ticks from `start`: numbers, or ISO text."""
        if self.dated:
            # The series of a model mostly share their calendar, and so their next dates.
            stamps = _recent_stamps if count <= _MAX_CACHED_LABELS else Calendar._stamps
            return list(stamps(self, start, count))
        step = self.frequency.count
        numbers = [self.origin + tick * step for tick in range(start, start + count)]
        return numbers if isinstance(numbers[0], int) else [float(f"{v:.14g}") for v in numbers]

    def _stamps(self, start: int, count: int) -> list[str]:
        step = self.frequency.count
        values = self.times_at(np.arange(start, start + count))
        if self.zone and values[-1] < _LAST_DATETIME:
            return [self._in_zone(value, ZoneInfo(self.zone)) for value in values.tolist()]
        if self.frequency.unit != "clock" and self.origin % DAY == 0 and self.offset is None:
            return list(np.datetime_as_string((values // DAY).view("M8[D]")).tolist())
        whole = self.origin % SECOND == 0 and (self.frequency.unit != "clock" or step % SECOND == 0)
        stamps = np.datetime_as_string(values.view("M8[us]"), "s" if whole else "us").tolist()
        suffix = _EPOCH.replace(tzinfo=self._fixed_zone()).isoformat()[19:]
        return [stamp + suffix for stamp in stamps]

    def _fixed_zone(self) -> timezone | None:
        return None if self.offset is None else timezone(timedelta(microseconds=self.offset))

    def _in_zone(self, value: int, zone: ZoneInfo) -> str:
        local = _EPOCH + timedelta(microseconds=value)
        if self.slack or self.by_wall_clock:
            return local.replace(tzinfo=zone).isoformat()
        return local.replace(tzinfo=self._fixed_zone()).astimezone(zone).isoformat()


_recent_stamps = lru_cache(maxsize=256)(Calendar._stamps)
