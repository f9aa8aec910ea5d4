"""Where forecasts are wrong: the scores of each series, in backtests and on appended rows."""

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.evaluation import monitoring

FAST = {"preset": "fast", "shared": False}


@pytest.fixture(scope="module")
def shops():
    """Twelve noisy levels of 100 rows."""
    y = 50 + np.random.default_rng(0).normal(size=(12, 100))
    ids = np.repeat([f"s{index}" for index in range(12)], 100)
    return pd.DataFrame({"unique_id": ids, "ds": np.tile(np.arange(100), 12), "y": y.ravel()})


def test_a_backtest_scores_each_series_as_its_rows_do_with_the_worst_first(shops):
    data = shops[:300].assign(price=np.random.default_rng(1).normal(size=300))
    data.loc[(data.unique_id == "s1") & (data.ds >= 96), "y"] -= 20
    data.loc[97, "y"] = np.nan
    result = quorumcast.backtest(data, 4, n_windows=2, inputs="price", season_length=1, **FAST)
    rows = pd.DataFrame(result.table).dropna()
    scores = pd.DataFrame(result.by_series).set_index("unique_id")
    assert scores.index[0] == "s1"
    assert scores.mase.is_monotonic_decreasing
    for prefix, column in (("", "yhat"), ("naive_", "naive")):
        errors, sizes = rows[column] - rows.y, rows.y.groupby(rows.unique_id).sum()
        for name, own in (("wape", errors.abs()), ("bias", errors)):
            expected = own.groupby(rows.unique_id).sum() / sizes
            assert scores[prefix + name].to_dict() == pytest.approx(expected.to_dict())
            assert result.metrics[prefix + name] == pytest.approx(own.sum() / sizes.sum())
    last = data.set_index(["unique_id", "ds"]).y
    assert rows.naive.tolist() == last[zip(rows.unique_id, rows.cutoff, strict=True)].tolist()
    windows = {"cutoff": [91, 95], "start": [92, 96], "end": [95, 99], "n_series": [3, 3]}
    assert result.windows == windows
    (notice,) = (each for each in result.notices if each.code == "true_future_inputs")
    assert "price" in notice.message


def test_a_constant_series_comes_first_if_it_was_missed_and_last_if_not(shops):
    flat = pd.DataFrame({"ds": range(100), "y": 5.0})
    woken = flat.assign(unique_id="woken", y=[5.0] * 98 + [9.0] * 2)
    data = pd.concat([flat.assign(unique_id="flat"), shops[:100], woken])
    result = quorumcast.backtest(data, 4, n_windows=1, **FAST)
    assert result.by_series["unique_id"] == ["woken", "s0", "flat"]
    assert "true_future_inputs" not in [notice.code for notice in result.notices]


def test_a_catalogue_is_scored_on_few_forecasts_and_still_shows_its_drift(shops, monkeypatch):
    later = shops[shops.ds >= 70].copy()
    later.loc[(later.unique_id == "s3") & (later.ds >= 85), "y"] += 15
    noisy = later.unique_id == "s7"
    later.loc[noisy, "y"] += np.random.default_rng(1).normal(0, 12, noisy.sum())
    model = quorumcast.fit(shops[shops.ds < 70], 8, **FAST).append(later)
    whole = model.live_report()
    assert whole.by_series["n_scored"] == [30] * 12

    made, forecast_windows = [], monitoring.forecast_windows

    def counted(cutoffs, *rest, **named):
        made.extend(cutoffs)
        return forecast_windows(cutoffs, *rest, **named)

    monkeypatch.setattr(monitoring, "forecast_windows", counted)
    spaced = monitoring.summarise_live(monitoring.score_live(model.subjects(), budget=36))
    assert len(made) <= 36 + 2 * 15
    assert spaced.by_series["n_scored"] == [16] * 12
    for report in (whole, spaced):
        assert report.drifted == ["s3", "s7"]
        assert set(report.by_series["unique_id"][:2]) == {"s3", "s7"}
        assert report.by_series["drifted"] == [True] * 2 + [False] * 10
