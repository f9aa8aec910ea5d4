import holidays
import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.explaining.long_cycle import profile_ahead
from quorumcast.explaining.seasons import centred_mean

WEEK = np.array([-12.0, -8, -4, 0, 6, 14, 4])
INPUTS = ["promo", "open", "noise"]
LIFT, ON_HOLIDAYS, HORIZON = 30, -40, 14


def shops(count, seed=0, days=760):
    """The rows up to 18 December, and the two weeks after them."""
    rng, ds = np.random.default_rng(seed), pd.date_range(end="2024-01-01", periods=days)
    holiday = np.array([day in holidays.DE(years=day.year) for day in ds])
    frames = []
    for shop in range(count):
        promo, opened = rng.random(days) < 0.25, rng.random(days) > 0.04
        promo[-HORIZON:], opened[-HORIZON:] = np.arange(HORIZON) % 3 == 0, np.arange(HORIZON) != 3
        y = (
            100
            + WEEK[ds.day_of_week]
            + LIFT * promo
            + ON_HOLIDAYS * holiday
            + rng.normal(0, 3, days)
        )
        columns = {"promo": promo * 1, "open": opened * 1, "noise": rng.normal(size=days)}
        frames.append(pd.DataFrame({"unique_id": f"s{shop}", "ds": ds, "y": y * opened, **columns}))
    table = pd.concat(frames)
    past = table.ds < ds[-HORIZON]
    return table[past], table[~past].drop(columns="y").reset_index(drop=True)


def explain(model, **given):
    table = model.forecast(explain=True, **given).to_pandas()
    parts = table.filter(regex="^(baseline|effect-)")
    np.testing.assert_allclose(parts.sum(axis=1), table.yhat, rtol=1e-12, atol=1e-9)
    np.testing.assert_array_equal(table.yhat, model.forecast(**given).table["yhat"])
    return table


@pytest.fixture(scope="module")
def chain():
    past, future = shops(4)
    return quorumcast.fit(past, HORIZON, inputs=INPUTS, holidays="DE", preset="fast"), future


@pytest.fixture(scope="module")
def alone():
    past, future = shops(1, seed=1, days=400)
    return quorumcast.fit(past, HORIZON, inputs=INPUTS, shared=False, preset="fast"), future


@pytest.mark.parametrize("case", ["chain", "alone"])
def test_planted_effects_are_recovered(case, request):
    model, future = request.getfixturevalue(case)
    table = explain(model, future=future)
    opened = future.open == 1
    lifts = table["effect-promo"][opened & (future.promo == 1)]
    assert lifts.mean() == pytest.approx(LIFT, rel=0.1)
    assert table["effect-promo"][future.promo == 0].abs().mean() < 0.03 * LIFT
    assert table["effect-noise"].abs().mean() < 0.03 * LIFT
    assert np.abs(table["effect-season-7"] - WEEK[table.ds.dt.day_of_week]).mean() < 2
    assert table.baseline.mean() == pytest.approx(100, rel=0.05)
    closed = table[~opened]
    assert (closed.yhat == 0).all() and (closed["effect-promo"] == 0).all()
    assert (closed["effect-open"] < -80).all()


def test_holidays_have_their_own_column(chain):
    model, future = chain
    table = explain(model, future=future).set_index("ds")["effect-holidays"]
    assert table["2023-12-25"].mean() == pytest.approx(ON_HOLIDAYS, rel=0.15)
    assert table["2023-12-19"].abs().max() < 2


def test_past_holidays_and_closures_are_not_taken_for_the_time_of_year(chain):
    year = explain(chain[0], future=chain[1]).filter(like="season-364").sum(axis=1)
    assert year.abs().mean() < 1.5


def test_a_shop_has_a_ranking_of_inputs_and_no_report_of_a_plant(chain):
    for series in chain[0].describe()["series"]:
        assert series["readiness"] is None
        assert [each["name"] for each in series["inputs"]][-1] == "noise"
        worth = {each["name"]: each["worth"] for each in series["inputs"]}
        assert worth["promo"] > 0.4 and worth["open"] > 0.2 and abs(worth["noise"]) < 0.03
        assert {each["name"]: each["usual"] for each in series["inputs"]}["open"] == 1


def test_text_and_an_effect_that_bends_have_their_worth():
    rng, ds = np.random.default_rng(0), pd.date_range("2023-01-01", periods=110)
    heat, event = rng.normal(15, 6, 110), rng.choice(["none", "fair"], 110, p=[0.8, 0.2])
    y = 50 + 2 * np.abs(heat - 15) + 20 * (event == "fair") + rng.normal(size=110)
    table = {"ds": ds, "y": y, "heat": heat, "holidays": event}
    model = quorumcast.fit(table, 2, inputs=["heat", "holidays"])
    ranked = {each["name"]: each for each in model.describe()["series"][0]["inputs"]}
    assert ranked["heat"]["worth"] > 0.5 and ranked["holidays"]["usual"] == "none"
    effects = explain(model, future={"heat": [15, 15], "holidays": ["none", "fair"]})
    assert effects["effect-holidays"].tolist() == pytest.approx([0, 20], abs=5)


def test_series_of_every_kind_share_one_set_of_columns(monthly, monkeypatch):
    rng = np.random.default_rng(0)
    flat = monthly(unique_id="flat").assign(y=rng.normal(50, 1, 120))
    rare = monthly(unique_id="rare").assign(y=(rng.random(120) < 0.2) * 3.0)
    model = quorumcast.fit(pd.concat([flat, monthly(unique_id="wave"), rare]), 12, preset="fast")
    monkeypatch.setattr("quorumcast.model.forecasts._SERIES_AT_ONCE", 1)
    table = explain(model).set_index("unique_id")
    wave = 10 * np.sin(2 * np.pi * np.arange(12) / 12)
    np.testing.assert_allclose(table.loc["wave", "effect-season-12"], wave, atol=1)
    assert table.loc["flat", "effect-season-12"].abs().max() < 0.5


def test_a_plant_is_explained_and_keeps_its_report():
    rng, y = np.random.default_rng(0), np.zeros((300, 2))
    u = rng.uniform(-1, 1, 60).repeat(5)
    for row in range(1, 300):
        y[row] = [0.5, 0.7] * y[row - 1] + u[row - 1] * np.array([1, -1]) + rng.normal(0, 0.01, 2)
    table = {"a": y[:, 0], "b": y[:, 1], "u": u}
    model = quorumcast.fit(table, 6, target=["a", "b"], controls="u", preset="fast")
    (described,) = model.describe()["series"]
    assert described["readiness"] and described["inputs"] is None
    effect = explain(model, future={"u": [np.median(u) + 0.5] * 6})["effect-u"]
    expected = [
        0.5 * sign * (1 - a**k) / (1 - a) for a, sign in [(0.5, 1), (0.7, -1)] for k in range(6)
    ]
    np.testing.assert_allclose(effect, expected, atol=0.08)


@pytest.mark.parametrize("season", [4, 7])
def test_a_centred_mean_leaves_a_line_up_to_both_ends(season):
    line, cycle = 3.0 * np.arange(2 * season), np.random.default_rng(0).normal(size=season)
    path = line + np.tile(cycle - cycle.mean(), 2)
    np.testing.assert_allclose(centred_mean(path[None, :, None], season)[0, :, 0], line, atol=1e-9)


def test_the_year_is_read_from_earlier_years():
    year = 20 * np.sin(2 * np.pi * np.arange(1200) / 364)
    np.testing.assert_allclose(profile_ahead(100 + year[:1100], 100, 364, 7), year[1100:], atol=1)
    assert not profile_ahead(100 + year[:500], 10, 364, 7).any()


@pytest.mark.parametrize("wandering", [0, 0.1])
def test_noise_and_a_wandering_level_seldom_pass_for_a_year(wandering):
    noise, steps = np.random.default_rng(0).normal(size=(2, 100, 800))
    claimed = [
        profile_ahead(y, 364, 364, 7).std() for y in noise + wandering * steps.cumsum(axis=1)
    ]
    assert np.mean(np.array(claimed) > 0.1) <= 0.05


def test_a_year_keeps_its_column_at_a_horizon_of_a_year():
    ds = pd.date_range("2021-01-04", periods=1092)
    year = 20 * np.sin(2 * np.pi * np.arange(1092 + 364) / 365.25)
    y = 100 + year[:1092] + np.random.default_rng(0).normal(0, 2, 1092)
    table = explain(quorumcast.fit({"ds": ds, "y": y}, 364, preset="fast"))
    assert np.abs(table.filter(like="season-36").sum(axis=1) - year[1092:]).mean() < 3


def test_last_years_promotions_are_no_season():
    rng, ds = np.random.default_rng(1), pd.date_range("2021-01-04", periods=120, freq="W-MON")
    promo = (rng.random((6, 120)) < 0.2) * 1
    y = rng.poisson(80 * (1 + promo * rng.uniform(1, 6, promo.shape)))
    rows = {"unique_id": np.arange(6).repeat(120), "ds": np.tile(ds, 6), "promo": promo.ravel()}
    model = quorumcast.fit(rows | {"y": y.ravel()}, 8, inputs="promo")
    assert explain(model, future={"promo": [0] * 8}).baseline.between(68, 92).all()
