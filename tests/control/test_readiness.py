import json
from dataclasses import replace

import numpy as np
import pytest

import quorumcast
from plants import MIXER
from quorumcast.basics.records import Record, Roles
from quorumcast.control.readiness.excitation import LaggedLog, excitation
from quorumcast.control.readiness.report import readiness

RNG, ROWS = np.random.default_rng(0), np.arange(600)
STEPS = np.repeat(RNG.uniform(0, 1, 60), 10)
NOISE = RNG.standard_normal(600)


def report_of(model):
    return model.describe()["series"][0]["readiness"]


def test_a_well_logged_plant_is_ready(reactor):
    report = report_of(reactor)
    assert report["warnings"] == []
    assert report["ready"]
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    gains = [point["responses"][0]["gain"] for point in report["operating_points"]]
    assert gains[0] > 3 * gains[2] > 0


def test_the_held_out_error_foretells_that_of_a_new_experiment(mixer):
    log, errors = MIXER.log(500, seed=9), []
    for row in range(50, 480, 12):
        history = {name: values[row - 50 : row] for name, values in log.items()}
        ahead = {name: values[row : row + 12] for name, values in log.items()}
        run = mixer.simulate(ahead, history=history)
        errors.append(np.reshape(run.table["yhat"], (2, 12)) - [ahead[y] for y in MIXER.targets])
    reported = report_of(mixer)["free_run_error"]["rmse"]
    ratios = [reported[y] for y in MIXER.targets] / np.sqrt(np.square(errors).mean(axis=(0, 2)))
    assert ((ratios > 0.5) & (ratios < 3)).all()


def test_responses_and_poles_are_the_plants(heater):
    point = report_of(heater)["operating_points"][1]
    by_load, by_control = point["responses"]
    rise = (1 - 0.7 ** np.arange(1, 7)) / 0.3
    np.testing.assert_allclose(by_load["step_response"][:6], -0.5 * rise, atol=0.05)
    np.testing.assert_allclose(by_control["step_response"][:10], [0] * 4 + [*0.6 * rise], atol=0.05)
    assert by_load["sign_agreement"] == by_control["sign_agreement"] == 1
    steady = {name: point["values"][name] for name in ("u", "load")}
    poles = np.abs(np.linalg.eigvals(heater.linearize(steady_state=steady).A))
    assert point["stable"]
    assert point["largest_pole"] == pytest.approx(poles.max(), abs=1e-3)


def test_members_that_disagree_on_a_sign_are_reported(heater):
    fitted = heater.series[""]
    (group,) = fitted.committee.ensemble.groups
    linear, control = group.rivals.linear.copy(), group.rivals.taps[:, 0] == 3
    linear[0, :, group.rivals.states :] *= np.where(control, -1, 1)
    groups = (replace(group, rivals=replace(group.rivals, linear=linear)),)
    divided = replace(fitted.committee, ensemble=replace(fitted.committee.ensemble, groups=groups))
    report = readiness(divided, fitted.series.records)
    assert report["operating_points"][1]["responses"][1]["sign_agreement"] == pytest.approx(
        2 / 3, 1e-4
    )
    assert {"gain_sign_disputed", "trial_failed"} <= {own["code"] for own in report["warnings"]}


def test_a_log_that_explains_nothing_is_not_ready():
    model = quorumcast.fit({"y": NOISE[:200], "u": [1.0] * 200}, 4, controls="u", preset="fast")
    report = report_of(model)
    assert not report["ready"]
    assert {warning["code"] for warning in report["warnings"]} == {
        "poor_free_run",
        "weak_excitation",
        "no_effect",
    }


def test_an_unstable_plant_is_reported_and_can_be_linearised():
    y, u = np.zeros(401), np.zeros(401)
    for k in range(400):
        u[k] = -0.6 * y[k] + NOISE[k]
        y[k + 1] = 1.1 * y[k] + u[k]
    model = quorumcast.fit({"y": y, "u": u}, 3, controls="u", preset="fast")
    point = report_of(model)["operating_points"][1]
    assert not point["stable"]
    assert point["largest_pole"] == pytest.approx(1.1, abs=0.05)
    assert model.linearize(steady_state={"u": 0.1, "y": 0}).y == pytest.approx([-1], abs=0.1)


def test_a_seasonal_forecaster_is_not_a_plant(sales):
    assert report_of(sales) is None


@pytest.mark.parametrize(
    ("u", "complaint"),
    [
        (STEPS, None),
        (RNG.standard_normal(600), None),
        (np.full(600, 0.1), "never changed"),
        (np.minimum(ROWS // 200, 2) + 0.01 * NOISE, "too few clear changes: 2"),
        (np.sign(STEPS - 0.5), None),
        (np.sin(ROWS / 3), "single frequency"),
        (-2 * NOISE, "as under feedback"),
    ],
)
def test_weak_excitation_is_named(u, complaint):
    warnings = []
    excitation(LaggedLog.of([Record(NOISE[:, None], u[:, None])], Roles(controls=("u",))), warnings)
    assert len(warnings) == (complaint is not None)
    assert all(complaint in warning.message for warning in warnings)


def test_two_levels_are_too_few_for_an_input():
    warnings, record = [], Record(NOISE[:, None], np.sign(STEPS - 0.5)[:, None])
    excitation(LaggedLog.of([record], Roles(inputs=("u",))), warnings)
    assert "only two levels" in warnings[0].message
