"""Networks shared by the series of a table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from threadpoolctl import threadpool_limits

import quorumcast
from quorumcast.fitting.batch import prepare_for_fit
from quorumcast.fitting.sharing import parts_of, plan_shared, settle_shared, train_shared
from quorumcast.forecasters.panel import panel_of
from quorumcast.options import FitOptions
from quorumcast.storage import shared as stored

HORIZON, DAYS, NOISE = 7, 140, 0.15
OPTIONS = {"inputs": ["promo"], "static_inputs": ["kind"]}
BOUNDS = ["lo-95", "lo-80", "yhat", "hi-80", "hi-95"]


def shop(name, seed, days=DAYS):
    """A rare promotion doubles the sales of a kiosk, and does little for a market."""
    rng, ds = np.random.default_rng(seed), pd.date_range(end="2024-06-30", periods=days + HORIZON)
    kind, promo = ("kiosk", "market")[seed % 2], 1.0 * (rng.random(len(ds)) < 0.03)
    promo[-3] = 1
    truth = 10 ** rng.uniform(1, 3) * np.where(ds.day_of_week == 5, 1.5, 1)
    truth *= 1 + promo * (1 if kind == "kiosk" else 0.1)
    y = truth * np.exp(NOISE * rng.standard_normal(len(ds)))
    columns = {"ds": ds, "y": y, "promo": promo, "kind": kind, "truth": truth}
    return pd.DataFrame({"unique_id": name, **columns})


def split(rows):
    ahead = rows.ds > "2024-06-23"
    return rows[~ahead].drop(columns="truth"), rows[ahead]


def forecast(model, ahead, **request):
    return model.forecast(future=ahead[["unique_id", "ds", "promo"]], **request).to_pandas()


def error(found, ahead):
    return np.abs(np.log(found.yhat.to_numpy() / ahead.truth.to_numpy())).mean()


@pytest.fixture(scope="module")
def shops():
    return split(pd.concat([*(shop(f"s{i:02}", i) for i in range(40)), shop("tiny", 50, days=3)]))


@pytest.fixture(scope="module")
def model(shops):
    return quorumcast.fit(shops[0], HORIZON, **OPTIONS)


def test_sharing_beats_fitting_each_series_alone(shops, model):
    past, ahead = (rows[rows.unique_id < "s12"] for rows in shops)
    alone = quorumcast.fit(past, HORIZON, shared=False, preset="fast", **OPTIONS)
    assert alone.shared is None
    together = forecast(model, ahead, unique_id=list(alone.series))
    assert error(together, ahead) < 0.9 * error(forecast(alone, ahead), ahead)


def test_intervals_cover_what_follows(shops, model):
    """By the known law of the sales. A count of so few outcomes errs by several points."""
    found, sales = forecast(model, shops[1]), stats.lognorm(NOISE, scale=shops[1].truth.to_numpy())
    for level, slack in ((80, 0.04), (95, 0.025)):
        chances = sales.cdf(found[f"hi-{level}"]) - sales.cdf(found[f"lo-{level}"])
        assert chances.mean() == pytest.approx(level / 100, abs=slack)


def test_the_description_gives_the_weights_and_its_evidence(model):
    described = model.describe(["s00", "tiny"])
    evidence, (usual, tiny) = described["shared"]["held_out"], described["series"]
    assert evidence["joint_loss"] < evidence["own_loss"]
    assert usual["shared_weight"] == described["shared"]["share"] < tiny["shared_weight"]


@pytest.mark.parametrize("days", [1, 10])
def test_a_series_that_was_never_seen_borrows_the_others_habits(model, days):
    past, ahead = split(pd.concat(shop(f"new{i}", 100 + 2 * i, days) for i in range(6)))
    found = forecast(model, ahead, history=past)
    plain = found.yhat[(ahead.promo == 0).to_numpy()].groupby(found.unique_id).median()
    lift = found.yhat[(ahead.promo == 1).to_numpy()] / found.unique_id.map(plain)
    assert lift.median() > 1.3
    assert error(found, ahead) < 0.3


def test_a_series_is_forecast_alone_as_in_a_batch(shops, model):
    whole, one = forecast(model, shops[1]), forecast(model, shops[1], unique_id="s07")
    np.testing.assert_allclose(one[BOUNDS], whole[whole.unique_id == "s07"][BOUNDS], rtol=1e-5)


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_the_networks_are_free_of_scale(model, factor):
    series, future = model.series["s03"].series, np.ones((1, HORIZON, 1))
    scaled = replace(series, records=(replace(r := series.records[0], y=r.y * factor),))
    networks, descriptors = model.shared.forecasters[0], model.shared.descriptors
    plain, other = (
        networks.forecast_panel(panel_of([each], descriptors, future)).table
        for each in (series, scaled)
    )
    np.testing.assert_allclose(other / factor, plain, rtol=1e-4)


@pytest.mark.parametrize(("row", "factor"), [(-1, 0.05), (-2, 8), (-9, 1e6)])
def test_a_false_value_hardly_moves_a_forecast(shops, model, row, factor):
    past, ahead = (rows[rows.unique_id == "s05"].copy() for rows in shops)
    clean = forecast(model, ahead, history=past)
    past.iloc[row, past.columns.get_loc("y")] *= factor
    np.testing.assert_allclose(forecast(model, ahead, history=past).yhat, clean.yhat, rtol=0.1)


VALUES = st.one_of(st.sampled_from([0.0, 1.0, None]), st.floats(-1e90, 1e90))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=40), st.floats(-1e9, 1e9), st.floats(-1e9, 1e9))
def test_any_history_gets_finite_ordered_quantiles(model, values, last, promo):
    history = {"unique_id": "s01", "y": [*values, last], "promo": 0.0}
    future = {"promo": [promo] * HORIZON}
    found = model.forecast(history=pd.DataFrame(history), future=future).to_pandas()[BOUNDS]
    assert np.isfinite(found).all(axis=None)
    assert (np.diff(found, axis=1) >= 0).all()


def test_long_horizons_means_and_paths_agree(model):
    request = {"future": {"promo": [0] * 60}, "unique_id": "s02"}
    result = model.forecast(60, mean=True, paths=2_000, **request)
    found = result.to_pandas()
    np.testing.assert_allclose(np.mean(result.paths, axis=0), found["mean"], rtol=0.03)
    short = model.forecast(**request).to_pandas()
    np.testing.assert_allclose(found[BOUNDS][:HORIZON], short[BOUNDS], rtol=1e-5)
    width = (found["hi-80"] - found["lo-80"]) / found.yhat
    assert width[-7:].mean() > width[:7].mean()
    assert found.yhat[found.ds.dt.day_of_week == 5].min() > 1.25 * found.yhat.median()


def test_a_saved_model_forecasts_the_same(shops, model, tmp_path):
    model.save(tmp_path / "model")
    assert forecast(quorumcast.load(tmp_path / "model"), shops[1]).equals(forecast(model, shops[1]))


def test_stages_give_the_same_through_storage_and_in_any_order(shops, model):
    header, series = prepare_for_fit(shops[0], FitOptions.of({**OPTIONS, "horizon": HORIZON}))
    plan = stored.read_sample(stored.write_sample(plan_shared(series[::-1], header)))
    with threadpool_limits(1):  # as in the library's fit and in a worker
        order = reversed(range(len(parts_of(plan))))
        blobs = {i: stored.write_trained(train_shared(plan, i)) for i in order}
        shared = settle_shared(plan, [stored.read_trained(blobs[i]) for i in sorted(blobs)])
    again = stored.read_shared(stored.write_shared(shared))
    assert stored.write_shared(again) == stored.write_shared(model.shared)


def test_nothing_after_a_cutoff_leaks_in_through_another_series():
    rows = pd.concat(shop(f"s{i}", i, 170)[: 177 - 3 * (i % 2)] for i in range(10))
    early = rows.unique_id.isin([f"s{i}" for i in range(1, 10, 2)])
    spoiled = rows.assign(y=rows.y.where(early | (rows.ds <= "2024-06-20"), 9 * rows.y))
    tables = [
        pd.DataFrame(quorumcast.backtest(each, HORIZON, n_windows=1, preset="fast").table)
        for each in (rows, spoiled)
    ]
    first, second = (each[each.cutoff == "2024-06-20"].yhat for each in tables)
    assert len(first) == 5 * HORIZON
    assert first.equals(second)


def test_a_plant_given_by_inputs_alone_has_no_shared_networks():
    rng = np.random.default_rng(0)
    u = rng.normal(size=200).repeat(10)
    y = np.convolve(u, 0.8 ** np.arange(30))[: len(u)] + 0.1 * rng.normal(size=len(u))
    rows = {"ds": pd.date_range("2024-01-01", periods=len(u), freq="15min"), "u": u, "y": y}
    header, series = prepare_for_fit(rows, FitOptions.of({"horizon": 10, "inputs": "u"}))
    assert plan_shared(series, header) is None
