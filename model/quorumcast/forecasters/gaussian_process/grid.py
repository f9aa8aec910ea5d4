"""The kernels that a run of dates gets: of the level, the week, the year and the holidays."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.data.time.almanac import (
    YEAR_DAYS,
    Almanac,
    almanac,
    easter_sundays,
    rows_in_year,
    years_around,
)
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.frequency import DAY
from quorumcast.data.time.public_holidays import PublicHolidays, first_days
from quorumcast.forecasters.dates import days_of_rest
from quorumcast.forecasters.gaussian_process.kernels import (
    ByBasis,
    ByLag,
    Family,
    Shape,
    bell,
    exponential,
    matern,
    periodic,
    product,
)

EASTER = 0  # Its key among the feasts. Every series with dates may feel it.
FEAST_REACH = 35  # A feast may lead or trail by so many days.
LEAP_YEAR, LONG_MONTH = 366, 31
WHITE = exponential(1e-3)


class Kernel(NamedTuple):
    """A shape, and the logarithm of the variance that is expected of it, where a series has 1."""

    name: str
    shape: Shape
    prior: float = -4.0


# The names are stored, and say what a description shows. Lengths are in rows.
LEVEL = (
    Kernel("noise", WHITE, -2.5),
    Kernel("level over 2 rows", exponential(2)),
    Kernel("level over 12 rows", exponential(12)),
    Kernel("level over 150 rows", exponential(150), -3),
    Kernel("slope over 8 rows", matern(8), -6),
    Kernel("slope over 60 rows", matern(60), -4.7),
)
# These are in lengths of the usual series.
TREND = (Kernel("bending trend", matern(0.7), -4), Kernel("straight trend", bell(3), -0.5))
# These are in days.
SAME_WEEKDAY = (
    Kernel("weekday over 30 days", exponential(30), -5),
    Kernel("weekday over 1,000 days", exponential(1_000), -3),
    Kernel("weekday by time of year", periodic(YEAR_DAYS, 30), -6),
    Kernel("weekday a year ago", periodic(YEAR_DAYS, 3), -6),
)
SAME_KIND_OF_DAY = (
    Kernel("kind of day over 20 days", exponential(20), -6.5),
    Kernel("kind of day over 500 days", exponential(500)),
    Kernel("kind of day by time of year", periodic(YEAR_DAYS, 30), -6),
    Kernel("kind of day a year ago", periodic(YEAR_DAYS, 8), -6),
)
YEAR = tuple(
    Kernel(f"year, to {width:g} days", periodic(LEAP_YEAR, width), prior)
    for width, prior in ((0.5, -5), (4, -4), (15, -4), (45, -3))
)
MONTH = (
    Kernel("day of the month", periodic(LONG_MONTH, 0.5), -7),
    Kernel("time of the month", periodic(LONG_MONTH, 2.5), -7),
)
# Around a feast: how its effect varies from day to day, and how far from it that reaches.
FEAST = (
    (Kernel("the day", WHITE, -2.5), bell(0.3)),
    (Kernel("the days around", WHITE, -4), bell(4.5)),
    (Kernel("the week around", exponential(5), -5), bell(7)),
    (Kernel("the month around", exponential(20), -6.5), bell(45)),
)


class Part(NamedTuple):
    """A family of kernels under the name that its variances are stored by."""

    name: str
    family: Family
    kernels: tuple[Kernel, ...]
    n_blocks: int = 1


HOLIDAY_PARTS = ("any holiday", "each holiday")


@dataclass(frozen=True)
class DateGrid:
    """Consecutive ticks of a dated calendar. Series on one grid share their covariance."""

    calendar: Calendar
    holidays: PublicHolidays | None
    first: int
    size: int

    def parts(
        self, feasts: tuple[int, ...], usual_rows: int, plain_from: int | None = None
    ) -> list[Part]:
        """The kernels on this grid.

        feasts: the keys of those with effects of their own
        usual_rows: of the series that the variances are fitted to
        plain_from: the row from which holidays count as ordinary days of the week
        """
        facts = almanac(self.calendar, self.first, self.size, self.holidays)
        frequency, lags = self.calendar.frequency, np.arange(float(self.size))
        tables = [own.shape(lags) for own in LEVEL] + [
            own.shape(lags / usual_rows) for own in TREND
        ]
        parts = [Part("level", ByLag(np.array(tables)), LEVEL + TREND)]
        holiday = (facts.holidays[:, 0] > 0) & (lags < (plain_from or self.size))
        if frequency.unit == "clock":
            return parts + self._of_hours(facts, holiday, lags * frequency.count / DAY)
        if frequency.unit == "day" and frequency.count == 1:
            parts += self._of_days(facts, holiday, lags * YEAR_DAYS / rows_in_year(frequency))
        days = _Days(facts)
        parts.append(_by_basis("year", YEAR, days.on(days.of_year, LEAP_YEAR)))
        if frequency.unit == "day":
            parts.append(_by_basis("month", MONTH, days.on(days.of_month, LONG_MONTH)))
        kernels, (each, every) = tuple(own for own, _ in FEAST), days.around(self.holidays, feasts)
        parts.append(Part("each holiday", ByBasis(each, _feast_matrices()), kernels, len(feasts)))
        if self.holidays:
            parts.append(Part("any holiday", ByBasis(every, _feast_matrices()), kernels))
        return parts

    def _of_days(self, facts: Almanac, holiday: Any, days: Floats) -> list[Part]:
        rest = days_of_rest(facts.weekday, self.holidays)
        near = (facts.holidays[:, :3] > 0).any(axis=1)
        kind = np.where(holiday, 2, rest)
        return [
            _by_lag(
                "weekday", SAME_WEEKDAY, days, np.where(holiday & (rest < 2), -1, facts.weekday)
            ),
            _by_lag("weekday, holiday or not", SAME_WEEKDAY[1:2], days, facts.weekday),
            _by_lag("kind of day", SAME_KIND_OF_DAY, days, kind),
            _by_lag("weekend noise", (Kernel("noise", WHITE, -5),), days, (kind > 0) - 1),
            _by_lag("holiday noise", (Kernel("noise", WHITE, -3),), days, near - 1),
        ]

    def _of_hours(self, facts: Almanac, holiday: Any, days: Floats) -> list[Part]:
        def daily(name: str, hours: float, memory: float) -> Kernel:
            return Kernel(name, product(periodic(1, hours / 24), exponential(memory)))

        kind = np.where(holiday, 2, days_of_rest(facts.weekday, self.holidays))
        of_day = (
            daily("day over 2 days", 2, 2),
            daily("day over 10 days", 1, 10),
            daily("day over 200 days", 0.7, 200),
        )
        of_kind = (daily("day over 20 days", 2, 20), daily("day over 200 days", 1, 200))
        return [
            _by_lag("hour", of_day, days),
            _by_lag("hour by kind of day", of_kind, days, kind),
            _by_lag("hour by weekday", of_kind[1:], days, np.where(holiday, -1, facts.weekday)),
        ]


def _by_lag(name: str, kernels: tuple[Kernel, ...], lags: Floats, classes: Any = None) -> Part:
    return Part(name, ByLag(np.array([own.shape(lags) for own in kernels]), classes), kernels)


def _by_basis(name: str, kernels: tuple[Kernel, ...], basis: Any) -> Part:
    return Part(name, ByBasis(basis, _matrices(kernels, basis.shape[1])), kernels)


@cache
def _matrices(kernels: tuple[Kernel, ...], size: int) -> Floats:
    places = np.arange(float(size))
    return np.array([own.shape(np.abs(places - places[:, None])) for own in kernels])


@cache
def _feast_matrices() -> Floats:
    offsets = np.abs(np.arange(-FEAST_REACH, FEAST_REACH + 1.0))
    reach = np.array([envelope(offsets) for _, envelope in FEAST])
    plain = _matrices(tuple(own for own, _ in FEAST), len(offsets))
    return np.asarray(plain * reach[:, :, None] * reach[:, None])


class _Days:
    """The days that the rows of a grid cover. A week or a month is the mean of its days."""

    def __init__(self, facts: Almanac) -> None:
        self.row = np.repeat(np.arange(len(facts.day)), facts.span)
        firsts = facts.span.cumsum() - facts.span
        self.day = facts.day[self.row] + np.arange(len(self.row)) - firsts[self.row]
        self.share, self.n_rows = 1 / facts.span[self.row], len(facts.day)
        dates = self.day.view("M8[D]")
        months = dates.astype("M8[M]")
        in_month, month = (dates - months).astype(np.int64), months.view(np.int64) % 12
        lengths = np.array([31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
        self.of_year = (lengths.cumsum() - lengths)[month] + in_month
        # The last days of any month are those of a long one.
        left = ((months + 1).astype("M8[D]") - dates).astype(np.int64)
        self.of_month = np.where(left <= 3, LONG_MONTH - left, in_month)

    def on(self, places: Ints, size: int, days: Any = slice(None)) -> Any:
        """A sparse (n_rows, size), with the share of each row whose `days` lie at each place."""
        return sparse.csr_array((self.share[days], (self.row[days], places)), (self.n_rows, size))

    def around(self, holidays: PublicHolidays | None, feasts: tuple[int, ...]) -> tuple[Any, Any]:
        """The rows by their distance from the first day of each of `feasts`, and of any holiday."""
        years, width = years_around(self.day), 2 * FEAST_REACH + 1
        days, keys = holidays.during(years) if holidays else np.zeros((2, 0), np.int64)
        firsts, blocks = [], []
        for block, key in enumerate(feasts):
            own = days[first_days(np.flatnonzero(keys == key), days)]
            firsts.append(easter_sundays(years) if key == EASTER else own)
            blocks.append(np.full(len(firsts[-1]), block))

        def basis(centres: Ints, blocks: Ints, n_blocks: int) -> Any:
            wanted = centres[:, None] + np.arange(-FEAST_REACH, FEAST_REACH + 1)
            found = np.searchsorted(self.day, wanted).clip(max=len(self.day) - 1)
            places, inside = blocks[:, None] * width + np.arange(width), self.day[found] == wanted
            return self.on(places[inside], n_blocks * width, found[inside])

        each = basis(np.concatenate(firsts), np.concatenate(blocks), len(feasts))
        return each, basis(np.unique(days), np.zeros(len(np.unique(days)), np.int64), 1)
