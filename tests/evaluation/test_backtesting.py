"""Backtests see nothing past a cutoff, and their metrics agree with a calculation by hand."""

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.errors import SeriesTooShort


def backtest(data, horizon=4, **options):
    return quorumcast.backtest(data, horizon, preset="fast", **options)


def test_each_window_is_the_forecast_of_a_model_trained_to_its_cutoff(monthly):
    rows = monthly(80, unique_id="a")
    table = pd.DataFrame(backtest(rows, n_windows=2, step_size=3).table)
    assert list(table)[:6] == ["unique_id", "ds", "cutoff", "step", "y", "yhat"]
    for n, (cutoff, window) in zip((73, 76), table.groupby("cutoff"), strict=True):
        alone = quorumcast.fit(rows[:n], 4, preset="fast").forecast().table
        assert cutoff == rows.ds[n - 1]
        assert window[list(alone)].to_dict("list") == alone
        assert window.y.tolist() == rows.y[n : n + 4].tolist()


@pytest.mark.parametrize("refit", [True, False])
def test_values_after_a_cutoff_do_not_reach_its_forecasts(monthly, refit):
    rows = monthly(80).assign(z=np.random.default_rng(1).normal(size=80))
    rows.loc[[30, 71], ["y", "z"]] = np.nan
    changed = rows.copy()
    changed.loc[72:, ["y", "z"]] *= 100
    before, after = (
        backtest(data, refit=refit, past_inputs="z").to_pandas().drop(columns="y")
        for data in (rows, changed)
    )
    pd.testing.assert_frame_equal(before[:8], after[:8], check_exact=True)
    assert (before.yhat[8:] != after.yhat[8:]).all()


def test_metrics_match_a_calculation_from_the_rows(monthly):
    rows = monthly(80)
    rows.loc[78, "y"] = np.nan
    result = backtest(rows, season_length=12, level=80)
    table = pd.DataFrame(result.table).dropna()
    series = rows.set_index("ds").y
    scale = table.cutoff.map(lambda cutoff: series[:cutoff].diff(12).abs().mean())
    mase = (table.y - table.yhat).abs() / scale
    naive = (table.y - table.ds.map(series.shift(12))).abs() / scale
    losses = [
        np.where(
            table.y >= table[name], p * (table.y - table[name]), (1 - p) * (table[name] - table.y)
        )
        for name, p in (("lo-80", 0.1), ("yhat", 0.5), ("hi-80", 0.9))
    ]
    assert result.metrics["mase"] == pytest.approx(mase.mean())
    assert result.metrics["naive_mase"] == pytest.approx(naive.mean())
    assert result.metrics["pinball"] == pytest.approx((np.mean(losses, axis=0) / scale).mean())
    covered = table.y.between(table["lo-80"], table["hi-80"])
    assert result.by_step["coverage-80"] == pytest.approx(
        covered.groupby(table.step).mean().tolist()
    )
    assert result.by_step["mase"] == pytest.approx(mase.groupby(table.step).mean().tolist())


def test_naive_intervals_cover_a_random_walk():
    walk = np.random.default_rng(0).normal(size=2000).cumsum()
    metrics = backtest({"y": walk}, season_length=1, n_windows=300, refit=False).metrics
    assert metrics["naive_coverage-80"] == pytest.approx(0.8, abs=0.06)


def test_a_constant_series_has_no_scaled_error():
    result = backtest({"y": [12.5] * 40})
    assert (result.metrics["mase"], result.metrics["coverage-95"]) == (None, 1)
    assert result.table["cutoff"][0] == 27


def test_a_short_series_is_told_the_length_that_works(monthly):
    with pytest.raises(SeriesTooShort, match="n_windows") as refusal:
        backtest(monthly(10))
    needed = refusal.value.needed
    assert len(backtest(monthly(needed)).table["y"]) == 12
    result = backtest(
        pd.concat([monthly(needed - 1, unique_id="short"), monthly(40, unique_id="long")])
    )
    assert set(result.table["unique_id"]) == {"long"}
    assert (result.notices[0].code, result.notices[0].unique_id) == ("series_skipped", "short")
