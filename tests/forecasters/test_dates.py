"""Series whose future is written in the calendar."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

import quorumcast
from quorumcast.errors import InvalidOption


def table(ds, truth, noise=0.04, seed=0, **columns):
    y = np.asarray(truth) * (1 + noise * np.random.default_rng(seed).standard_normal(len(ds)))
    return pd.DataFrame({"ds": ds, "y": y, **columns})


def error(rows, truth, horizon, last=None, **options):
    model = quorumcast.fit(rows[:-horizon], horizon, **options)
    future = rows[-horizon:].drop(columns="y") if "inputs" in options else None
    found, last = np.array(model.forecast(future=future).table["yhat"]), last or horizon
    return np.abs(found[-last:] - np.asarray(truth)[-last:]).sum() / np.sum(truth[-last:])


def test_a_peak_that_was_seen_once_returns():
    ds = pd.date_range("2021-03-01", "2022-09-10")
    truth = np.where((ds.month == 8) & (ds.day > 19), 90, 50) * np.where(ds.day_of_week > 4, 1.4, 1)
    assert error(table(ds, truth), truth, 28) < 0.08


def test_a_moving_holiday_is_foreseen_and_leaves_no_ghost():
    ds = pd.date_range("2021-01-01", "2023-04-20")
    closed = ds.isin(
        [pd.Timestamp(easter(year)) + pd.Timedelta(days=1) for year in range(2021, 2024)]
    )
    fixed = ds.strftime("%m-%d").isin(
        ["01-01", "05-01", "05-08", "07-14", "08-15", "11-01", "12-25"]
    )
    truth = np.where(closed | fixed, 20, 200)
    assert error(table(ds, truth), truth, 21, holidays="FR") < 0.03


def test_the_last_day_of_a_month_is_known():
    ds = pd.date_range("2022-06-01", "2024-02-29")
    truth = np.where(ds.is_month_end, 40, 10)
    assert error(table(ds, truth), truth, 14, last=3) < 0.1


def test_a_weekly_peak_keeps_its_date_over_years_of_53_weeks():
    ds = pd.date_range("2012-01-02", "2020-11-09", freq="7D")
    truth = np.where((ds.month == 10) & (ds.day >= 25), 300, 100)
    assert error(table(ds, truth), truth, 26, last=4) < 0.15


def test_opening_hours_follow_the_clocks_back():
    ds = pd.date_range("2023-09-20", "2023-11-07 23:00", freq="h", tz="America/New_York")
    truth = np.where((ds.hour >= 9) & (ds.hour < 17), 30, 10)
    assert error(table(ds, truth), truth, 96, last=48) < 0.03


def test_a_closed_shop_sells_exactly_nothing():
    ds, rng = pd.date_range("2022-01-01", periods=300), np.random.default_rng(1)
    state = np.where(
        rng.random(300) < 0.15, "shut", np.where(rng.random(300) < 0.3, "sale", "plain")
    )
    truth = 80 * (state != "shut") * np.where(state == "sale", 1.5, 1)
    rows = table(ds, truth, state=state)
    model = quorumcast.fit(rows[:-28], 28, inputs="state")
    found = model.forecast(future=rows[-28:].drop(columns="y"), mean=True).to_pandas()
    assert (found.loc[state[-28:] == "shut", ["yhat", "mean", "hi-95"]] == 0).all(axis=None)
    np.testing.assert_allclose(found.yhat, truth[-28:], rtol=0.08)


def test_each_series_may_have_its_own_country():
    ds = pd.date_range("2021-01-01", "2023-07-20")
    days = {"US": "07-04", "FR": "07-14"}
    rows = pd.concat(
        table(
            ds, np.where(ds.strftime("%m-%d") == day, 20, 100), seed=len(day), unique_id=c, land=c
        )
        for c, day in days.items()
    )
    model = quorumcast.fit(rows[rows.ds < "2023-07-01"], 20, holidays="land")
    found = model.forecast().to_pandas()
    low = found[found.yhat < 60]
    assert dict(zip(low.unique_id, low.ds.dt.strftime("%m-%d"), strict=True)) == days
    assert len(low) == 2


def test_holidays_that_cannot_act_are_refused_or_named():
    rows = table(pd.date_range("2022-01-01", periods=40), np.full(40, 9.0))
    with pytest.raises(InvalidOption, match="no holidays are known for 'Narnia'"):
        quorumcast.fit(rows, 3, holidays="Narnia")
    with pytest.raises(InvalidOption, match="needs dates"):
        quorumcast.fit(rows[["y"]], 3, holidays="DE")
    assert not quorumcast.fit(rows, 3, holidays="DE").notices
    for unable in (
        rows.assign(y=9.0),
        rows.assign(ds=pd.date_range("1980", periods=40, freq="YS")),
    ):
        notices = quorumcast.fit(unable, 3, holidays="DE").notices
        assert "holidays_ignored" in {notice.code for notice in notices}
