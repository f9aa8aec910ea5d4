"""The pretrained forecaster with the real weights, in the library and in the service."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quorumcast
from deployments import monthly
from quorumcast.forecasters.pretrained.weights import find_weights

pytestmark = pytest.mark.pretrained

HORIZON, DAYS = 7, 150


def weight_in(model):
    forecasters = model.describe(limit=0)["shared"]["forecasters"]
    return sum(each["weight"] for each in forecasters if each["name"] == "pretrained")


@pytest.fixture(scope="module")
def network():
    from quorumcast.forecasters.pretrained.network import Network

    return Network(find_weights())


@pytest.fixture(scope="module")
def shops():
    """The past and the future of three shops, which sell 30 more on days of promotion."""
    rng, days = np.random.default_rng(0), pd.date_range("2023-02-01", periods=DAYS + HORIZON)
    tables = []
    for shop in range(3):
        promotion, weather = rng.random(len(days)) < 0.25, rng.normal(size=len(days))
        y = 100 + 20 * (days.day_of_week > 4) + 30 * promotion + rng.normal(0, 3, len(days))
        columns = {"ds": days, "y": y, "promotion": 1.0 * promotion, "weather": weather}
        tables.append(pd.DataFrame({"unique_id": f"s{shop}", "town": "ab"[shop % 2], **columns}))
    table = pd.concat(tables)
    return table[table.ds < days[DAYS]], table[table.ds >= days[DAYS]]


@pytest.fixture(scope="module")
def model(shops):
    roles = {"inputs": ["promotion"], "past_inputs": ["weather"], "holidays": "DE"}
    return quorumcast.fit(shops[0].drop(columns="town"), HORIZON, pretrained=True, **roles)


@pytest.fixture
def plan(shops):
    return shops[1][["unique_id", "ds", "promotion"]]


def batch(n_series, n_variates, n_rows):
    rng = np.random.default_rng(0)
    past = np.sin(np.arange(n_rows)) + rng.normal(size=(n_series, n_variates, n_rows))
    ahead = rng.normal(size=(n_series, n_variates, 16))
    past[1, 0, :20] = ahead[:, 0] = np.nan
    return past, ahead


@pytest.mark.parametrize("shape", [(21, 1, 48), (7, 3, 48), (5, 2, 256)])
def test_a_series_result_does_not_depend_on_its_batch(network, shape):
    past, ahead = batch(*shape)
    whole = network.quantiles(past, ahead)
    for some in (slice(1, 2), slice(None, 1, -1)):
        np.testing.assert_allclose(
            network.quantiles(past[some], ahead[some]), whole[some], atol=1e-4
        )


def test_the_network_agrees_with_the_librarys_pipeline_in_float32(network):
    from chronos import Chronos2Pipeline

    past, ahead = batch(4, 2, 96)
    given = [
        {"target": y, "past_covariates": {"x": x}, "future_covariates": {"x": later}}
        for (y, x), (_, later) in zip(past, ahead, strict=True)
    ]
    theirs = Chronos2Pipeline.from_pretrained(find_weights().folder).predict(given, 16)
    difference = network.quantiles(past, ahead) - [each[0].T.numpy() for each in theirs]
    assert np.abs(difference).mean() < 0.02


def test_it_is_weighed_and_reads_the_inputs(model, shops, plan):
    losses = model.describe(limit=0)["shared"]["held_out"]["losses"]
    assert weight_in(model) > 0.1
    # Without the promotions, its loss would be several times the committee's.
    assert losses["pretrained"] < 2.5 * losses["committee"]
    found = model.forecast(future=plan).to_pandas()
    assert np.abs(found.yhat - shops[1].y.to_numpy()).mean() < 4.5


def test_a_forecast_is_the_same_alone_from_a_file_and_from_history(model, shops, plan, tmp_path):
    model.save(tmp_path / "model.qcm")
    assert (tmp_path / "model.qcm").stat().st_size < 2**21
    loaded, own = quorumcast.load(tmp_path / "model.qcm"), shops[0].query("unique_id == 's1'")
    whole = model.forecast(future=plan).to_pandas().query("unique_id == 's1'")
    for asked in ({"unique_id": ["s1"]}, {"history": own}):
        alone = loaded.forecast(future=plan, **asked).to_pandas()
        np.testing.assert_allclose(alone[["yhat", "hi-95"]], whole[["yhat", "hi-95"]], rtol=1e-5)


def test_effects_sum_to_the_forecast_and_paths_follow_it(model, plan):
    result = model.forecast(
        future=plan.assign(promotion=1.0), unique_id="s0", explain=True, paths=200
    )
    found = result.to_pandas()
    np.testing.assert_allclose(
        found.baseline + found.filter(like="effect-").sum(axis=1), found.yhat
    )
    assert 22 < found["effect-promotion"].mean() < 38
    np.testing.assert_allclose(np.median(result.paths, axis=0), found.yhat, rtol=0.02)


def test_appended_rows_are_read_and_scored(model, shops):
    later = model.append(shops[1].drop(columns="town"))
    plan = shops[1].assign(ds=shops[1].ds + pd.Timedelta(days=HORIZON), promotion=0.0)
    found = later.forecast(future=plan[["unique_id", "ds", "promotion"]]).to_pandas()
    assert np.abs(found.yhat - 100 - 20 * (plan.ds.dt.day_of_week > 4).to_numpy()).max() < 10
    assert later.live_report("s0").metrics["wape"] < 0.05


def test_totals_are_the_sums_of_their_series(shops):
    table = shops[0][["unique_id", "town", "ds", "y"]]
    model = quorumcast.fit(table, HORIZON, pretrained=True, preset="fast", hierarchy=[[], ["town"]])
    sums = model.forecast(mean=True).to_pandas().groupby("unique_id")["mean"].sum()
    assert weight_in(model) > 0.1
    assert sums.max() == pytest.approx(sums[["s0", "s1", "s2"]].sum())


@pytest.mark.parametrize(("level", "size"), [(1e12, 1), (0, 1e-20), (0, 1e45)])
def test_a_short_undated_series_of_any_scale_gets_it(level, size):
    wave = np.sin(np.arange(64) * 2 * np.pi / 8) + np.random.default_rng(0).normal(0, 0.1, 64)
    model = quorumcast.fit({"y": level + size * wave[:60]}, 4, pretrained=True, preset="fast")
    assert weight_in(model) > 0.1
    assert np.abs((np.array(model.forecast().table["yhat"]) - level) / size - wave[60:]).max() < 0.5


def test_it_is_dropped_where_the_others_are_far_better(monkeypatch):
    x, noise = np.random.default_rng(0).normal(size=(2, 60 * 40))
    table = {"unique_id": np.arange(60).repeat(40), "y": 100 + 20 * x + 0.2 * noise, "x": x}
    model = quorumcast.fit(table, 12, pretrained=True, preset="fast", inputs=["x"])
    losses = model.describe(limit=0)["shared"]["held_out"]["losses"]
    assert losses["pretrained"] > 2 * losses["committee"]
    assert weight_in(model) == 0
    monkeypatch.setenv("QUORUMCAST_PRETRAINED", "./absent")
    found = model.forecast(1, unique_id=[0], future={"unique_id": [0], "x": [1.0]})
    assert found.table["yhat"] == [pytest.approx(120, abs=1)]


def test_beyond_its_longest_horizon_the_others_forecast():
    model = quorumcast.fit(monthly(), 4, pretrained=True, preset="fast")
    found = model.forecast(1100).to_pandas()
    assert (found["lo-80"] < found.yhat).all()


def test_too_few_rows_to_weigh_it_get_a_notice():
    model = quorumcast.fit({"y": [3, 4, 5, 4, 6, 5, 7]}, 2, pretrained=True)
    assert "pretrained_ignored" in [notice.code for notice in model.notices]


def test_without_the_option_nothing_of_the_extra_is_imported():
    script = (
        "import sys, quorumcast, quorumcast_service.app\n"
        "quorumcast.fit(quorumcast.sunspots(), 4, preset='fast').forecast()\n"
        "assert not {'torch', 'chronos', 'transformers', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_service_agrees_with_the_library_and_its_api_process_holds_no_torch(launch):
    server, data = launch(workers=1), monthly(3)
    options = {"preset": "fast", "pretrained": True}
    with quorumcast.Client(server.url) as client:
        remote = client.fit(data, 4, name="m", **options)
        found = remote.forecast(unique_id=["s1"]).table["yhat"]
        remote.append({"unique_id": ["s0"], "ds": ["2005-01-01"], "y": [500]})
        assert remote.live_report().metrics["wape"] > 0.5
        assert 500 in remote.anomalies().table["y"]
        scores = remote.backtest(n_windows=1).metrics
    local = quorumcast.fit(data, 4, **options)
    assert weight_in(local) > 0.1
    np.testing.assert_allclose(found, local.forecast().table["yhat"][4:8], rtol=1e-5)
    assert np.isfinite(scores["mase"])
    mapped = [Path(each.path).name for each in server.family()[0].memory_maps()]
    assert not any(name.startswith("libtorch") for name in mapped)
