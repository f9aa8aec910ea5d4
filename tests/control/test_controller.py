from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, minimize

from closing import close_loop, quorumcast_mpc
from plants import MIXER, REACTOR
from quorumcast import QuorumcastError

STEPS = 5


def awaiting(model):
    """The stored history, with the last row's controls still to be chosen."""
    history = model.history(last=50)
    for name in model.layout.roles.controls:
        history[name][-1] = None
    return history


def simulate_moves(model, moves, inputs=None):
    history = awaiting(model)
    for name, own in moves.items():
        history[name][-1] = own[0]
    future = {name: [*own[1:], own[-1]] for name, own in moves.items()} | (inputs or {})
    return np.array(model.simulate(future, history=history).table["yhat"])


def messages(plan):
    return {notice.code: notice.message for notice in plan.notices}


def test_the_plan_is_scipys_optimum_of_the_stated_cost(mixer):
    history, level = awaiting(mixer), np.linspace(0.5, 0.9, STEPS)
    last = np.array([[history["hot"][-2]], [history["cold"][-2]]])

    def cost(flat):
        moves = flat.reshape(2, STEPS)
        y = simulate_moves(mixer, dict(zip(MIXER.bounds, moves, strict=True))).reshape(2, STEPS)
        tracking = (y[0] - level) ** 2 + 3 * (y[1] - 0.7) ** 2
        moving = [0.1, 0.2] @ np.diff(moves, prepend=last) ** 2
        return (tracking + moving + 50 * np.maximum(y[1] - 0.6, 0) ** 2).sum()

    plan = mixer.control(
        history,
        setpoint={"level": level, "warmth": 0.7},
        weight={"warmth": 3},
        bounds={"hot": [0.1, 0.8], "cold": [0.1, 0.8]},
        max_move={"hot": 0.05},
        move_penalty={"hot": 0.1, "cold": 0.2},
        output_limits={"warmth": [None, 0.6]},
        limit_penalty={"warmth": 50},
        offset_window=0,
    )
    changes = (np.eye(2 * STEPS) - np.eye(2 * STEPS, k=-1))[:STEPS]
    start = last[0] * np.eye(STEPS)[0]
    rates = LinearConstraint(changes, start - 0.05, start + 0.05)
    bounds = [(0.1, 0.8)] * 2 * STEPS
    best = minimize(cost, last.repeat(STEPS), bounds=bounds, constraints=rates, tol=1e-9)
    moves = np.ravel(list(plan.moves.values()))
    assert plan.status == "converged"
    assert plan.cost == pytest.approx(cost(moves), rel=1e-9)
    assert plan.cost == pytest.approx(best.fun, rel=1e-5)
    assert np.abs(changes @ moves - start).max() == pytest.approx(0.05)


def test_the_forecast_is_the_free_run_plus_the_reported_offset(heater):
    inputs = {"load": np.linspace(4.5, 5.5, STEPS)}
    plan = heater.control(awaiting(heater), setpoint={"y": -4}, future=inputs, horizon=STEPS)
    free = simulate_moves(heater, plan.moves, inputs)
    assert np.any(plan.table["offset"])
    np.testing.assert_allclose(plan.table["yhat"], free + plan.table["offset"], atol=1e-12)


@pytest.mark.parametrize(
    "disturbed",
    [
        replace(REACTOR, output=lambda a, b: (b + 0.08,)),
        replace(REACTOR, rates=lambda a, b, feed: REACTOR.rates(a, b, feed + 4)),
    ],
    ids=["output", "input"],
)
def test_a_constant_disturbance_leaves_no_offset(reactor, disturbed):
    def final_error(**options):
        controller = quorumcast_mpc(disturbed, reactor, **options)
        return abs(close_loop(disturbed, controller, np.full((70, 1), 0.8), noise=0)[-1, 0] - 0.8)

    assert final_error() < 1e-4
    assert final_error(offset_window=0) > 1e-2


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    ends=st.tuples(st.floats(-1e3, 1e3), st.floats(0, 1e3)),
    setpoint=st.floats(-1e6, 1e6) | st.floats(0, 1.3),
    rate=st.floats(0, 100),
    penalty=st.sampled_from([0, 1e-9, 1e-4, 1e9]),
    horizon=st.integers(1, 12),
)
def test_moves_always_keep_their_bounds_and_rate(reactor, ends, setpoint, rate, penalty, horizon):
    history, (low, high) = awaiting(reactor), (ends[0], sum(ends))
    plan = reactor.control(
        history,
        setpoint={"product": setpoint},
        bounds={"feed": [low, high]},
        max_move={"feed": rate},
        move_penalty={"feed": penalty},
        horizon=horizon,
    )
    moves = np.array(plan.moves["feed"])
    assert len(moves) == horizon
    assert low <= moves.min() <= moves.max() <= high
    changes = np.abs(np.diff(moves, prepend=history["feed"][-2]))
    assert (changes[int("max_move_exceeded" in messages(plan)) :] <= rate + 1e-9).all()
    assert np.isfinite([*plan.table["yhat"], plan.cost]).all()


def test_limits_hold_the_forecast_or_its_interval(reactor):
    history = REACTOR.table([[0.55]] * 50, [[7.5]] * 49 + [[np.nan]])
    asked = {"setpoint": {"product": 1.1}, "output_limits": {"product": [None, 0.9]}}
    plain, careful = reactor.control(history, **asked), reactor.control(history, level=95, **asked)
    assert max(plain.table["yhat"]) == pytest.approx(0.9, abs=1e-3)
    assert max(careful.table["hi-95"]) == pytest.approx(0.9, abs=1e-3)
    assert careful.table["yhat"][-1] < plain.table["yhat"][-1] - 0.003
    assert "output_limit_exceeded" not in messages(plain) | messages(careful)


def test_limits_that_cannot_hold_give_way_and_say_so(reactor):
    plan = reactor.control(awaiting(reactor), output_limits={"product": [2, 2]}, level=80)
    assert "80% interval of 'product'" in messages(plan)["output_limit_exceeded"]
    assert "'feed' has no `bounds`" in messages(plan)["bounds_assumed"]
    assert max(plan.moves["feed"]) == pytest.approx(max(reactor.history()["feed"]))


def test_leaving_the_trained_range_is_reported(mixer):
    wide = {"hot": [0, 3], "cold": [0, 3]}
    plan = mixer.control(awaiting(mixer), setpoint={"level": 5}, bounds=wide)
    said = [notice.message for notice in plan.notices if notice.code == "out_of_range"]
    assert any(message.startswith(("'hot'", "'cold'")) for message in said)
    assert any(message.startswith("the forecast of 'level'") for message in said)


def test_the_time_limit_returns_the_warm_start_one_step_on(reactor):
    asked = {"history": awaiting(reactor), "setpoint": {"product": 0.6}}
    best = reactor.control(**asked)
    hurried = reactor.control(
        **asked, warm_start={"feed": [0, *best.moves["feed"]]}, time_limit=1e-9
    )
    assert (best.status, hurried.status) == ("converged", "time_limit")
    assert hurried.moves == best.moves
    assert "time limit" in messages(hurried)["not_converged"]


def test_a_lost_measurement_is_bridged_by_the_model(reactor):
    history = awaiting(reactor)
    whole = reactor.control(history, setpoint={"product": 0.8})
    history["product"][-1] = None
    bridged = reactor.control(history, setpoint={"product": 0.8})
    np.testing.assert_allclose(bridged.table["yhat"], whole.table["yhat"], atol=0.02)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"setpoint": {"yield": 1}}, "setpoint: 'yield' is not among the model's targets"),
        ({"setpoint": {}}, "give a `setpoint`"),
        ({"setpoint": {"product": [1, 1]}, "horizon": 3}, "'product' has 2 values"),
        ({"setpoint": {"product": float("nan")}}, "setpoint"),
        ({"bounds": {"product": [0, 1]}}, "bounds: 'product' is not among the model's controls"),
        ({"bounds": {"feed": [9, 3]}}, "bounds: the lower end of 'feed', 9, is above"),
        ({"output_limits": {"product": [1, 0]}}, "output_limits: the lower end of 'product'"),
        ({"bounds": {"feed": [99, None]}}, "bounds: the lower end of 'feed', 99, is above"),
        ({"limit_penalty": {"product": 1}}, "has no `output_limits`"),
        ({"move_penalty": {"feed": -1}}, "move_penalty"),
        ({"horizon": 1001}, "at most 1000"),
        ({"history": None}, "must have null for 'feed'"),
        ({"history": {"product": [1] * 50, "feed": [None] * 50}}, "earlier row with the 'feed'"),
        ({"history": {"product": [None, 1], "feed": [9, None]}}, "have 2, need"),
        ({"history": {"product": [1]}}, "no column 'feed'"),
    ],
)
def test_refusals_name_the_cause(reactor, asked, message):
    with pytest.raises(QuorumcastError, match=message):
        reactor.control(**{"history": awaiting(reactor), "setpoint": {"product": 1}} | asked)


def test_a_model_must_have_controls_and_be_given_its_inputs(sales, heater):
    with pytest.raises(QuorumcastError, match="train it with `controls`"):
        sales.control(setpoint={"y": 1})
    with pytest.raises(QuorumcastError, match="`future` must give 'load'"):
        heater.control(awaiting(heater), setpoint={"y": -4})
