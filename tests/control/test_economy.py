"""Prices, schedules and switched controls, against linear programming and full enumeration."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import lag_plant
from lag_plant import carrying, respond, run
from quorumcast import QuorumcastError

AT_REST = {"y": [0] * 60, "u": [0] * 59 + [None]}


def responses(steps):
    """The plant's output at each step, by each move."""
    return respond(np.eye(steps + 1)).T[1:, :-1]


@pytest.mark.parametrize("currency", [1e-3, 1, 1e4])
def test_a_tariff_costs_what_a_linear_programme_finds_in_any_currency(lag, currency):
    steps = np.arange(40)
    price = currency * np.where((steps >= 20) & (steps < 32), 4.0, 1.0)
    least, most = np.where(steps >= 28, 1.0, -1.0), np.where(steps < 10, 0.5, 2.0)
    plan = lag.control(
        AT_REST,
        control_cost={"u": price},
        output_limits={"y": [least, None]},
        bounds={"u": [0, most]},
    )
    best = linprog(price, -responses(40), -least, bounds=[(0, own) for own in most])
    moves = np.array(plan.moves["u"])
    assert price @ moves == pytest.approx(best.fun, rel=0.05)
    assert (responses(40) @ moves > least - 0.03).all()
    assert (moves <= most).all()


def test_a_bound_that_rises_is_reached_in_time_within_the_rate(lag):
    lowest = [-1] * 10 + [1] * 10
    plan = lag.control(AT_REST, setpoint={"y": 0}, bounds={"u": [lowest, 2]}, max_move={"u": 0.2})
    assert (np.array(plan.moves["u"]) >= lowest).all()
    assert np.abs(np.diff(plan.moves["u"], prepend=0)).max() <= 0.2 + 1e-9


@pytest.mark.parametrize("setpoint", [0.2, 0.3, 0.45, 0.6, 0.7])
def test_a_switched_plan_is_close_to_the_best_of_all(lag, setpoint):
    plan = lag.control(
        AT_REST,
        setpoint={"y": setpoint},
        control_levels={"u": [0, 1]},
        move_penalty={"u": 0.01},
        horizon=14,
    )

    def cost(moves):
        errors = moves @ responses(14).T - setpoint
        return (errors**2).sum(axis=-1) + 0.01 * (np.diff(moves, prepend=0) ** 2).sum(axis=-1)

    assert set(plan.moves["u"]) <= {0, 1}
    best = cost(np.array(list(itertools.product([0, 1], repeat=14)))).min()
    assert cost(np.array(plan.moves["u"])) <= 1.03 * best


def test_an_on_off_log_is_ready_and_its_burner_holds_the_setpoint():
    rng = np.random.default_rng(0)
    model = lag_plant.fit(u=np.repeat(np.arange(80) % 2, rng.integers(2, 20, 80)).astype(float))
    asked = {"setpoint": {"y": 0.4}, "control_levels": {"u": [0, 1]}}
    y, u, said = run(carrying(model, **asked), 100, valve=lambda row, u: u - 0.1)
    assert model.describe()["series"][0]["readiness"]["ready"]
    assert set(u) == {0, 1}
    assert not set().union(*said)
    assert y[50:].mean() == pytest.approx(0.4, abs=0.03)
    assert np.ptp(y[50:]) < 0.3
    assert model.trial(
        **asked, gain_factors=[], delay_errors=[], steps=80, sensor_faults=False
    ).settles
    between = model.control(AT_REST, setpoint={"y": 0.1})
    assert "between_levels" in {notice.code for notice in between.notices}


def test_the_default_weights_follow_the_variances_and_are_those_that_ready_tried(mixer):
    tuning = mixer.describe()["series"][0]["readiness"]["trial"]["tuning"]
    history = mixer.history(last=tuning.pop("history_rows"))
    history["hot"][-1] = history["cold"][-1] = None
    asked = {"history": history, "setpoint": {"level": 0.8, "warmth": 0.5}}
    default, copied = mixer.control(**asked), mixer.control(**asked, **tuning)
    assert default.moves["hot"] == pytest.approx(copied.moves["hot"], abs=1e-4)
    assert "short_history" not in {notice.code for notice in default.notices}
    variances = [np.var(mixer.history()[name]) for name in ("level", "warmth")]
    assert tuning["weight"] == pytest.approx({"level": 1, "warmth": np.divide(*variances)}, 0.1)


def test_spread_moves_track_as_well_as_free_ones(lag):
    errors = [
        np.abs(run(carrying(lag, setpoint={"y": 1}, horizon=80, **own), 40)[0] - 1).sum()
        for own in ({}, {"control_horizon": 80})
    ]
    assert errors[0] <= 1.02 * errors[1]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"control_cost": {"y": 1}}, "control_cost: 'y' is not among the model's controls"),
        ({"control_cost": {"u": [1, 2]}, "bounds": {"u": [[0] * 3, 1]}}, "'u' has 2 values"),
        ({"bounds": {"u": [[0, 2], 1]}}, "the lower end of 'u', 2, is above"),
        ({"control_levels": {"u": [1, 1]}}, "two different levels"),
        ({"control_levels": {"u": [0, 1]}, "bounds": {"u": [0.2, 0.8]}}, "no level of 'u'"),
        ({"control_levels": {"u": [0, 1]}, "max_move": {"u": 0.5}}, "from one level to the next"),
        ({"control_levels": {"u": [0, 1]}, "fail_safe": {"u": 0.5}}, "not among the levels"),
        ({"fail_safe": {"u": 9}}, "outside the bounds of 'u'"),
        ({"valid_range": {"u": [0, 1]}}, "not among the model's targets and inputs"),
    ],
)
def test_refusals_name_the_cause(lag, asked, message):
    with pytest.raises(QuorumcastError, match=message):
        lag.control(AT_REST, setpoint={"y": 0}, **asked)


def test_the_building_example_saves_money_and_stays_warm():
    script = Path(__file__).parents[2] / "examples" / "building.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    (plain, _), (cheap, coldest) = (
        map(float, own) for own in re.findall(r"costs (\S+);.* by (\S+) °C", printed.stdout)
    )
    assert cheap < 0.9 * plain
    assert coldest < 0.3
