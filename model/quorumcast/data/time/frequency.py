"""The size of one time step, and pandas' names for it, old and new."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from quorumcast.errors import InvalidOption

# Times are counted in microseconds.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
FIRST_MONDAY = 4 * DAY  # 1970 began on a Thursday.
SATURDAY = 5  # Weekdays count from Monday as 0.
_LONGEST_SEASON = 10_080  # These are the minutes of a week. No longer season is suggested.
_HOURLY_SEASON_BELOW = 5 * MINUTE  # Longer steps have too few in an hour for it to be a season.

EVERY_DAY = "1111111"
WEEKDAYS = "1111100"

Unit = Literal["number", "clock", "day", "month"]


@dataclass(frozen=True)
class Frequency:
    """The size of one time step.

    unit, count: `count` units of a numeric column, microseconds, open days, or months
    weekmask: the open days of the week, from Monday
    slots: for opening hours, the steps of the clock that are open, counted from Monday 00:00
    """

    unit: Unit
    count: int | float
    weekmask: str = EVERY_DAY
    slots: tuple[int, ...] = ()

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.count:.12g}"
        if self.weekmask != EVERY_DAY:
            return "B"
        if self == HALF_MONTH:
            return "SM"
        size, name = next(pair for pair in _NAMES[self.unit] if self.count % pair[0] == 0)
        return name if self.count == size else f"{self.count // size}{name}"

    @property
    def is_slow(self) -> bool:
        """Whether a step is a week or more."""
        return self.unit == "month" or (self.unit == "day" and self.count >= 7)

    @property
    def season_hints(self) -> tuple[int, ...]:
        """The steps in an hour, a day, a week or a year, where these are likely seasons."""
        cycles: tuple[float, ...] = ()
        if self.slots:
            days = Counter(slot * self.count // DAY for slot in self.slots)
            daily = set(days.values()) if len(set(days.values())) == 1 else set()
            return tuple(sorted((daily | {len(self.slots)}) - {1}))
        if self.unit == "clock":
            cycles = (HOUR, DAY, 7 * DAY) if self.count < _HOURLY_SEASON_BELOW else (DAY, 7 * DAY)
        elif self.unit == "day":
            week = self.weekmask.count("1")
            cycles = (week, 365.25 * week / 7)
        elif self.unit == "month":
            cycles = (12,)
        return tuple(
            round(c / self.count) for c in cycles if 2 <= c / self.count <= _LONGEST_SEASON
        )


HALF_MONTH = Frequency("month", 0.5)
_NAMES = {
    "clock": ((HOUR, "h"), (MINUTE, "min"), (SECOND, "s"), (1000, "ms"), (1, "us")),
    "day": ((7, "W"), (1, "D")),
    "month": ((12, "Y"), (3, "Q"), (1, "M")),
}
_SPELLINGS = {
    r"us": Frequency("clock", 1),
    r"ms|L": Frequency("clock", 1000),
    r"(?i:s|sec)": Frequency("clock", SECOND),
    r"(?i:min)|T": Frequency("clock", MINUTE),
    r"(?i:h|hourly)": Frequency("clock", HOUR),
    r"(?i:d|daily)": Frequency("day", 1),
    r"(?i:b)": Frequency("day", 1, WEEKDAYS),
    r"(?i:w|weekly)|W-(MON|TUE|WED|THU|FRI|SAT|SUN)": Frequency("day", 7),
    r"B?M[SE]?|(?i:monthly)": Frequency("month", 1),
    r"B?Q[SE]?(-[A-Z]{3})?|(?i:quarterly)": Frequency("month", 3),
    r"B?[YA][SE]?(-[A-Z]{3})?|(?i:yearly)": Frequency("month", 12),
}


def parse_frequency(text: str) -> Frequency:
    """Read `15min`, `h`, `ME` and the like, or a bare number for a numeric time column."""
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text) and (size := float(text)) > 0:
        return Frequency("number", int(size) if size.is_integer() else size)
    if re.fullmatch("SM[SE]?", text):
        return HALF_MONTH
    if match := re.fullmatch(r"([1-9][0-9]{0,3})? ?(.+)", text):
        count = int(match[1] or 1)
        if match[2] == "m":
            raise InvalidOption(
                f"{text!r} is ambiguous: write '{count}min' for minutes or '{count}M' for months"
            )
        for spelling, one in _SPELLINGS.items():
            if re.fullmatch(spelling, match[2]):
                size = one.count * count
                if one.unit == "clock" and size % DAY == 0:
                    return Frequency("day", size // DAY)
                return Frequency(one.unit, size, one.weekmask)
    raise InvalidOption(
        f"unknown frequency {text!r}; use s, min, h, D, B, W, M, Q or Y, with a count as in 15min"
    )
