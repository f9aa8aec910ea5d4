"""What a fit finds in the logs that plants really give, against the equations behind them."""

import numpy as np
import pytest
from scipy.signal import lfilter

import quorumcast
from quorumcast import QuorumcastError

POLES = np.poly([0.9, 0.5])


def steps(rng, rows, longest=30):
    return np.repeat(rng.uniform(-1, 1, rows), rng.integers(2, longest, rows))[:rows]


def step_test(rows=600, dead=2, poles=POLES, longest=30):
    """A plant with a gain of two."""
    rng = np.random.default_rng(0)
    u = steps(rng, rows, longest)
    y = lfilter([0] * (dead + 1) + [2 * poles.sum()], poles, u)
    return {"y": y + 0.01 * rng.standard_normal(rows), "u": u}


def under_pi(pole, gain, load, rows=1500, push=0.1):
    """y⁺ = pole · y + push · (u + load), under PI, with a wandering load that is not logged."""
    rng, x, unmeasured, integral, log = np.random.default_rng(0), 0.0, 0.0, 0.0, []
    for setpoint in steps(rng, rows, 80):
        y = x + 0.005 * rng.standard_normal()
        integral += gain * (setpoint - y) / 15
        log.append((y, integral + gain * (setpoint - y)))
        unmeasured = 0.97 * unmeasured + load * rng.standard_normal()
        x = pole * x + push * (log[-1][1] + unmeasured)
    return dict(zip("yu", np.transpose(log), strict=True))


def fit(log, horizon=20, **options):
    """The model, what it found of y, and its readiness."""
    model = quorumcast.fit(log, horizon, controls="u", preset="fast", **options)
    (series,) = model.describe()["series"]
    (stage,) = (own for own in series["committee"]["stages"] if own["stage"] == "state_space")
    return model, stage["figures"]["outputs"]["y"], series["readiness"]


def response(report):
    return report["operating_points"][1]["responses"][0]


def test_feedback_and_unmeasured_loads_do_not_bias_the_gain():
    _, found, report = fit(under_pi(0.9, gain=3, load=0.06))
    assert found["behaviour"] == "stable"
    assert response(report)["gain"] == pytest.approx(1, abs=0.15)
    assert report["ready"]


def test_a_regulated_plant_without_a_test_signal_is_not_ready():
    log = under_pi(0.9, gain=3, load=0.06, rows=600)
    rng = np.random.default_rng(1)
    log["y"] = lfilter([0.01], [1, -0.7], rng.standard_normal(600))
    log["u"] = lfilter([-3.2, 3], [1, -1], log["y"])
    model, _, report = fit(log)
    assert "weak_excitation" in {own["code"] for own in report["warnings"]}
    plan = model.control({"y": [0] * 50, "u": [0] * 49 + [None]}, setpoint={"y": 0.01})
    assert "as under feedback" in {n.code: n.message for n in plan.notices}["model_not_ready"]


@pytest.mark.parametrize(("pole", "behaviour"), [(1.0, "integrating"), (1.03, "unstable")])
def test_a_plant_that_does_not_settle_is_modelled_as_such_and_is_ready(pole, behaviour):
    _, found, report = fit(under_pi(pole, gain=4, load=0, rows=600))
    assert found["behaviour"] == behaviour
    assert report["operating_points"][1]["largest_pole"] == pytest.approx(pole, abs=0.002)
    assert report["warnings"] == []


def test_a_dead_time_of_a_tenth_of_the_log_is_found_and_needs_a_horizon():
    _, _, report = fit(step_test(1000, dead=99))
    assert response(report)["dead_time"] == 99
    assert [own["code"] for own in report["warnings"]] == ["horizon_too_short"]


def test_a_plant_that_is_sampled_fast_keeps_its_poles_and_few_states():
    model, _, _ = fit(step_test(4000, 0, np.poly([0.997, 0.98]), longest=600))
    tangent = model.linearize(steady_state={"u": 0.5})
    assert tangent.y == pytest.approx([1], abs=0.01)
    poles = np.sort(np.abs(np.linalg.eigvals(tangent.A)))
    assert poles[-2:] == pytest.approx([0.98, 0.997], abs=0.002)
    assert len(poles) <= 6


def test_what_the_engineer_knows_is_taken():
    model, found, _ = fit(step_test(), dead_time={"u": 1}, integrating="y")
    assert (found["behaviour"], found["dead_time"]) == ("integrating", {"u": 1})
    assert model.describe()["options"]["dead_time"] == {"u": 1}
    assert fit(under_pi(1, 4, 0, rows=300), integrating=[])[1]["behaviour"] == "stable"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dead_time": {"v": 3}}, "'v' is not among the inputs or controls"),
        ({"dead_time": {"u": -1}}, "dead_time"),
        ({"dead_time": {"u": 400}}, "for a dead time of 400"),
        ({"sample_every": {"u": 5}}, "'u' is not among the targets"),
        ({"integrating": "u"}, "'u' is not among the targets"),
        ({"integrating": "y", "season_length": 12}, "no season"),
    ],
)
def test_knowledge_that_cannot_apply_is_refused(options, message):
    with pytest.raises(QuorumcastError, match=message):
        fit(step_test(), **options)


def test_a_control_that_is_stored_on_change_is_held():
    log = step_test()
    sparse = log | {"u": np.where(np.diff(log["u"], prepend=9) != 0, log["u"], np.nan)}
    runs = [fit(own)[0].simulate({"u": [1] * 9}, history=own).table for own in (log, sparse)]
    assert runs[0] == runs[1]


def test_a_target_that_is_measured_now_and_then_gives_the_same_plant():
    log = step_test()
    _, found, report = fit(log | {"y": np.where(np.arange(600) % 4, np.nan, log["y"])})
    assert found["behaviour"] == "stable"
    assert response(report)["gain"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("given", [None, {"y": 10}])
def test_an_analyser_that_is_held_gives_the_same_plant_as_one_with_gaps(given):
    log, rows = step_test(1500, longest=60), np.arange(1500)
    sampled = (np.where(rows % 10, np.nan, log["y"]), log["y"][rows // 10 * 10])
    for y in sampled:
        _, found, report = fit(log | {"y": y}, 40, sample_every=given)
        assert found["sample_every"] == 10
        assert response(report)["gain"] == pytest.approx(2, abs=0.1)
        assert response(report)["dead_time"] <= 4


def test_a_coarse_sensor_is_no_analyser():
    log = step_test()
    assert fit(log | {"y": np.round(2 * log["y"]) / 2})[1]["sample_every"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_load_is_not_taken_for_a_slow_answer(seed):
    rng = np.random.default_rng(seed)
    u = rng.choice([-1.0, 1.0], 500).repeat(3)
    load = lfilter([0.03], [1, -0.998], rng.standard_normal(1500))
    y = lfilter([0, 0.02], [1, -0.95], u) + load + 0.05 * rng.standard_normal(1500)
    model, found, _ = fit({"y": y, "u": u})
    assert found["behaviour"] == "stable"
    ends = [model.simulate({"u": [level] * 600}).table["yhat"][-1] for level in (-1, 1)]
    assert 0.15 < np.ptp(ends) / 2 < 1.0  # The true gain is 0.4.


def test_a_sensor_that_is_not_monotone_gets_a_learned_state():
    log = step_test(1000)
    log["y"] = np.cos(1.5 * log["y"])
    model, _, _ = fit({name: own[:800] for name, own in log.items()})
    errors = model.simulate({"u": log["u"][800:]}).table["yhat"] - log["y"][800:]
    assert np.sqrt(np.mean(errors**2)) < 0.1 * log["y"].std()


def test_a_network_cannot_diverge_and_survives_its_file(reactor, tmp_path):
    (member,) = reactor.describe()["series"][0]["committee"]["members"]
    assert member["units"]
    feed = {"feed": np.tile(np.random.default_rng(0).choice([-1e3, 1e3], 50).repeat(10), 6)}
    cycles = np.abs(np.reshape(reactor.simulate(feed).table["yhat"], (6, -1))).max(axis=1)
    assert cycles[-1] == pytest.approx(cycles[-2], rel=0.01)
    reactor.save(tmp_path / "reactor.qcm")
    loaded = quorumcast.load(tmp_path / "reactor.qcm")
    assert loaded.simulate(feed) == reactor.simulate(feed)
    assert loaded.describe() == reactor.describe()


def test_one_bad_target_does_not_hide_behind_a_good_one():
    log = step_test()
    log["z"] = log["y"] + np.random.default_rng(1).standard_normal(600)
    warnings = fit(log, target=["y", "z"])[2]["warnings"]
    (message,) = (own["message"] for own in warnings if own["code"] == "poor_free_run")
    assert "'z'" in message


def test_lag_networks_are_not_trusted_with_a_log_under_feedback():
    model = quorumcast.fit(
        under_pi(0.9, 3, 0.06, 500), 10, controls="u", preset="fast", decay="fixed"
    )
    warnings = model.describe()["series"][0]["readiness"]["warnings"]
    assert "logged_under_feedback" in {own["code"] for own in warnings}
