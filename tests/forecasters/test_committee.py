"""The blend of the forecasters, its safeguards, and what a description says of it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.forecasters.gaussian_process.forecaster import GaussianProcess

WEEKS = pd.date_range("2021-01-04", periods=150, freq="W-MON")
MONTHS = pd.date_range("2019-01-01", periods=80, freq="MS")


def catalogue(rows, ds, **columns):
    ids = np.repeat([f"s{i}" for i in range(len(rows))], rows.shape[1])
    own = {name: np.broadcast_to(each, rows.shape).ravel() for name, each in columns.items()}
    ds = np.tile(ds[: rows.shape[1]], len(rows))
    return pd.DataFrame({"unique_id": ids, "ds": ds, "y": rows.ravel(), **own})


@pytest.fixture(scope="module")
def model():
    return quorumcast.fit(catalogue(np.random.default_rng(0).poisson(90, (12, 140)), WEEKS), 8)


def test_one_table_lists_every_holder_of_weight(model):
    described = model.describe("s0")
    committee = described["series"][0]["committee"]
    assert {"smoother", "shared_networks", "gaussian_process"} == set(committee["weight_by_kind"])
    assert sum(each["weight"] for each in committee["members"]) == pytest.approx(1, abs=1e-3)
    assert sum(each["weight"] for each in described["shared"]["forecasters"]) == pytest.approx(
        1, abs=1e-3
    )


@pytest.mark.parametrize("wild", [1e40, -1e9, np.nan, np.inf])
def test_a_forecaster_that_runs_away_is_overruled(model, monkeypatch, wild):
    sound, forecast = GaussianProcess.forecast, model.forecast().to_pandas()

    def broken(self, context):
        opinion = sound(self, context)
        return opinion._replace(table=np.full_like(opinion.table, wild))

    monkeypatch.setattr(GaussianProcess, "forecast", broken)
    found = model.forecast()
    assert "members_overruled" in {each.code for each in found.notices}
    for column in ("yhat", "hi-95"):
        np.testing.assert_allclose(found.table[column], forecast[column], rtol=0.1)


def test_a_forecaster_without_weight_is_not_run(model, monkeypatch):
    shared = replace(model.shared, weights=np.array([0.5, 0.5, 0]), series_weights={})
    series = {key: replace(each, shared=shared) for key, each in model.series.items()}
    monkeypatch.setattr(GaussianProcess, "forecast", lambda *_: 1 / 0)
    assert np.mean(replace(model, series=series).forecast().table["yhat"]) == pytest.approx(
        90, rel=0.03
    )


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_price_of_zero_before_a_launch_does_no_harm(seed, shared):
    rng = np.random.default_rng(seed)
    launched = np.arange(60) >= 38
    price = (1999 + rng.normal(0, 0.4, 60)).round(1) * launched
    table = {"ds": MONTHS[:54], "y": rng.gamma(9, 1 / 3, 54) * launched[:54], "price": price[:54]}
    model = quorumcast.fit(table, 6, inputs=["price"], shared=shared)
    found = model.forecast(future={"price": price[54:]}).to_pandas()
    assert found.yhat.between(1.5, 6).all()
    assert found["hi-95"].max() < 15


def test_a_committee_gives_way_to_a_plain_rule_that_clearly_beats_it():
    truth = 3 * 1.22 ** np.arange(48)
    y = truth[:43] * np.random.default_rng(0).normal(1, 0.02, 43)
    model = quorumcast.fit({"ds": WEEKS[:43], "y": y}, 5)
    np.testing.assert_allclose(model.forecast().table["yhat"], truth[43:], rtol=0.25)


def test_a_new_series_takes_the_season_of_its_kind():
    rng, kinds = np.random.default_rng(0), np.arange(21)[:, None] % 2
    wave = np.sin(2 * np.pi * WEEKS.day_of_year.to_numpy() / 365)
    truth = rng.uniform(40, 400, (21, 1)) * np.exp(np.where(kinds, 0.7, -0.7) * wave)
    table = catalogue(rng.poisson(truth[:, :130]), WEEKS, kind=np.array(["skis", "kites"])[kinds])
    model = quorumcast.fit(table[124:], 20, static_inputs=["kind"])
    found = model.forecast(unique_id="s0").table["yhat"]
    assert np.abs(found / truth[0, 130:] - 1).mean() < 0.2


def test_an_input_far_beyond_its_range_widens_whoever_holds_the_weight():
    rng = np.random.default_rng(0)
    price = rng.uniform(4.5, 5.5, (12, 140))
    table = catalogue(
        500 * (price / 5) ** -2 * rng.normal(1, 0.04, price.shape), WEEKS, price=price
    )
    found = (
        quorumcast.fit(table, 4, inputs=["price"]).forecast(future={"price": [7.0] * 4}).to_pandas()
    )
    assert ((found["lo-95"] < 255) & (found["hi-95"] > 255)).mean() > 0.9


def test_a_forecaster_that_is_poor_in_all_series_gains_nothing_from_their_own_weights():
    rng, ds = np.random.default_rng(0), pd.date_range("2021-01-01", periods=500)
    y = rng.poisson(np.where(ds.day <= 3, 400, 100), (4, len(ds)))  # Smoothers know no paydays.
    table = {"unique_id": np.arange(4).repeat(len(ds)), "ds": np.tile(ds, 4), "y": y.ravel()}
    shared = quorumcast.fit(table, 10).shared
    own = np.array(list(shared.series_weights.values()))
    assert len(own) == 4
    assert own[:, 0].mean() < shared.weights[0] + 0.03
