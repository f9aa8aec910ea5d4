"""Holidays that last, lead, trail and move, and that keep their effects when their names change."""

import holidays
import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.data.time import public_holidays
from quorumcast.data.time.public_holidays import PublicHolidays, check_country, named
from quorumcast.errors import InvalidOption


def around(country, name, first, last, ds):
    """Whether each day lies from `first` to `last` days after the start of this feast."""
    listed = holidays.country_holidays(country, years=range(2005, 2027), language="en_US")
    days = pd.Series(sorted(listed.get_named(name, lookup="startswith")), dtype="M8[s]")
    starts = days[days.diff().dt.days.fillna(99) > 30]
    since = (ds.to_numpy()[:, None] - starts.to_numpy()) / np.timedelta64(1, "D")
    return ((first <= since) & (since <= last)).any(axis=1)


def ahead(truth, horizon, **options):
    y = truth[:-horizon] * np.random.default_rng(0).normal(1, 0.04, len(truth) - horizon)
    return quorumcast.fit({"ds": y.index, "y": y.to_numpy()}, horizon, **options).forecast()


@pytest.mark.parametrize(
    ("freq", "start", "horizon"),
    [("D", "2021-06-01", 42), ("W", "2019-01-01", 8), ("MS", "2012-01-01", 4)],
)
def test_a_month_of_fasting_is_foreseen_on_rows_of_any_length(freq, start, horizon):
    days = pd.date_range(start, "2024-04-21" if freq != "MS" else "2024-05-31")
    daily = pd.Series(300 * (1 - 0.5 * around("TR", "Eid al-Fitr", -29, -1, days)), days)
    truth = daily.resample(freq).mean()
    found = ahead(truth, horizon, holidays="TR").table["yhat"]
    assert np.abs(found / truth[-horizon:] - 1).mean() < 0.1


def test_a_peak_some_days_after_a_holiday_is_foreseen():
    days = pd.date_range("2021-03-01", "2024-06-05")
    truth = pd.Series(80 * (1 + 2.5 * around("US", "Memorial Day", 5, 5, days)), days)
    found = ahead(truth, 14, holidays="US").table["yhat"]
    np.testing.assert_allclose(found, truth[-14:], rtol=0.2)


@pytest.mark.parametrize("closed_as", [0, np.nan])
def test_a_shop_that_never_opened_on_a_holiday_is_closed_on_the_next(closed_as):
    days = pd.date_range("2023-01-03", "2024-05-12")
    shut = days.isin(pd.to_datetime(list(holidays.FR(years=[2023, 2024]))))
    table = ahead(pd.Series(np.where(shut, closed_as, 120), days), 14, holidays="FR").to_pandas()
    assert shut[-14:].sum() == 3
    assert table["hi-80"][shut[-14:]].max() == 0
    assert table.yhat[~shut[-14:]].between(108, 132).all()


def test_a_date_that_is_not_yet_official_has_the_key_of_its_holiday():
    days, keys = PublicHolidays.learned("AE", range(2020, 2024)).during(range(2020, 2046))
    first_of_2045 = (np.datetime64("2045-01-01") - np.datetime64("1970-01-01")).astype(int)
    assert "estimated" in str(holidays.AE(years=2045, language="en_US").values())
    assert set(keys[days >= first_of_2045]) <= set(keys[days < 19_700])


def test_a_package_that_renames_its_holidays_moves_no_forecast(monkeypatch, tmp_path):
    days = pd.date_range("2021-06-01", "2023-12-18")
    y = np.where((days.month == 12) & (days.day == 25), 10, 100) * np.random.default_rng(0).normal(
        1, 0.03, len(days)
    )
    model = quorumcast.fit({"ds": days, "y": y}, 10, holidays="IT")
    model.save(tmp_path / "model")
    before = model.forecast().table["yhat"]
    assert before[6] < 25
    monkeypatch.setattr(public_holidays, "named", lambda code, year: named(code, year, "it_IT"))
    assert named("IT", 2023, "it_IT") != named("IT", 2023)
    np.testing.assert_allclose(quorumcast.load(tmp_path / "model").forecast().table["yhat"], before)


def test_codes_are_read_as_people_write_them():
    for code in ("es-barcelona", "ES-Barcelona", "deu", "GB-Scotland"):
        check_country(code)
    for code in ("MAR", "JAN", "DE-XX", "utils"):
        with pytest.raises(InvalidOption, match="no holidays are known"):
            check_country(code)
    assert "Easter Monday" in {name for _, name in named("GB", 2024)}
    assert PublicHolidays.learned("SA", range(0)).weekend == (4, 5)


def test_years_that_the_list_of_holidays_lacks_are_named():
    days = pd.date_range("2100-09-01", "2100-12-28")
    y = np.random.default_rng(0).normal(50, 3, len(days))
    notices = quorumcast.fit({"ds": days, "y": y}, 7, holidays="DE").forecast().notices
    assert ["2101" in each.message for each in notices if each.code == "holidays_unknown"] == [True]
