"""Outliers, shocks, steps, launches, endings and rare demand, each against the truth behind it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quorumcast

MONTHS = pd.date_range("2016-03-01", periods=120, freq="MS")
YEAR = np.array([70, 80, 105, 120, 130, 110, 90, 85, 95, 115, 140, 190.0])
TRUTH = np.tile(YEAR, 10)
DAYS = pd.date_range("2022-05-02", periods=420)


def noisy(truth, seed=0, share=0.04):
    return truth * (1 + share * np.random.default_rng(seed).standard_normal(len(truth)))


def months(y, first=0):
    return {"ds": MONTHS[first : first + len(y)], "y": y}


def fit(table, horizon=12, **options):
    return quorumcast.fit(table, horizon, preset="fast", **options)


def error(forecast, truth):
    return np.abs(forecast.table["yhat"] - truth).sum() / truth.sum()


def messages(result, code):
    return [notice.message for notice in result.notices if notice.code == code]


def spoiled(rows, factor, seed=0):
    y = noisy(TRUTH[:60], seed)
    y[rows] *= factor
    return y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rows", "factor"),
    [([57], 6), ([58], 3), ([59], 0.2), ([59], 4), ([50, 51, 52], 0.15), ([54, 55], 0), ([3], 20)],
)
def test_wild_rows_do_no_harm_at_a_fit_after_an_append_or_in_a_history(rows, factor, seed):
    y = spoiled(rows, factor, seed)
    early = fit(months(y[:48]))
    for forecast in (
        fit(months(y)).forecast(),
        early.append(months(y[48:], 48)).forecast(),
        early.forecast(history=months(y)),
    ):
        assert error(forecast, TRUTH[60:72]) < 0.06
        assert str(MONTHS[rows[0]].date()) in messages(forecast, "set_aside")[0]


def test_stored_rows_never_change():
    y = spoiled([40], 9)
    model = fit(months(y))
    assert messages(model, "set_aside")[0].endswith(": 1")
    model.forecast()
    assert model.history()["y"] == y.tolist()


def test_a_peak_that_recurs_is_kept():
    truth = np.tile(np.where(np.arange(12) == 4, 900, 100.0), 4)
    forecast = fit(months(noisy(truth[:36]))).forecast()
    assert error(forecast, truth[36:]) < 0.08
    assert not messages(forecast, "set_aside")


def test_a_lasting_step_is_followed():
    truth = TRUTH * np.where(np.arange(120) >= 53, 0.5, 1)
    forecast = fit(months(noisy(truth[:60]))).forecast()
    assert error(forecast, truth[60:72]) < 0.08
    assert str(MONTHS[53].date()) in messages(forecast, "level_shift")[0]


def test_the_interval_reaches_the_reading_that_was_not_taken():
    clean, table = (fit(months(spoiled([59], factor))).forecast().table for factor in (1, 2.5))
    assert table["yhat"][0] == pytest.approx(TRUTH[60], rel=0.1)
    assert table["hi-95"][0] > 2.3 * TRUTH[60]
    assert table["lo-95"][0] == pytest.approx(clean["lo-95"][0], rel=0.05)


def test_an_appended_step_is_followed_and_reported_as_drift():
    truth = np.tile([5, 6, 6, 7, 9, 12, 4.0], 60) * np.where(np.arange(420) >= 350, 150, 100)
    table = pd.DataFrame({"ds": DAYS, "y": noisy(truth, share=0.08)})
    model = fit(table[:300], 14, shared=False).append(table[300:350])
    assert model.live_report().drifted == []
    model = model.append(table[350:406])
    assert error(model.forecast(), truth[406:]) < 0.06
    assert str(DAYS[350].date()) in messages(model.live_report(), "drift")[0]


def test_stable_series_seldom_drift_and_have_few_anomalies():
    count, rng = 200, np.random.default_rng(3)
    y = TRUTH[:84] * np.exp(0.05 * rng.standard_normal((count, 84)))
    table = pd.DataFrame(
        {
            "unique_id": np.arange(count).repeat(84),
            "ds": np.tile(MONTHS[:84], count),
            "y": y.ravel(),
        }
    )
    model = fit(table[table.ds < MONTHS[60]], 3, shared=False).append(table[table.ds >= MONTHS[60]])
    assert len(model.live_report().drifted) <= 0.01 * count
    assert len(model.anomalies().table["y"]) <= 0.005 * len(table)


@pytest.mark.parametrize("selling", [2, 5, 30])
def test_zeros_before_a_launch_are_no_demand(selling):
    y = np.r_[np.zeros(40), noisy(np.full(selling, 50.0))]
    forecast = fit(months(y), 3).forecast()
    assert error(forecast, np.full(3, 50.0)) < 0.06
    assert forecast.table["lo-80"][0] < 49 < 51 < forecast.table["hi-80"][0]
    assert str(MONTHS[39].date()) in messages(forecast, "launch")[0]


def test_a_product_that_ended_stays_at_zero_and_one_out_of_stock_returns():
    ended, out = (fit(months(spoiled(slice(first, 60), 0))).forecast() for first in (46, 58))
    assert max(ended.table["yhat"]) == max(ended.table["hi-80"]) == 0
    assert messages(ended, "ended")
    assert error(out, TRUTH[60:72]) < 0.06
    assert out.table["lo-80"][0] == 0


def test_a_day_that_is_always_closed_is_forecast_as_zero():
    truth = np.tile([50, 60, 60, 70, 90, 120, 0.0], 22)
    forecast = fit({"ds": DAYS[:140], "y": noisy(truth[:140])}, 14, shared=False).forecast()
    assert forecast.table["hi-95"][6::7] == [0, 0]
    assert error(forecast, truth[140:]) < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_rare_demand_has_a_median_of_zero_and_the_mean_of_its_paths(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(110) < 0.15) * rng.integers(1, 9, 110)
    forecast = fit(months(y), 60).forecast(mean=True, paths=2_000)
    table = forecast.table
    assert max(table["yhat"]) == 0 < min(table["mean"])
    assert max(table["hi-95"]) <= y.max()
    assert np.mean(table["mean"]) == pytest.approx(np.mean(forecast.paths), rel=0.05)
    assert np.mean(table["mean"]) == pytest.approx(y.mean(), rel=0.5)


def test_an_input_acts_no_further_than_its_evidence():
    price = np.where(np.arange(60) % 17 == 5, 4.98, 4.99)
    model = fit({**months(noisy(TRUTH[:60])), "price": price}, inputs=["price"])
    usual, dear = (model.forecast(future={"price": [each] * 12}) for each in (4.99, 8))
    assert error(dear, TRUTH[60:72]) < 0.15
    widths = [np.subtract(each.table["hi-80"], each.table["lo-80"]) for each in (usual, dear)]
    assert (widths[1] > 2 * widths[0]).all()


def test_anomalies_are_found_in_stored_and_appended_rows():
    y = spoiled([30, 31, 32, 55], np.array([0.2, 0.2, 0.2, 3]))
    found = fit(months(y[:48])).append(months(y[48:], 48)).anomalies().to_pandas()
    assert found.ds.tolist() == MONTHS[[30, 31, 32, 55]].tolist()
    assert found.y.tolist() == y[[30, 31, 32, 55]].tolist()
    assert found.expected.tolist() == pytest.approx(TRUTH[[30, 31, 32, 55]], rel=0.12)
    assert (found.tail_probability < 0.001).all()


def test_an_anomaly_of_a_plant_is_a_row_that_its_controls_do_not_explain():
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, 40).repeat(10), np.zeros(400)
    for row in range(1, 400):
        y[row] = 0.6 * y[row - 1] + u[row - 1]
    y += 0.01 * rng.standard_normal(400)
    y[255] += 0.4
    found = fit({"y": y, "u": u}, 5, controls=["u"]).anomalies().table
    assert found["ds"][0] == 255
    assert len(found["ds"]) <= 4


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 0, 0, 1, 2, 50, 51, 1e6]), min_size=6, max_size=50))
def test_any_mix_of_zeros_and_spikes_gives_ordered_bounds_within_reason(y):
    model = fit(months(np.array(y, dtype=float)), 4)
    table = model.forecast(mean=True).table
    bounds = np.array([table[name] for name in ("lo-95", "lo-80", "yhat", "hi-80", "hi-95")])
    assert (np.diff(bounds, axis=0) >= 0).all()
    assert 0 <= bounds.min() <= bounds[2].max() <= 4 * max(y)
    assert np.isfinite([*bounds[-1], *table["mean"], *model.anomalies().table["expected"]]).all()


def test_a_season_is_found_in_two_cycles_without_dates():
    assert error(fit({"y": noisy(TRUTH[:24])}).forecast(), YEAR) < 0.06


def test_monthly_sales_with_a_price_and_no_season_are_cleaned_too():
    price = np.random.default_rng(0).choice([4, 4.5, 5], 72)
    truth = 100 * (price / 4.5) ** -1.5
    y = noisy(truth[:60])
    y[59] *= 0.1
    model = fit({**months(y), "price": price[:60]}, inputs=["price"])
    assert error(model.forecast(future={"price": price[60:]}), truth[60:]) < 0.04


def test_the_steep_flanks_of_a_cycle_are_signal():
    table = quorumcast.sunspots()
    model = fit({"y": table["y"][:221]}, 1)
    for end in range(250, 270):
        notices = model.forecast(history={"y": table["y"][120:end]}).notices
        assert not {"set_aside", "level_shift"} & {notice.code for notice in notices}


@pytest.mark.parametrize("sales", [[3, 0, 1, 0], [1, 1, 0, 0, 1], [1, 2, 2, 2, 0, 5, 6], [9]])
@pytest.mark.parametrize("zeros", [10, 23])
def test_a_few_small_sales_after_many_zeros_keep_the_bounds_near_them(zeros, sales):
    table = fit(months(np.r_[np.zeros(zeros), sales])).forecast().table
    assert max(table["hi-80"]) <= 10 * max(sales)


def test_each_of_several_targets_is_cleaned(tmp_path):
    table = {"ds": MONTHS[:60], "a": spoiled([57], 5), "b": spoiled([59], 3, seed=1)}
    fit(table, target=["a", "b"]).save(tmp_path / "m.qcm")
    forecast = quorumcast.load(tmp_path / "m.qcm").forecast()
    assert error(forecast, np.tile(TRUTH[60:72], 2)) < 0.06
    assert forecast.table["hi-95"][0] < 1.5 * TRUTH[60] < forecast.table["hi-95"][12]


def test_the_mean_of_small_counts_is_not_lifted_by_the_floor():
    y = np.random.default_rng(0).poisson(1.2, 100 * 48)
    table = {"unique_id": np.arange(100).repeat(48), "ds": np.tile(MONTHS[:48], 100), "y": y}
    means = fit(table, shared=False).forecast(mean=True).table["mean"]
    assert np.mean(means) == pytest.approx(1.2, rel=0.07)


def test_a_rise_that_came_a_year_before_too_is_no_lasting_step():
    days = pd.date_range("2021-06-01", "2022-12-28")
    y = noisy(np.tile([5, 6, 6, 7, 9, 12, 4.0], 90)[: len(days)] * np.where(days.month == 12, 2, 1))
    whole, short = (fit({"ds": days[first:], "y": y[first:]}, shared=False) for first in (0, 300))
    assert not messages(whole.forecast(), "level_shift")
    assert messages(short.forecast(), "level_shift")


def test_one_false_last_value_does_not_undo_a_settled_step():
    y = noisy(np.r_[np.full(50, 200.0), np.full(9, 100.0), 190])
    forecast = fit(months(y), 3).forecast()
    assert error(forecast, np.full(3, 100.0)) < 0.1
    assert forecast.table["hi-95"][0] > 170


def test_a_spike_halfway_is_no_season_of_half_the_length():
    y = noisy(np.full(14, 50.0), share=0.01)
    y[7] *= 6
    assert error(fit({"y": y}, 3).forecast(), np.full(3, 50.0)) < 0.05


def test_a_false_last_value_is_caught_after_a_steep_launch():
    growth = 1.1 ** np.arange(20) * np.exp(0.15 * np.sin(np.arange(20) / 2))
    truth = 1e3 * np.r_[1, 1, 4, 12, 35, 80, 110, 160 * growth]
    y = noisy(truth[:-3], share=0.01)
    y[-1] *= 2.5
    assert error(fit({"y": y}, 3).forecast(), truth[-3:]) < 0.2
