"""Finding the calendar of some times: candidates are tried from the strictest to the loosest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import Ints
from quorumcast.data.time.calendar import MONTH, MONTH_END, Calendar, Times, weekday_of
from quorumcast.data.time.frequency import (
    DAY,
    FIRST_MONDAY,
    HALF_MONTH,
    HOUR,
    SATURDAY,
    WEEKDAYS,
    Frequency,
)
from quorumcast.errors import InvalidOption

# Times written with few decimals, such as 1749.04 and 1749.13, miss their step by this share.
_ROUNDING = 0.15
# A pay day that falls on a weekend moves this far.
_OFF_WEEKEND = 2 * DAY + HOUR
# A gap is common if it occurs at least this share as often as the commonest.
_COMMON_GAP_SHARE = 0.25
_RECENT_TIMES = 50  # So many of the newest times set a calendar's phase.
# Steps may be months if the typical gap is at least this long, and half months within this range.
_MIN_MONTH_GAP, _HALF_MONTH_GAPS = 26 * DAY, (13 * DAY, 17 * DAY)
_MIN_SHIFTING_STEP = 3 * HOUR  # Only steps this long can be told from a clock change.
# A date that is late in its month stands for the month's end: from this day on if it was moved off
# a weekend, and from the second if it is only the median of dates that wander.
_ROLLED_MONTH_END, _LOOSE_MONTH_END = 26, 28
_LOOSE_SLACK = 6 * DAY  # The first Friday of a month moves by up to this much.


def infer_calendar(times: Times, frequency: Frequency | None) -> tuple[Calendar, Ints, int | None]:
    """The best calendar, each time's tick, and the first row that is off it, if any is."""
    offset = times.newest_offset
    values = times.local(offset)
    if not (values[1:] > values[:-1]).all():
        values = np.unique(values)
    frequency = _usable_frequency(frequency, times)
    misfits = []
    for calendar in (_dated if times.dated else _numbered)(values, frequency):
        if offset is not None:
            calendar = replace(calendar, offset=offset, zone=times.zone)
        ticks, off = calendar.locate(times)
        if not off.any():
            return calendar, ticks, None
        misfits.append((calendar, ticks, off))
    calendar, ticks, off = min(misfits, key=lambda misfit: int(misfit[2].sum()))
    return calendar, ticks, int(off.argmax())


def bins(times: Times, frequency: Frequency) -> Calendar:
    """A calendar to resample into: its steps start on round times, Mondays or first days."""
    if _usable_frequency(frequency, times) is None:
        raise InvalidOption("freq: to resample a numeric time column, give a number such as '10'")
    if frequency == HALF_MONTH:
        return Calendar(frequency, 0, day=16, offset=times.newest_offset, zone=times.zone)
    weekly = frequency.unit == "day" and frequency.count % 7 == 0
    # 0.3 / 0.1 falls just short of 3.
    slack = 1e-9 * frequency.count if isinstance(frequency.count, float) else 0
    origin = FIRST_MONDAY if weekly else 0
    return Calendar(frequency, origin, slack, offset=times.newest_offset, zone=times.zone)


def _usable_frequency(frequency: Frequency | None, times: Times) -> Frequency | None:
    """The frequency, unless it only says what a numbered step means, such as a month."""
    if frequency is None or times.dated == (frequency.unit != "number"):
        return frequency
    if times.dated:
        raise InvalidOption(f"freq: '{frequency}' needs a unit, as in 15min, since `ds` has dates")
    return None


def _usual_step(gaps: NDArray[Any]) -> int:
    """The smallest common gap. A stray time is too rare to set it."""
    if not len(gaps) or gaps.min() == gaps.max():
        return max(int(gaps[0]), 1) if len(gaps) else 1
    sizes, counts = np.unique(gaps, return_counts=True)
    return max(int(sizes[(counts >= _COMMON_GAP_SHARE * counts.max()).argmax()]), 1)


def _latest_on_grid(values: Ints, step: int) -> int:
    """The latest value among those with the most common remainder, so that strays stand out."""
    recent = values[-_RECENT_TIMES:]
    phases = recent % step
    if (phases == phases[-1]).all():
        return int(recent[-1])
    distinct, counts = np.unique(phases, return_counts=True)
    return int(recent[phases == distinct[counts.argmax()]][-1])


def _numbered(values: NDArray[Any], frequency: Frequency | None) -> Iterator[Calendar]:
    gaps = np.diff(values)
    if values.dtype.kind == "i" and (frequency is None or isinstance(frequency.count, int)):
        count = int(frequency.count) if frequency else _usual_step(gaps)
        yield Calendar(Frequency("number", count), _latest_on_grid(values, count))
        return
    step = float(frequency.count) if frequency else 1.0
    if frequency is None and len(gaps):
        step = float(f"{gaps.sum() / np.rint(gaps / np.median(gaps)).sum():.12g}")
    yield Calendar(Frequency("number", step), float(values[-1]), _ROUNDING * step)


def _dated(values: Ints, frequency: Frequency | None) -> Iterator[Calendar]:
    gaps = np.diff(values)
    if frequency is None:
        typical = np.partition(gaps, len(gaps) // 2)[len(gaps) // 2] if len(gaps) else DAY
        if typical < DAY - HOUR:
            frequency = Frequency("clock", _usual_step(gaps))
        else:
            yield from _days_or_months(values, gaps, monthly=typical >= _MIN_MONTH_GAP)
            return
    if frequency.unit == "clock":
        clock = Calendar(frequency, _latest_on_grid(values, int(frequency.count)))
        yield clock
        if frequency.count >= _MIN_SHIFTING_STEP and _moved_by_an_hour(values, clock):
            yield replace(clock, origin=int(values[-1]), slack=HOUR)
    elif frequency == HALF_MONTH:
        yield from _half_months(values, HOUR)
        yield from _half_months(values, _OFF_WEEKEND)
    elif frequency.unit == "day":
        yield from _days(values, frequency)
    else:
        yield from _months(values, frequency)
        yield _loose_months(values, frequency)


def _moved_by_an_hour(values: Ints, clock: Calendar) -> bool:
    """Whether the times keep their phase but for long stretches, as over a clock change."""
    changes = np.diff(values % clock.frequency.count)
    rare = np.count_nonzero(changes) <= 1 + np.ptp(values) // MONTH
    return bool(rare and not (changes % HOUR).any())


def _days_or_months(values: Ints, gaps: Ints, *, monthly: bool) -> Iterator[Calendar]:
    if monthly:
        months = Frequency("month", _usual_step(np.rint(gaps / MONTH)))
        yield from _months(values, months)
    days = Frequency("day", _usual_step(np.rint(gaps / DAY)))
    shortest, longest = _HALF_MONTH_GAPS
    halves = len(gaps) > 3 and shortest <= np.median(gaps) <= longest and (gaps != gaps[0]).any()
    if halves:
        yield from _half_months(values, HOUR)
    if days.count < 7 and (weekmask := _open_days(values)):
        yield from _days(values, Frequency("day", 1, weekmask))
    yield from _days(values, days)
    if halves:
        yield from _half_months(values, _OFF_WEEKEND)
    if monthly:
        yield _loose_months(values, months)
    elif len(gaps):
        yield Calendar(Frequency("clock", _usual_step(gaps)), int(values[-1]))


def _whole_days(values: Ints) -> Ints:
    """Days since 1970, where a clock change cannot move a time into another day."""
    days: Ints = (values - values[-1] % DAY + DAY // 2) // DAY
    return days


def _open_days(values: Ints) -> str | None:
    """The weekmask, if some days of the week never occur though they had the chance."""
    days = _whole_days(values)
    seen = np.bincount(weekday_of(days), minlength=7) > 0
    if not seen[SATURDAY:].any() and seen.sum() >= 4 and days[-1] - days[0] >= 7:
        return WEEKDAYS if seen[:SATURDAY].all() or len(days) < 12 else _mask(seen)
    return _mask(seen) if not seen.all() and len(days) >= 3 * seen.sum() >= 6 else None


def _mask(seen: NDArray[np.bool_]) -> str:
    return "".join("1" if day else "0" for day in seen)


def _days(values: Ints, frequency: Frequency) -> Iterator[Calendar]:
    yield Calendar(frequency, int(values[-1]), HOUR)
    if frequency.count > 1:
        step = int(frequency.count) * DAY
        holiday = DAY if frequency.count % 7 == 0 else 0
        yield Calendar(frequency, _latest_on_grid(values, step), HOUR + holiday)


def _days_of_month(values: Ints) -> tuple[Ints, bool]:
    """Each day of the month, and whether all are the last of theirs."""
    days = _whole_days(values).view("M8[D]")
    months = days.astype("M8[M]")
    return (days - months).astype(np.int64) + 1, bool(((days + 1).astype("M8[M]") > months).all())


def _months(values: Ints, frequency: Frequency) -> Iterator[Calendar]:
    days, all_last = _days_of_month(values)
    latest = int(days.max())
    yield Calendar(frequency, int(values[-1]), HOUR, MONTH_END if all_last else latest)
    day = MONTH_END if latest >= _ROLLED_MONTH_END else 1
    yield Calendar(frequency, int(values[-1]), HOUR, day, rolled=True)


def _half_months(values: Ints, slack: int) -> Iterator[Calendar]:
    for day in (15, 16, MONTH_END):
        yield Calendar(HALF_MONTH, int(values[-1]), slack, day)


def _loose_months(values: Ints, frequency: Frequency) -> Calendar:
    """A monthly calendar whose day wanders, as the last trading day or first Friday does."""
    day = int(np.median(_days_of_month(values)[0]))
    return Calendar(
        frequency, int(values[-1]), _LOOSE_SLACK, MONTH_END if day >= _LOOSE_MONTH_END else day
    )
