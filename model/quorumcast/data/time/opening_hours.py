"""Hours of the week that never have a row are closed, and are no steps of the series."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.frequency import DAY, FIRST_MONDAY, MINUTE, SATURDAY, WEEK

_FEWEST_DAYS = 3  # Fewer days cannot show that the same hours are always closed.
_LEAST_CLOSED = 0.1  # A smaller share of the week without rows is a run of outages.
# Rows that are absent at random leave some hours unseen too, and many others half filled.
_LEAST_FILLED, _LEAST_FILLED_IN_WEEKS, _MANY_WEEKS = 0.85, 0.6, 6


def opening_hours(calendar: Calendar, times: Times) -> Calendar | None:
    """The calendar of open hours within a clock's `calendar`, if `times` show closed ones."""
    step, local = int(calendar.frequency.count), times.values
    if step < MINUTE or DAY % step or np.ptp(local) < (_FEWEST_DAYS - 1) * DAY:
        return None
    phase = int(local[0]) % step
    if ((local - phase) % step).any():
        return None
    steps, per_week = np.unique((local - FIRST_MONDAY) // step), WEEK // step
    seen = np.bincount(steps % per_week, minlength=per_week) > 0
    slots = np.arange(per_week)
    chances = (steps[-1] - slots) // per_week - (steps[0] - 1 - slots) // per_week
    if chances[seen].min() < 2:
        seen = _same_every_day(seen, chances > 0)
    filled = len(steps) / chances[seen].sum()
    needed = _LEAST_FILLED_IN_WEEKS if chances.min() >= _MANY_WEEKS else _LEAST_FILLED
    if seen.mean() > 1 - _LEAST_CLOSED or filled < needed:
        return None
    frequency = replace(calendar.frequency, slots=tuple(np.flatnonzero(seen).tolist()))
    return replace(calendar, frequency=frequency, origin=FIRST_MONDAY + phase, slack=0)


def _same_every_day(seen: Bools, had_chance: Bools) -> Bools:
    """With under two weeks, take all days to have the same hours, but for a closed weekend."""
    hours = seen.reshape(7, -1).any(axis=0)
    days = seen.reshape(7, -1).any(axis=1) | ~(had_chance.reshape(7, -1) & hours).any(axis=1)
    return np.outer(days | (np.arange(7) < SATURDAY), hours).ravel()
