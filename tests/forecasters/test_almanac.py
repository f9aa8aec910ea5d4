"""The calendar's facts, against pandas and dateutil."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

from quorumcast.data.time.almanac import AROUND, almanac, wall_ticks
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.frequency import HOUR, parse_frequency
from quorumcast.data.time.public_holidays import PublicHolidays, check_country
from quorumcast.errors import InvalidOption


def calendar(first, freq, **more):
    return Calendar(parse_frequency(freq), pd.Timestamp(first).value // 1000, **more)


def test_days_have_their_place_in_the_week_the_month_and_the_year():
    days = pd.date_range("1895-01-01", "2105-12-31")
    facts = almanac(calendar(days[0], "D"), 0, len(days))
    assert (facts.weekday == days.day_of_week).all()
    assert (facts.day_of_month + 1 == days.day).all()
    assert (facts.to_month_end == days.days_in_month - days.day).all()
    assert (
        facts.day_of_year + 1 == days.day_of_year + (~days.is_leap_year & (days.month > 2))
    ).all()
    assert list(days[facts.from_easter == 0].date) == [easter(year) for year in range(1895, 2106)]


def test_holidays_are_marked_with_the_days_around_them():
    days = pd.date_range("2023-12-01", "2024-12-31")
    facts = almanac(calendar(days[0], "D"), 0, len(days), PublicHolidays.learned("US-NY", range(0)))
    thanksgiving = days.get_loc("2024-11-28")
    name = facts.holidays[thanksgiving, 0]
    assert name
    assert [facts.holidays[thanksgiving + rows, at] for at, rows in enumerate(AROUND)] == [name] * 7
    christmas = facts.holidays[days.strftime("%m-%d") == "12-25", 0]
    assert christmas[0] == christmas[1] != name
    assert not facts.holidays[days.get_loc("2024-08-15")].any()


@pytest.mark.parametrize(
    ("first", "week"), [("2024-01-01", "2024-07-01"), ("2024-01-07", "2024-07-07")]
)
def test_a_week_holds_its_holiday_whether_it_is_dated_by_its_start_or_its_end(first, week):
    weeks = pd.date_range(first, periods=52, freq="7D")
    marked = weeks[
        almanac(calendar(first, "W"), 0, 52, PublicHolidays.learned("US", range(0))).holidays[:, 0]
        > 0
    ]
    assert [str(each.date()) for each in marked if each.month == 7] == [week]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Sydney"])
def test_hours_are_those_on_the_wall(zone):
    times = pd.date_range("2024-01-01", "2025-01-01", freq="h", tz=zone)
    offset = int(times[0].utcoffset().total_seconds()) // 3600 * HOUR
    hourly = calendar("2024-01-01", "h", offset=offset, zone=zone)
    ticks = wall_ticks(hourly, 0, len(times))
    assert (almanac(hourly, 0, len(times)).hour[ticks] == times.hour).all()
    assert sorted(set(np.diff(ticks))) == [0, 1, 2]


@pytest.mark.parametrize("country", ["Atlantis", "US-XX"])
def test_an_unknown_country_is_refused(country):
    with pytest.raises(InvalidOption, match="no holidays are known"):
        check_country(country)
