"""The observer, the default tuning and the trial, on a linear plant that the tests simulate."""

from pathlib import Path

import numpy as np
import pytest

import quorumcast
from compiled import Compiled
from lag_plant import NOISE, respond
from quorumcast import QuorumcastError

WIDE = {"u": [-1e6, 1e6]}


def close(model, rows, gain=1.0, load=0.0, sensor=lambda row, y: y, **options):
    """The errors of the true output after a step to 0.5, and the notices."""
    rng, u, codes = np.random.default_rng(1), [0.0] * 99, set()
    measured, errors = list(NOISE * rng.standard_normal(100)), []
    for row in range(rows):
        plan = model.control({"y": measured, "u": [*u, None]}, setpoint={"y": 0.5}, **options)
        codes |= {notice.code for notice in plan.notices}
        u.append(plan.moves["u"][0])
        true = respond(gain * np.append(u, 0) + load * (np.arange(len(u) + 1) > 100))[-1]
        errors.append(abs(true - 0.5))
        measured.append(sensor(row, true + NOISE * rng.standard_normal()))
    return np.array(errors), codes


@pytest.mark.parametrize("gain", [0.5, 2])
@pytest.mark.parametrize("penalty", [None, {"u": 0.001}, {"u": 5}])
def test_half_or_twice_the_gain_settles_under_any_move_penalty(lag, gain, penalty):
    errors, _ = close(lag, 130, gain, load=0.2, move_penalty=penalty)
    assert errors[-20:].max() < 0.03


def test_the_gain_margin_is_where_the_real_loop_loses_its_stability(lag):
    limit = lag.trial(steps=8).margins["gain"][1]
    below, above = (close(lag, 160, f * limit, bounds=WIDE)[0] for f in (0.9, 1.1))
    assert below[-40:].max() < 0.5 * below[:40].max()
    assert above[-40:].max() > 2 * above[:40].max()


def test_the_trial_finds_the_delay_margin_too(lag):
    rows = lag.trial(steps=8).margins["delay"]
    errors = [int(0.5 * rows), int(1.5 * rows)]
    cases = lag.trial(gain_factors=[], delay_errors=errors, steps=600, bounds=WIDE).cases
    assert [case["settles"] for case in cases[1:3]] == [True, False]


def test_the_trial_is_the_loop_that_control_closes(lag):
    result = lag.trial(setpoint={"y": 0.5}, noise={"y": 0}, load={}, steps=120)
    case = next(case for case in result.cases if case["name"] == "gain × 2")
    y, u = (np.array(case["trajectory"][name]) for name in "yu")
    rest = lag.describe()["series"][0]["readiness"]["operating_points"][1]["values"]
    np.testing.assert_allclose(y - rest["y"], 2 * respond([*u - rest["u"], 0])[1:], atol=0.01)
    history = {"y": [rest["y"]] * 100 + [*y[:15]], "u": [rest["u"]] * 99 + [*u[:15], None]}
    assert lag.control(history, setpoint={"y": 0.5}).moves["u"][0] == pytest.approx(u[15], abs=0.01)
    figures = case["targets"]["y"]
    assert figures["overshoot"] == pytest.approx((y.max() - 0.5) / (0.5 - rest["y"]), rel=1e-3)
    assert case["travel"]["u"] == pytest.approx(np.abs(np.diff(u, prepend=rest["u"])).sum(), 0.01)
    assert abs(y[figures["settling_time"] - 1] - 0.5) > 0.1 * (0.5 - rest["y"])


def test_a_hasty_tuning_fails_its_trial_and_control_says_so(lag):
    hasty = {"offset_window": 1, "move_penalty": {"u": 1e-4}}
    assert not lag.trial(**hasty).settles
    assert "small_margin" in close(lag, 1, **hasty)[1]


@pytest.mark.parametrize(
    ("sensor", "largest", "code"),
    [
        (lambda row, y: y + 3 * (row in (40, 41)), 0.03, "sensor_spike"),
        (lambda row, y: None if 40 <= row < 90 else y, 0.03, "missing_values"),
        (lambda row, y: 0.4 if row >= 40 else y, 0.2, "sensor_frozen"),
    ],
    ids=["spike", "dropout", "frozen"],
)
def test_a_faulty_sensor_is_not_chased(lag, sensor, largest, code):
    errors, codes = close(lag, 130, sensor=sensor)
    assert errors[40:].max() < largest
    assert errors[-10:].max() < 0.03
    assert code in codes


def test_a_jump_that_lasts_is_believed(lag):
    errors, _ = close(lag, 100, sensor=lambda row, y: y + 0.3 * (row >= 30))
    assert errors[-10:] == pytest.approx(0.3, abs=0.02)


def test_a_sensor_that_was_frozen_throughout_holds_the_controls(lag):
    plan = lag.control({"y": [0.1] * 60, "u": [0] * 30 + [1] * 29 + [None]}, setpoint={"y": 0.5})
    assert plan.moves["u"] == [1] * 20
    assert "held" in {notice.code: notice.message for notice in plan.notices}["sensor_frozen"]


def test_moves_after_the_control_horizon_are_held(lag):
    history = {"y": [0] * 60, "u": [0] * 59 + [None]}
    asked = {"setpoint": {"y": 0.5}, "move_penalty": {"u": 0.2}, "offset_window": 0}
    moves = lag.control(history, control_horizon=1, **asked).moves["u"]
    rise = respond(np.ones(21))[1:]
    assert moves == pytest.approx([0.5 * rise.sum() / (rise @ rise + 0.2)] * 20, abs=0.005)


def test_a_spare_control_goes_to_its_target_without_an_offset(mixer):
    asked = {
        "setpoint": {"level": 0.8},
        "control_target": {"cold": 0.3},
        "noise": {"level": 0, "warmth": 0},
    }
    case = mixer.trial(**asked, gain_factors=[], delay_errors=[], load={}, steps=120).cases[0]
    assert case["trajectory"]["cold"][-1] == pytest.approx(0.3, abs=0.005)
    assert case["trajectory"]["level"][-1] == pytest.approx(0.8, abs=0.002)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"setpoint": {"y": [1, 2]}}, "not a list"),
        ({"load": {"y": 1}}, "load: 'y' is not among the model's controls"),
        ({"control_horizon": 21}, "longer than the horizon"),
        ({"control_weight": {"u": 1}}, "has no `control_target`"),
        ({"steps": 10**6}, "steps"),
    ],
)
def test_refusals_name_the_cause(lag, asked, message):
    with pytest.raises(QuorumcastError, match=message):
        lag.trial(**asked)


def test_a_model_of_format_1_is_tried_controlled_and_exported(tmp_path):
    model = quorumcast.load(Path(__file__).parents[1] / "fixtures" / "format-1" / "plant.qcm")
    roles, history = model.layout.roles, model.history(last=40)
    result = model.trial()
    assert result.settles
    compiled = Compiled(model, tmp_path, [history[name][0] for name in roles.controls])
    for row in range(40):
        compiled.observe(
            *([history[n][row] for n in own] for own in (roles.forecast, roles.inputs))
        )
        compiled.apply([history[name][row] for name in roles.controls])
    for name in roles.controls:
        history[name][-1] = None
    future = {name: history[name][-1:] * model.options.horizon for name in roles.inputs}
    moves = model.control(history, setpoint=result.setpoint, future=future or None).moves
    planned, _ = compiled.plan(
        list(result.setpoint.values()), np.transpose(list(future.values())).ravel()
    )
    assert planned == pytest.approx([own[0] for own in moves.values()], abs=1e-4)


def test_one_lost_sensor_of_two_is_run_through_and_then_holds_the_controls(mixer):
    history = mixer.history(last=250)
    history["hot"][-1] = history["cold"][-1] = None
    asked = {"setpoint": {"level": 0.8, "warmth": 0.5}}
    whole = mixer.control(history, **asked)
    history["warmth"][-10:] = [None] * 10
    bridged = mixer.control(history, **asked)
    np.testing.assert_allclose(bridged.table["yhat"], whole.table["yhat"], atol=0.05)
    lost = mixer.control(history | {"warmth": [None] * 250}, **asked)
    assert lost.moves["hot"] == [history["hot"][-2]] * 12
    assert "sensor_lost" in {notice.code for notice in lost.notices}


@pytest.mark.parametrize("model", ["reactor", "published"], indirect=True)
def test_the_shortest_history_is_enough_and_is_noticed(model):
    history = model.history(last=model.describe()["series"][0]["committee"]["history_needed"])
    history["feed"][-1] = None
    plan = model.control(history, setpoint={"product": 0.8}, offset_window=20)
    assert plan.status == "converged"
    assert "short_history" in {notice.code for notice in plan.notices}
