"""Calendars and steps, as they are stored."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from quorumcast.basics.stored import Section, Tree, require
from quorumcast.data.options import Zone
from quorumcast.data.steps import CalendarStep
from quorumcast.data.time.calendar import MONTH_END, Calendar
from quorumcast.data.time.frequency import DAY, Frequency, Unit


def calendars_tree(calendars: Iterable[Calendar | None]) -> Tree:
    """Store each distinct calendar once, with the place of each given one among those."""
    places: dict[Calendar | None, int] = {}
    chosen = [places.setdefault(calendar, len(places)) for calendar in calendars]
    return {
        "calendars": [calendar and _calendar_tree(calendar) for calendar in places],
        "calendar": np.array(chosen, np.int64),
    }


def calendars_from(stored: Section, count: int | None) -> list[Calendar | None]:
    """The `count` calendars that `calendars_tree` was given."""
    distinct = [tree and _calendar_from(Section(tree)) for tree in stored.value("calendars", list)]
    chosen = stored.ints("calendar", count)
    require((chosen >= 0).all(), "a series has no calendar")
    return [distinct[place] for place in chosen.tolist()]


def steps_tree(steps: Sequence[CalendarStep | None]) -> Tree:
    """Store some steps, of which any may be None."""
    ticks = np.array([step.tick if step else 0 for step in steps], np.int64)
    return calendars_tree(step.calendar if step else None for step in steps) | {"ticks": ticks}


def steps_from(stored: Section) -> list[CalendarStep | None]:
    """The steps that `steps_tree` was given."""
    ticks = stored.ints("ticks", None).tolist()
    pairs = zip(calendars_from(stored, len(ticks)), ticks, strict=True)
    return [CalendarStep(calendar, tick) if calendar else None for calendar, tick in pairs]


def _calendar_tree(calendar: Calendar) -> Tree:
    return {
        "unit": calendar.frequency.unit,
        "count": calendar.frequency.count,
        "weekmask": calendar.frequency.weekmask,
        "slots": calendar.frequency.slots,
        "origin": calendar.origin,
        "slack": calendar.slack,
        "day": calendar.day,
        "rolled": calendar.rolled,
        "offset": calendar.offset,
        "zone": calendar.zone,
    }


def _calendar_from(stored: Section) -> Calendar:
    count = stored.value("count", int | float)
    origin, slack = (stored.value(name, int | float) for name in ("origin", "slack"))
    weekmask, slots = stored.value("weekmask", str), stored.value("slots", tuple[int, ...])
    offset = stored.value("offset", int | None)
    require(0 < count < math.inf and 0 <= slack < math.inf, "a time step is not positive")
    require(math.isfinite(origin) and abs(offset or 0) < DAY, "a calendar's origin is out of range")
    require(re.fullmatch("[01]{7}", weekmask) and "1" in weekmask, "a week has no days")
    require(all(a < b for a, b in pairwise((-1, *slots))), "opening hours are out of order")
    return _interned_calendar(
        stored.value("unit", Unit),
        count,
        weekmask,
        slots,
        origin,
        slack,
        stored.count("day", 1, MONTH_END),
        stored.value("rolled", bool),
        offset,
        stored.value("zone", Zone | None),
    )


@lru_cache(maxsize=4096, typed=True)
def _interned_calendar(
    unit: Unit, count: int | float, weekmask: str, slots: tuple[int, ...], *rest: Any
) -> Calendar:
    """Equal calendars of different blobs become one object, which is far quicker to compare."""
    return Calendar(Frequency(unit, count, weekmask, slots), *rest)
