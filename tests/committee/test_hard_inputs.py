"""Ordinary values and inputs that break forecasters, each with its right result."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quorumcast
from quorumcast.errors import SeriesTooShort

BOUNDS = ["lo-95", "lo-80", "yhat", "hi-80", "hi-95"]


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


def wave(t):
    return 50 + 10 * np.sin(2 * np.pi * t / 12)


def base(n):
    return wave(np.arange(n)) + noise(n)


def table(**columns):
    return {name: np.asarray(values).tolist() for name, values in columns.items()}


def checked(forecast):
    """The bounds and the point (5, n_rows), which are always finite and ordered."""
    bounds = np.array([forecast.table[name] for name in BOUNDS])
    assert np.isfinite(bounds).all()
    assert (np.diff(bounds, axis=0) >= 0).all()
    return bounds


def forecast(y, horizon=12, **options):
    return checked(quorumcast.fit(table(y=y), horizon, **options).forecast())


def codes(model, result):
    fitted = [notice for series in model.series.values() for notice in series.notices]
    return {notice.code for notice in (*model.notices, *fitted, *result.notices)}


@pytest.mark.parametrize(("preset", "rows"), [("default", 40), ("best", 500), ("paper", 60)])
def test_a_constant_stays_constant(preset, rows):
    model = quorumcast.fit(table(y=[12.5] * rows), 6, preset=preset)
    result = model.forecast(30)
    assert (checked(result) == 12.5).all()
    assert "constant_series" in codes(model, result)


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 5e9)])
def test_units_do_not_matter(factor, offset):
    converted = forecast(base(120) * factor + offset)
    np.testing.assert_allclose((converted - offset) / factor, forecast(base(120)), atol=1e-3)


def test_integers_are_floats():
    y = np.rint(base(120))
    np.testing.assert_array_equal(forecast(y.astype(int)), forecast(y))


@pytest.mark.parametrize("preset", ["fast", "default", "best"])
@pytest.mark.parametrize("horizon", [1, 24])
def test_a_trend_carries_on(preset, horizon):
    model = quorumcast.fit(table(y=20 + 1.5 * np.arange(120) + noise(120)), horizon, preset=preset)
    assert checked(model.forecast(24))[2, -1] == pytest.approx(234.5, abs=7)


@pytest.mark.parametrize("horizon", [12, 500])
def test_a_late_surge_does_not_explode(horizon):
    y = np.concatenate([base(117), [70, 110, 190]])
    point = checked(quorumcast.fit(table(y=y), horizon).forecast(500))[2]
    assert y.min() - 3 * np.ptp(y) <= point.min() <= point.max() <= y.max() + 3 * np.ptp(y)


def test_falling_sales_stay_above_a_floor_that_is_reported_and_can_be_lifted():
    y = np.maximum(60 - np.arange(60) + 2 * noise(60), 0)
    model = quorumcast.fit(table(y=y), 24)
    assert checked(model.forecast()).min() == 0
    assert model.describe()["series"][0]["committee"]["floor"] == {"y": 0}
    assert forecast(y, 24, floor="none").min() < 0


def test_a_floor_and_a_cap_bound_everything():
    model = quorumcast.fit(table(y=base(120)), 12, floor=45, cap=55)
    result = model.forecast(mean=True, paths=50)
    everything = np.vstack([checked(result), result.table["mean"], result.paths])
    assert (everything.min(), everything.max()) == (45, 55)


@pytest.mark.parametrize("seed", range(4))
def test_rare_demand_gives_small_forecasts_with_a_fair_mean(seed):
    rng = np.random.default_rng(seed)
    y = (rng.uniform(size=150) < 0.12) * rng.integers(1, 9, 150)
    result = quorumcast.fit(table(y=y), 12).forecast(mean=True)
    bounds = checked(result)
    assert bounds.min() >= 0
    assert bounds[2].max() < 0.5
    assert y.mean() / 2 < np.mean(result.table["mean"]) < 2 * y.mean()


@pytest.mark.parametrize("options", [{}, {"season_length": 12}])
def test_once_a_length_works_all_longer_ones_do(options):
    for rows in range(1, 6):
        with pytest.raises(SeriesTooShort, match=f"have {rows}, need 6"):
            forecast(base(rows), **options)
    for rows in range(6, 41):
        error = np.abs(forecast(base(rows), **options)[2] - wave(np.arange(rows, rows + 12)))
        assert error.max() < (5 if rows >= (24 if options else 36) else 30), rows


@pytest.mark.parametrize("holes", [[30, 31, 77], [0, 1, 2], [117, 118, 119]])
def test_missing_values_keep_the_phase(holes):
    y = [None if row in holes else value for row, value in enumerate(base(120).tolist())]
    model = quorumcast.fit({"y": y}, 12)
    result = model.forecast()
    np.testing.assert_allclose(checked(result)[2], wave(np.arange(120, 132)), atol=2.5)
    assert any(code.startswith("missing") for code in codes(model, result))


def test_intervals_cover_white_noise_without_being_wide():
    y = 50 + 5 * noise((200, 46))
    model = quorumcast.fit(table(unique_id=np.repeat(np.arange(200), 40), y=y[:, :40].ravel()), 6)
    low, *_, high = checked(model.forecast())
    assert np.mean((low <= y[:, 40:].ravel()) & (y[:, 40:].ravel() <= high)) >= 0.88
    assert 15 <= np.median(high - low) <= 30


def test_levels_nest_and_horizons_share_their_steps():
    model = quorumcast.fit(table(y=base(120)), 12)
    longest = model.forecast(40, level=[95, 50, 80]).table
    order = ["lo-95", "lo-80", "lo-50", "yhat", "hi-50", "hi-80", "hi-95"]
    assert (np.diff([longest[name] for name in order], axis=0) > 0).all()
    for horizon in (1, 13):
        shorter = model.forecast(horizon, level=[95, 50, 80]).table
        assert all(shorter[name] == longest[name][:horizon] for name in order)


def test_a_wrong_first_value_is_no_trend():
    y = 5_000 + 10 * noise(120).cumsum()
    spoiled = np.concatenate([[500], y[1:]])
    assert abs(forecast(spoiled, 18)[2, -1] - y[-1]) < 100


def test_a_long_smooth_season_survives_the_noise():
    t = np.arange(4 * 365)
    y = 100 + 20 * np.sin(2 * np.pi * t / 365)
    point = forecast((y + 5 * noise(len(t)))[:-300], 30, season_length=365, preset="fast")[2]
    assert np.abs(point - y[-300:-270]).mean() < 2.5


def test_an_exact_trend_and_season_is_carried_on():
    t = np.arange(18)
    y = 150_000 + 3_000 * t + 900 * (t % 3)
    np.testing.assert_allclose(forecast(y[:12], 6)[2], y[12:], rtol=0.02)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    y=st.lists(
        st.sampled_from([0, 1, -3, 1e-12, 7.5, 1e15]) | st.floats(-1e6, 1e6),
        min_size=6,
        max_size=45,
    ),
    season=st.sampled_from([None, 1, 2, 4, 12]),
    horizon=st.integers(1, 30),
)
def test_any_numbers_give_a_finite_ordered_forecast(y, season, horizon):
    assert forecast(y, horizon, season_length=season).shape == (5, horizon)


def test_an_input_that_never_moved_has_no_effect():
    model = quorumcast.fit(table(y=base(120), x=[3.0] * 120), 6, inputs=["x"], preset="fast")
    same, other = (model.forecast(future={"x": [x] * 6}) for x in (3, 900))
    np.testing.assert_array_equal(checked(same), checked(other))
    assert any(n.code == "constant_input" and "'x'" in n.message for n in other.notices)


@pytest.mark.parametrize("season", [None, 1, 12])
def test_month_dummies_and_collinear_inputs(season):
    t, x = np.arange(132), noise(132, 1)
    inputs = {f"m{month}": 1.0 * (t % 12 == month) for month in range(12)} | {
        "a": x,
        "b": 2 * x + 1,
    }
    y = wave(t) + 4 * x
    past = table(y=(y + noise(132))[:120], **{name: own[:120] for name, own in inputs.items()})
    model = quorumcast.fit(past, 12, inputs=list(inputs), season_length=season)
    future = table(**{name: own[120:] for name, own in inputs.items()})
    assert np.abs(checked(model.forecast(future=future))[2] - y[120:]).mean() < 1


@pytest.mark.parametrize("rows", [10, 30, 200])
def test_an_input_acts_in_its_own_row(rows):
    x = np.random.default_rng(1).uniform(0, 10, rows)
    model = quorumcast.fit(table(y=3 * x + 0.1 * noise(rows), x=x), 3, inputs=["x"])
    np.testing.assert_allclose(
        checked(model.forecast(future={"x": [2, 8, 5]}))[2], [6, 24, 15], atol=0.3
    )


def test_a_past_input_leads_the_target():
    lead = noise(403)
    y = 2 * lead[:-3] + 0.05 * noise(400, 1)
    model = quorumcast.fit(table(y=y, lead=lead[3:]), 5, past_inputs=["lead"], preset="fast")
    bounds = checked(model.forecast())
    np.testing.assert_allclose(bounds[2, :3], 2 * lead[-3:], atol=0.25)
    width = bounds[4] - bounds[0]
    assert width[3] > 5 * width[2]
