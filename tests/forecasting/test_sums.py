"""Sums over time, and the sample paths that they are read from."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import quorumcast
from quorumcast.errors import InvalidOption

FAST = {"preset": "fast", "shared": False}


def long_table(rows, freq="D", end="2024-02-13"):
    ds = pd.date_range(end=end, periods=rows.shape[1], freq=freq)
    ids = np.repeat([f"s{index}" for index in range(len(rows))], len(ds))
    return pd.DataFrame({"unique_id": ids, "ds": np.tile(ds, len(rows)), "y": rows.ravel()})


def codes_of(result):
    return [notice.code for notice in result.notices]


@pytest.fixture(scope="module")
def sales():
    return long_table(np.random.default_rng(0).poisson(30, (12, 150)).astype(float))


@pytest.fixture(scope="module")
def model(sales):
    return quorumcast.fit(sales, 6, **FAST)


def test_a_lead_time_of_independent_steps_adds_their_means_and_variances(model):
    table = model.forecast(sum_over=3, mean=True).to_pandas()
    assert table.step.tolist() == [1, 4] * 12 and (table.steps == 3).all()
    steps = model.forecast(mean=True).to_pandas()
    assert table.ds.tolist() == steps.ds[::3].tolist()
    np.testing.assert_allclose(table["mean"], steps["mean"].to_numpy().reshape(-1, 3).sum(axis=1))
    spread = np.sqrt(3 * np.var(model.forecast(paths=1000).paths, axis=0).mean())
    assert (table["hi-80"] - table["lo-80"]).mean() == pytest.approx(2.56 * spread, rel=0.1)


def test_sums_of_one_step_are_the_steps(model):
    sums = model.forecast(sum_over=1).to_pandas().drop(columns="steps")
    pd.testing.assert_frame_equal(sums, model.forecast().to_pandas())


def test_a_lead_time_lengthens_the_trained_horizon_and_a_short_last_sum_is_marked(model):
    assert model.forecast(sum_over=10, unique_id="s0").table["steps"] == [10]
    result = model.forecast(sum_over=4, unique_id=["s0", "s1"])
    assert result.table["steps"] == [4, 2] * 2 and codes_of(result) == ["period_incomplete"]


@pytest.mark.parametrize(("period", "horizon"), [("W", 12), ("M", 47), ("Q", 47), ("Y", 322)])
def test_calendar_periods_are_those_of_pandas_and_include_the_stored_rows(
    model, sales, period, horizon
):
    steps = model.forecast(horizon, mean=True, unique_id="s1").to_pandas()
    rows = pd.concat([sales[sales.unique_id == "s1"], steps.assign(y=steps["mean"])])
    expected = rows.groupby(rows.ds.dt.to_period(period)).agg({"y": "sum", "ds": ["min", "size"]})
    expected = expected[steps.ds[0] :]
    result = model.forecast(horizon, sum_over=period, mean=True, unique_id="s1", explain=True)
    table = result.to_pandas()
    np.testing.assert_allclose(table["mean"], expected["y", "sum"])
    np.testing.assert_array_equal(table[["ds", "steps"]], expected["ds"])
    np.testing.assert_allclose(table.filter(regex="baseline|effect").sum(axis=1), table.yhat)
    assert 0 < table.observed[0] < table["lo-95"][0] and not codes_of(result)


def test_series_that_end_apart_have_periods_of_their_own_and_gaps_are_filled(model, sales):
    history = sales[(sales.unique_id != "s1") | (sales.ds < "2024-01-30")]
    history = history[(history.unique_id != "s0") | (history.ds != "2024-02-05")]
    result = model.forecast(16, sum_over="M", history=history, unique_id=["s0", "s1", "s2"])
    assert result.table["unique_id"] == ["s0", "s1", "s1", "s2"]
    assert result.table["steps"] == [29, 31, 14, 29] and "period_filled" in codes_of(result)
    whole = model.forecast(16, sum_over="M", unique_id="s0").table
    assert result.table["observed"][0] == pytest.approx(whole["observed"][0], abs=15)


def test_weeks_follow_the_wall_clock():
    ds = pd.date_range(end="2024-03-29 23:00", periods=240, freq="h", tz="Europe/Berlin")
    model = quorumcast.fit({"ds": ds, "y": np.arange(240) % 5}, 60, **FAST)
    table = model.forecast(sum_over="W").table
    assert table["ds"] == ["2024-03-25T00:00:00+01:00", "2024-04-01T00:00:00+02:00"]
    assert table["steps"] == [167, 13]


@pytest.mark.parametrize(
    ("ds", "options", "words"),
    [
        (range(30), {"sum_over": "M"}, "need dates"),
        (pd.date_range("2020-01-01", periods=30, freq="MS"), {"sum_over": "W"}, "than a week"),
        (range(30), {"sum_over": "fortnight"}, "W, M, Q or Y"),
        (range(30), {"sum_over": 0}, "sum_over"),
        (range(30), {"sum_over": True}, "sum_over"),
        (range(30), {"sum_over": 5, "horizon": 4}, "exceeds the horizon"),
    ],
)
def test_sums_that_make_no_sense_are_refused(ds, options, words):
    model = quorumcast.fit({"ds": ds, "y": np.arange(30) % 4}, 2, **FAST)
    with pytest.raises(InvalidOption, match=words):
        model.forecast(**options)


def test_paths_have_the_quantiles_and_the_memory_of_the_process():
    y = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=1500))
    result = quorumcast.fit({"y": y}, 5, **FAST).forecast(paths=10_000, mean=True, level=80)
    paths, table = np.array(result.paths), result.to_pandas()
    bounds = np.quantile(paths, (0.1, 0.9), axis=0)
    np.testing.assert_allclose(bounds.T, table[["lo-80", "hi-80"]], atol=0.08)
    np.testing.assert_allclose(paths.mean(axis=0), table["mean"], atol=0.05)
    assert np.corrcoef(paths[:, 3], paths[:, 4])[0, 1] == pytest.approx(0.69, abs=0.1)


def test_paths_move_together_as_the_series_did_whichever_are_asked_for():
    rng = np.random.default_rng(0)
    weather = rng.normal(size=(2, 200))
    rows = 50 + np.array([weather[0], weather[0], -weather[0], weather[1]])
    table = long_table(rows + rng.normal(0, 0.7, rows.shape))
    # One series is younger, so its calendar starts elsewhere.
    model = quorumcast.fit(table[(table.unique_id != "s1") | (table.index >= 230)], 2, **FAST)
    paths = np.array(model.forecast(paths=2000).paths)
    np.testing.assert_allclose(np.corrcoef(paths[:, ::2].T)[0], [1, 0.67, -0.67, 0], atol=0.17)
    alone = model.forecast(paths=5, unique_id="s2").paths
    np.testing.assert_allclose(alone, paths[:5, 4:6])


@pytest.mark.parametrize("freq", ["B", "W-SUN", "ME", "SMS", "QS"])
def test_other_calendars_are_summed_by_the_dates_of_their_steps(freq):
    table = long_table(np.random.default_rng(0).normal(9, 1, (1, 30)), freq, "2024-08-20")
    model = quorumcast.fit(table, 2, season_length=1, **FAST)
    rows = pd.concat([table, model.forecast(9, mean=True).to_pandas().eval("y = mean")])
    table = model.forecast(9, sum_over="Y", mean=True).to_pandas()
    np.testing.assert_allclose(table["mean"], rows.groupby(rows.ds.dt.year).y.sum().loc[2024:])


def test_each_target_of_a_plant_has_its_sums():
    u = np.random.default_rng(0).uniform(size=30).repeat(4)
    a = signal.lfilter([0, 1], [1, -0.5], u) + np.random.default_rng(1).normal(0, 0.01, 120)
    model = quorumcast.fit({"a": a, "b": -a, "u": u}, 4, target=["a", "b"], controls="u", **FAST)
    steps, sums = (model.forecast(future={"u": [0.5] * 4}, sum_over=n).table for n in (None, 2))
    assert sums["target"] == ["a", "a", "b", "b"]
    np.testing.assert_allclose(sums["yhat"], np.reshape(steps["yhat"], (4, 2)).sum(1), atol=0.02)
