"""Sensors, disturbances and valves that fail under a running controller, and healthy ones."""

import numpy as np
import pytest

import lag_plant
from compiled import Compiled, Flag
from lag_plant import carrying, forgetful, run

ASKED = {"setpoint": {"y": 0.5}, "bounds": {"u": [-2, 2]}}
ALARMS = {"sensor_lost", "sensor_frozen", "sensor_invalid", "fail_safe", "valve_stuck"}


@pytest.fixture(scope="module")
def level():
    """The lag plant as an integrator."""
    u = np.random.default_rng(0).uniform(0, 1, 40).repeat(12) * np.tile([1] * 6 + [-1] * 6, 40)
    return lag_plant.fit(u=u, pole=1, integrating="y")


def in_c(model, folder, **options):
    """The exported controller, which gives its flags in place of notices."""
    compiled = Compiled(model, folder, [0.0], **ASKED | options)
    first_rows = model.describe()["series"][0]["readiness"]["trial"]["tuning"]["history_rows"]

    def controller(readings, applied):
        for reading in readings[-first_rows:] if len(readings) == 100 else readings[-1:]:
            compiled.observe([reading])
        moves, flags = compiled.plan([0.5])
        compiled.apply(moves)
        return moves[0], flags

    return controller


def during(first, last, reading):
    return lambda row, y: reading if first <= row < last else y


@pytest.mark.parametrize(
    ("reading", "code"), [(None, "sensor_lost"), (-500.5, "sensor_invalid"), (0.3, "sensor_frozen")]
)
def test_a_fault_is_latched_fails_safe_and_ends_without_a_bump(lag, reading, code):
    controller = carrying(lag, **ASKED, fail_safe={"u": -1})
    y, u, said = run(controller, 290, during(40, 200, reading))
    assert all(code in own for own in said[50:203])
    assert np.abs(y[30:60] - 0.5).max() < 0.05  # It runs on the model for a horizon.
    assert (u[65:203] == -1).all()
    assert all("fail_safe" in own for own in said[65:203])
    assert np.abs(np.diff(u[200:210])).max() < 0.15
    assert np.abs(y[-20:] - 0.5).max() < 0.03
    assert not ALARMS & said[-1]


@pytest.mark.parametrize("options", [{}, {"fail_safe_after": 0}, {"max_move": {"u": 0.3}}])
def test_a_sensor_lost_in_mid_move_does_not_leave_the_plant_overdriven(lag, tmp_path, options):
    lost = during(3, 999, np.nan)
    y, u, _ = run(carrying(lag, **ASKED, **options), 70, lost)
    assert u[2] > 0.8  # Held for good, this move would take the plant that far.
    assert y[-1] == pytest.approx(0.5, abs=0.05)
    assert np.ptp(u[30:]) == 0
    np.testing.assert_allclose(run(in_c(lag, tmp_path, **options), 70, lost)[1], u, atol=1e-4)


def test_without_a_state_the_held_controls_settle_and_ignore_a_new_setpoint(lag):
    first, later = (forgetful(lag, 200, **ASKED | {"setpoint": {"y": own}}) for own in (0.5, -1))

    def controller(readings, applied):
        return (first if len(readings) < 160 else later)(readings, applied)

    y, u, _ = run(controller, 70, during(3, 999, None))
    assert y[-1] == pytest.approx(0.5, abs=0.05)
    assert np.ptp(u[30:]) == 0


def test_a_level_whose_sensor_is_lost_in_mid_move_does_not_ramp_on(level, tmp_path):
    lost = during(3, 999, np.nan)
    y, u, _ = run(carrying(level, **ASKED), 100, lost, pole=1)
    assert np.abs(y[40:] - 0.5).max() < 0.1
    np.testing.assert_allclose(run(in_c(level, tmp_path), 100, lost, pole=1)[1], u, atol=1e-4)


def test_one_good_reading_does_not_end_a_fault(lag):
    sensor = lambda row, y: y if row < 30 or (row % 10 == 0 and row > 70) else None  # noqa: E731
    _, u, said = run(carrying(lag, **ASKED), 120, sensor)
    assert all("sensor_lost" in own for own in said[35:])
    assert (u[55:] == u[29]).all()


@pytest.mark.parametrize("reading", [None, 0.3])
def test_without_a_state_a_lasting_fault_does_not_ratchet_the_valve(lag, reading):
    y, _, said = run(forgetful(lag, 60, **ASKED), 330, during(40, 999, reading))
    assert np.abs(y[-60:] - 0.5).min() < 0.05
    assert np.mean([bool(ALARMS & own) for own in said[50:]]) > 0.5


def test_a_reading_outside_the_given_range_is_not_believed(lag):
    controller = carrying(lag, **ASKED, valid_range={"y": [-1, None]})
    y, _, said = run(controller, 60, lambda row, y: y - 3 * (row >= 40))
    assert "sensor_invalid" in said[40]
    assert np.abs(y[40:] - 0.5).max() < 0.05


def test_a_wild_input_moves_nothing(heater):
    history, future = heater.history(last=80), {"load": [5.0] * 8}
    history["u"][-1], history["load"][-1] = None, history["load"][-2]
    sound = heater.control(history, setpoint={"y": -4}, future=future)
    history["load"][-1] = -500.5
    wild = heater.control(history, setpoint={"y": -4}, future=future)
    assert wild.moves == sound.moves
    assert "'load' is outside" in {n.code: n.message for n in wild.notices}["sensor_invalid"]


def test_a_stuck_valve_is_flagged_and_does_not_wind_up(lag, tmp_path):
    valve = lambda row, u: u * (row >= 300)  # noqa: E731
    y, u, said = run(carrying(lag, **ASKED), 460, valve=valve)
    assert all("valve_stuck" in own for own in said[100:300])
    assert u[100:300].max() < 1
    assert np.abs(y[-20:] - 0.5).max() < 0.03
    assert "valve_stuck" not in said[-1]
    _, moves, flags = run(in_c(lag, tmp_path), 460, valve=valve)
    np.testing.assert_allclose(moves, u, atol=1e-4)
    assert [bool(own & Flag.VALVE_STUCK) for own in flags] == ["valve_stuck" in own for own in said]


@pytest.mark.parametrize(("grain", "noise"), [(1e-9, 0.01), (0.1, 0.002), (1e-9, 0)])
def test_a_calm_or_coarse_sensor_under_drifting_loads_gives_no_alarm(lag, tmp_path, grain, noise):
    y, _, flags = run(
        in_c(lag, tmp_path),
        4000,
        lambda row, y: grain * round(y / grain),
        lambda row, u: u + np.sin(min(row, 3000) / 300) + 0.3 * (row > 1500),
        noise=noise,
    )
    assert not np.any(np.array(flags) & ~Flag.SPIKE)
    assert np.abs(y[-500:] - 0.5).max() < 0.1


def test_a_probe_that_a_drifting_load_sets_off_is_brief_and_gives_no_alarm(lag, tmp_path):
    y, u, flags = run(in_c(lag, tmp_path), 2000, valve=lambda row, u: u + row / 1000)
    assert 0 < np.count_nonzero(np.diff(u[100:]) == 0) < 40
    assert np.abs(y[100:] - 0.5).max() < 0.1
    assert not np.any(np.array(flags) & ~Flag.SPIKE)


def test_a_coarse_sensor_that_sticks_is_found_by_the_moves(lag, tmp_path):
    def sensor(row, y):
        return 0.3 if row >= 100 else round(y, 1)

    y, _, flags = run(in_c(lag, tmp_path), 1000, sensor, noise=0.002)
    assert all(own & Flag.FROZEN for own in flags[170:])
    assert np.abs(y[250:] - 0.5).max() < 0.1


def test_a_held_analyser_is_no_frozen_sensor_and_its_margin_is_true(tmp_path):
    model = lag_plant.fit(
        lambda y: y[np.arange(len(y)) // 10 * 10],
        np.random.default_rng(0).uniform(-2, 2, 60).repeat(23),
    )
    report, held = model.describe()["series"][0]["readiness"], [0.0]
    gain = 0.9 * report["trial"]["margins"]["gain"][1]

    def sensor(row, y):
        held[0] = held[0] if row % 10 else y
        return held[0]

    y, _, flags = run(in_c(model, tmp_path), 1500, sensor, lambda row, u: gain * u)
    assert report["ready"]
    assert not np.any(np.array(flags) & ~Flag.SPIKE)
    assert np.ptp(y[-200:]) < 0.2


def test_a_limit_acts_under_a_load_and_each_row_past_it_is_told(level):
    asked, loaded = (
        {"setpoint": {"y": 0}, "bounds": {"u": [-1, 1]}, "offset_window": 40},
        lambda row, u: u + 0.2,
    )
    free, _, _ = run(carrying(level, **asked), 80, valve=loaded, pole=1)
    limit = 0.6 * free.max()
    limited = carrying(level, **asked, output_limits={"y": [None, limit]})
    y, _, said = run(limited, 80, valve=loaded, pole=1)
    assert (y - limit).clip(0).sum() < 0.7 * (free - limit).clip(0).sum()
    assert all("output_limit_exceeded" in said[row] for row in np.flatnonzero(y > limit + 0.03))


def test_the_default_trial_has_both_faults_and_a_blocking_limit_is_no_failure(lag):
    cases = {case["name"]: case for case in lag.trial().cases}
    assert {name for name, own in cases.items() if own["flagged"]} == {
        "sensor lost",
        "sensor stuck",
    }
    assert all(case["settles"] for case in cases.values())
    brief = {"setpoint": {"y": 1}, "gain_factors": [], "delay_errors": [], "sensor_faults": False}
    for constraint in ({"output_limits": {"y": [None, 0.5]}}, {"bounds": {"u": [None, 0.5]}}):
        result = lag.trial(**brief, **constraint)
        assert result.settles
        assert result.cases[0]["blocked"]
