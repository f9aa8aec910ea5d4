"""A finding is a guess: clean and bursty histories get none, and one value switches nothing."""

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.committee.batch import Aligned
from quorumcast.committee.cleaning.returns import without_returns

DAYS = pd.date_range("2021-01-01", periods=1_250)
CLAIMS = {"set_aside", "level_shift"}


def forecast(y, horizon=14, ds=DAYS, **options):
    return quorumcast.fit({"ds": ds[: len(y)], "y": y}, horizon, **options).forecast(mean=True)


def share_set_aside(y, season):
    fitted = quorumcast.fit({"y": y}, 5, season_length=season, preset="fast", shared=False)
    cleaner = fitted.series[""].committee.history_spec.cleaner
    return cleaner.clean(
        Aligned.whole(y[:, None], len(y)), np.ones((1, len(y), 1), bool)
    ).odd.mean()


@pytest.mark.parametrize(("freq", "rows", "cycle"), [("D", 300, 7), ("W", 130, 52), ("MS", 48, 12)])
def test_under_one_in_a_hundred_clean_series_gets_a_claim(freq, rows, cycle):
    rng, count = np.random.default_rng(rows), 334
    wave = rng.uniform(0, 0.4, (count, 1)) * np.sin(2 * np.pi * np.arange(rows) / cycle)
    drift = rng.normal(0, 0.01, (count, rows)).cumsum(axis=1) * rng.integers(0, 2, (count, 1))
    noise = rng.choice([0.03, 0.1, 0.25], (count, 1)) * rng.standard_normal((count, rows))
    y = rng.poisson(10 ** rng.uniform(1, 4, (count, 1)) * np.exp(wave + drift + noise))
    ds = np.tile(pd.date_range("2019-01-01", periods=rows, freq=freq), count)
    table = {"unique_id": np.arange(count).repeat(rows), "ds": ds, "y": y.ravel()}
    notices = quorumcast.fit(table, 4, preset="fast", shared=False).forecast().notices
    assert len({each.unique_id for each in notices if each.code in CLAIMS}) < 0.01 * count


@pytest.mark.parametrize("seed", range(3))
def test_bursts_and_a_wandering_price_are_in_a_series_nature(seed):
    rng = np.random.default_rng(seed)
    running = np.convolve(rng.random(1_500) < 0.03, np.ones(rng.integers(3, 12)), "same")
    household = 0.2 + 2 * running * rng.uniform(0.8, 1.2, 1_500) + rng.gamma(2, 0.01, 1_500)
    price = 50 * np.exp(0.01 * rng.standard_t(3, 1_500).cumsum())
    assert share_set_aside(household, 1) < 0.02
    assert share_set_aside(price, 1) < 0.02


def test_returns_are_told_from_a_quantity_that_can_be_negative():
    rng = np.random.default_rng(0)
    sales = rng.poisson(40, 200) * 1.0
    sales[[50, 120]] = -1, -30
    temperature = 8 + 9 * np.sin(np.arange(200) / 20) + rng.normal(0, 1, 200)
    rows = np.array([sales, temperature, rng.normal(0, 1, 200)])
    expected = [sales.clip(0), *rows[1:]]
    np.testing.assert_array_equal(without_returns(rows, rows == rows), expected)


@pytest.mark.parametrize("shared", [True, False])
def test_one_return_moves_nothing(shared):
    y = np.random.default_rng(0).poisson(2_500, 110) * 1.0
    y[-3:] = 0
    weeks, returned = DAYS[::7], np.where(np.arange(110) == 108, -1, y)
    plain, other = (forecast(own, 6, weeks, shared=shared).to_pandas() for own in (y, returned))
    pd.testing.assert_frame_equal(other, plain)
    assert other.yhat.min() > 2_200
    assert other["lo-95"].min() >= 0


@pytest.mark.parametrize("options", [{}, {"shared": False, "preset": "fast"}])
def test_a_shop_that_opens_every_winter_is_closed_until_then_and_no_longer(options):
    is_open = DAYS.month.isin([11, 12, 1, 2])
    y = np.random.default_rng(0).poisson(150 * is_open)[:1_020]
    found = forecast(y, 45, **options)
    yhat, opens = np.array(found.table["yhat"]), int(is_open[1_020:].argmax())
    assert yhat[: opens - 1].max() == 0
    np.testing.assert_allclose(yhat[opens + 1 :], 150, rtol=0.15)
    assert "ended" not in {each.code for each in found.notices}


def test_a_peak_that_came_a_year_before_is_no_shock():
    fair = (DAYS.month == 3) & (DAYS.day >= 10) & (DAYS.day < 13)
    y = np.random.default_rng(0).poisson(100 * (1 + 3 * fair))[:790]
    found = forecast(y)
    np.testing.assert_allclose(found.table["yhat"], 100 * (1 + 3 * fair[790:804]), rtol=0.25)
    assert not CLAIMS & {each.code for each in found.notices}


def test_a_closed_sunday_is_not_out_of_range():
    is_open = DAYS[:214].day_of_week < 6
    y = np.random.default_rng(0).poisson(400 * is_open)
    table = pd.DataFrame({"ds": DAYS[:214], "y": y, "open": 1 * is_open, "price": 3.0 * is_open})
    model = quorumcast.fit(table[:200], 14, inputs=["open", "price"])
    assert model.forecast(future=table[200:].drop(columns="y")).notices == ()


def test_the_first_delivery_of_a_new_product_is_not_its_demand():
    y = np.concatenate([np.zeros(40), [1_200, 110, 90, 100]])
    assert np.mean(forecast(y, 6, DAYS[::7]).table["mean"]) == pytest.approx(100, rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_the_end_of_a_dip_that_began_gradually_is_no_lasting_step(seed):
    level = np.full(400, 1_000.0)
    level[182:200] = np.linspace(1_000, 450, 18)
    y = level * np.random.default_rng(seed).normal(1, 0.04, 400)
    found = forecast(y, preset="fast", shared=False)
    assert "level_shift" not in {each.code for each in found.notices}


@pytest.mark.parametrize("seed", range(3))
def test_two_stray_zeros_do_not_hide_a_one_off(seed):
    y = np.random.default_rng(seed).normal(300, 20, 30)
    y[[4, 15, 27]] = 0, 0, 2_500
    found = forecast(y, 6, pd.date_range("2021-01-01", periods=30, freq="MS"), shared=False)
    np.testing.assert_allclose(found.table["yhat"], 300, rtol=0.2)


def test_a_shop_that_is_weeks_late_to_open_may_have_closed_for_good():
    y = np.random.default_rng(0).poisson(150 * DAYS.month.isin([11, 12, 1, 2]))[:1_055]
    y[1_000:] = 0  # It opened on the first of November before, and this is the twenty-first.
    found = forecast(y, preset="fast", shared=False)
    assert max(found.table["lo-80"]) == 0
    assert min(found.table["hi-95"]) > 100


def test_chance_zeros_of_a_slow_year_are_no_off_season():
    rng = np.random.default_rng(3)
    y = np.concatenate([rng.poisson(0.5, 80), rng.poisson(4, 26), np.zeros(16)])
    assert max(forecast(y, 13, DAYS[::7], shared=False).table["yhat"]) < 1


def test_a_pause_that_ends_a_year_after_the_launch_is_the_off_season():
    months = pd.date_range("2021-01-01", periods=40, freq="MS")
    truth = 400 * months.month.isin([11, 12, 1, 2, 3]) * (np.arange(40) >= 10)
    found = forecast(np.random.default_rng(0).poisson(truth[:25]), 12, months, shared=False)
    np.testing.assert_allclose(found.table["yhat"], truth[25:37], rtol=0.2)


def test_no_reading_of_a_wild_last_row_stretches_a_tail_without_limit():
    y = np.append(np.random.default_rng(0).poisson(30, 99), 3e6)
    model = quorumcast.fit({"ds": DAYS[:99], "y": y[:99]}, 7, preset="fast")
    assert (
        max(model.forecast(history={"ds": DAYS[:100], "y": y}).table["hi-95"]) <= 8 * y[:99].max()
    )


def weekly_sales(rows, seed=0):
    """The true means of so many days and two more weeks, and the sales of those days."""
    mean = 100 * (1 + 0.3 * (DAYS[: rows + 14].day_of_week.to_numpy() > 4))
    return mean, mean[:rows] * np.random.default_rng(seed).normal(1, 0.05, rows)


@pytest.mark.parametrize("factor", [0, 0.2, 5])
@pytest.mark.parametrize("back", [0, 1, 3])
def test_two_odd_rows_a_week_apart_do_not_become_the_level(factor, back):
    mean, y = weekly_sales(200)
    y[[-8 - back, -1 - back]] *= factor
    np.testing.assert_allclose(forecast(y, shared=False).to_pandas().yhat, mean[200:], rtol=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_earlier_spikes_are_no_reason_to_believe_one_in_the_last_row(seed):
    y = np.random.default_rng(seed).normal(300, 10, 45)
    y[[-17, -7, -1]] *= 10
    assert forecast(y, shared=False).to_pandas().yhat.max() < 600


@pytest.mark.parametrize("seed", range(3))
def test_a_doubled_last_row_is_doubted_in_a_noisy_series_that_had_such_spikes(seed):
    clean = np.random.default_rng(seed).normal(300, 25, 45)
    clean[[-30, -17, -7]] *= 2
    found, expected = (
        forecast(y, preset="fast", shared=False).to_pandas().yhat
        for y in (np.r_[clean[:-1], 2 * clean[-1]], clean)
    )
    np.testing.assert_allclose(found, expected, rtol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_wild_youth_is_no_reason_to_believe_a_tripled_last_row(seed):
    youth = np.repeat([100, 350, 90, 400, 110, 380, 95, 300], 3)
    clean = np.r_[youth, np.full(48, 300)] * np.random.default_rng(seed).normal(1, 0.05, 72)
    found, expected = (
        forecast(y, preset="fast", shared=False).to_pandas().yhat
        for y in (np.r_[clean[:-1], 3 * clean[-1]], clean)
    )
    np.testing.assert_allclose(found, expected, rtol=0.15)


@pytest.mark.parametrize("has_a_week", [True, False])
@pytest.mark.parametrize("weeks", [3, 5])
def test_a_weekday_that_has_newly_closed_is_forecast_as_closed(weeks, has_a_week):
    mean, y = weekly_sales(300)
    mean, y = (mean, y) if has_a_week else (100 + 0 * mean, 100 * y / mean[:300])
    y[-7 * weeks :: 7], mean[300::7] = 0, 0
    np.testing.assert_allclose(forecast(y).to_pandas().yhat, mean[300:], rtol=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_a_single_monthly_series_keeps_a_steep_trend_that_its_smoothers_damp(seed):
    mean = 1_000 * 1.08 ** np.arange(72)
    y = mean[:60] * np.random.default_rng(seed).normal(1, 0.02, 60)
    months = pd.date_range("2019-01-01", periods=60, freq="MS")
    error, damped = (
        abs(forecast(y, 12, months, shared=shared).to_pandas().yhat.iloc[-1] - mean[-1])
        for shared in (True, False)
    )
    assert error < damped / 3


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_room_for_a_return_from_a_deep_drop_ends_at_what_was_seen(rows):
    _, y = weekly_sales(400)
    y[-rows:] *= 0.02
    upper = forecast(y).to_pandas()["hi-95"]
    assert upper.min() > 80 and upper.max() < 2 * y.max()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("factor", [3, 5])
def test_two_high_months_leave_both_levels_in_the_interval(factor, seed):
    mean = 1_000 * (1 + 0.3 * np.sin(np.arange(88) * np.pi / 6 + seed))
    y = mean[:80] * np.random.default_rng(seed).normal(1, 0.04, 80)
    y[-2:] *= factor
    months = pd.date_range("2019-01-01", periods=80, freq="MS")
    table = forecast(y, 8, months).to_pandas()
    assert (table.yhat > 0.8 * mean[80:]).all()
    assert (table["lo-95"] < 1.1 * mean[80:]).all() and (table["hi-95"] > factor * mean[80:]).all()
