"""The exported C is compiled, and closes a loop beside the library."""

import re
import subprocess

import numpy as np
import pytest

import quorumcast
from compiled import FLAGS, Compiled, Flag
from plants import MIXER, REACTOR
from quorumcast import QuorumcastError

CODES = {
    "sensor_frozen": Flag.FROZEN,
    "sensor_spike": Flag.SPIKE,
    "sensor_lost": Flag.LOST,
    "sensor_invalid": Flag.INVALID,
    "fail_safe": Flag.FAIL_SAFE | Flag.HELD,
    "output_limit_exceeded": Flag.LIMIT_EXCEEDED,
    "valve_stuck": Flag.VALVE_STUCK,
    "not_converged": Flag.NOT_CONVERGED,
}


def faulty(row, measured):
    """A spike, a dropout, an invalid reading, and a sensor that freezes for a while."""
    if 45 <= row < 70:
        return np.append(faulty.last[:1], measured[1:])
    faulty.last = measured
    return measured + {20: 1.5, 30: np.nan, 31: np.nan, 32: np.nan, 40: -999}.get(row, 0)


@pytest.mark.parametrize(
    ("model", "plant", "options"),
    [
        (
            "reactor",
            REACTOR,
            {"output_limits": {"product": [None, 1.0]}, "horizon": 30, "fail_safe_after": 9},
        ),
        ("published", REACTOR, {"horizon": 8, "fail_safe": {"feed": 20}}),
        (
            "mixer",
            MIXER,
            {"max_move": {"hot": 0.03}, "control_horizon": 6, "control_target": {"cold": 0.3}},
        ),
        (
            "mixer",
            MIXER,
            {
                "control_levels": {"hot": [0.1, 0.4, 0.8]},
                "control_cost": {"cold": [0.01] * 4 + [0.05] * 4},
                "output_limits": {"level": [[None] * 4 + [0.4] * 4, None]},
            },
        ),
    ],
    indirect=["model"],
)
def test_its_moves_and_flags_are_the_librarys_in_closed_loop(model, plant, options, tmp_path):
    options = options | {"bounds": plant.bounds}
    rng, state, usual = np.random.default_rng(0), plant.start(), plant.limits.mean(axis=0)
    compiled = Compiled(model, tmp_path, usual, setpoint=dict.fromkeys(plant.targets, 0), **options)
    measured, applied, carried, seen = [], [], None, 0
    for row in range(-30, 100):
        measured.append(faulty(row, plant.measure(state, rng)))
        compiled.observe(measured[-1])
        move = usual
        if row >= 0:
            setpoint = np.array(list(plant.targets.values()))[:, row // 25 % 2]
            move, flags = compiled.plan(setpoint)
            sent = slice(-2 if carried else None, None)
            plan = model.control(
                plant.table(measured[sent], [*applied, usual * np.nan][sent]),
                setpoint=dict(zip(plant.targets, setpoint, strict=True)),
                state=carried,
                **options,
            )
            carried, seen = plan.state, seen | flags
            gaps = np.array(move) - [own[0] for own in plan.moves.values()]
            assert np.abs(gaps / np.ptp(plant.limits, axis=0)).max() < 1e-3, row
            assert flags == sum({CODES.get(notice.code, 0) for notice in plan.notices}), row
        compiled.apply(move)
        applied.append(move)
        state = plant.step(state, np.array(move))
    expected = Flag.LOST | Flag.INVALID | Flag.FROZEN | Flag.FAIL_SAFE
    if model.options.preset != "paper":  # That model's own errors are as large as the spike.
        expected |= Flag.SPIKE
    assert seen & expected == expected


def test_it_takes_inputs_and_holds_when_it_cannot_plan(heater, tmp_path):
    log, load = heater.history(last=60), np.linspace(4.5, 5.5, 8)
    compiled = Compiled(heater, tmp_path, [2.0])
    assert compiled.plan([-4], load) == ([2.0], Flag.HELD)
    for row in range(60):
        compiled.observe([log["y"][row], log["draught"][row]], [log["load"][row]])
        compiled.apply([log["u"][row]])
    log["u"][-1] = None
    plan = heater.control(log, setpoint={"y": -4}, future={"load": load})
    assert compiled.plan([-4], load) == (pytest.approx(plan.moves["u"][:1], abs=1e-6), 0)
    load[3] = np.nan
    plan = heater.control(log, setpoint={"y": -4}, future={"load": load})
    assert "future_filled" in {notice.code for notice in plan.notices}
    filled = pytest.approx(plan.moves["u"][:1], abs=1e-6), Flag.FUTURE_FILLED
    assert compiled.plan([-4], load) == filled
    load[3] = load[2]
    assert heater.control(log, setpoint={"y": -4}, future={"load": load}).moves == plan.moves
    assert compiled.plan([np.nan], load) == ([log["u"][-2]], Flag.HELD)


def test_it_needs_only_libm_whatever_the_columns_are_called(tmp_path):
    rng, name = np.random.default_rng(0), "é */ int main(){} /* ??/"
    u = np.repeat(rng.random(60), 5)
    y = np.convolve(u, [0, 0.5, 0.25, 0.12, 0.06])[:300] + 0.01 * rng.standard_normal(300)
    model = quorumcast.fit({"y": y, name: u}, 8, controls=name, preset="fast")
    source, unit = tmp_path / "controller.c", tmp_path / "controller.o"
    model.export(source)
    subprocess.run(["cc", *FLAGS, "-O0", "-c", source, "-o", unit], check=True)
    symbols = subprocess.run(["nm", "-g", unit], check=True, capture_output=True, text=True).stdout
    names = {line.split()[-1] for line in symbols.splitlines()}
    compilers_own = {"memcpy", "memset", "__stack_chk_fail", "_GLOBAL_OFFSET_TABLE_"}
    libm = {"tanh", "sqrt", "fmin", "fmax"}
    assert names - libm - compilers_own == {"qc_reset", "qc_observe", "qc_plan", "qc_apply"}
    assert int(re.search(r"define QC_STATES (\d+)", source.read_text())[1]) <= 6


def run_program(folder, source, compiler):
    (folder / "main.c").write_text(source)
    subprocess.run([*compiler, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    printed = subprocess.run([folder / "main"], check=True, capture_output=True, text=True).stdout
    return [float(word) for word in printed.split()]


TWO_CONTROLLERS = """
#include <stdio.h>
#include "left.c"
#include "right.c"
static left_controller left;
static right_controller right;
int main(void) {
    double y[2] = {0.8, 0.5}, u[2] = {0.45, 0.45}, feed[1] = {30};
    left_reset(&left, feed);
    right_reset(&right, u);
    int flags = left_plan(&left, y, NULL, feed) + right_plan(&right, y, NULL, u);
    printf("%d %d %d\\n", flags == LEFT_HELD + RIGHT_HELD, (int)sizeof left, (int)sizeof right);
    return 0;
}
"""


@pytest.mark.parametrize("compiler", [["cc", *FLAGS], ["c++", "-x", "c++", *FLAGS[1:]]])
def test_two_controllers_fit_in_one_program_within_their_stated_memory(
    reactor, mixer, tmp_path, compiler
):
    reactor.export(tmp_path / "left.c", prefix="left", horizon=150)
    mixer.export(tmp_path / "right.c", prefix="right", control_levels={"hot": [0.1, 0.8]})
    held, *sizes = run_program(tmp_path, TWO_CONTROLLERS, [*compiler, "-O0"])
    assert held
    for name, size in zip(("left.c", "right.c"), sizes, strict=True):
        stated = int(re.search(r"at most (\d+) bytes", (tmp_path / name).read_text())[1])
        assert size <= stated <= 1.05 * size
    assert sizes[0] <= 32_000


SETTINGS = """
#include <stdio.h>
#include "controller.c"
static qc_controller c;
static void show(void) {
    double setpoints[2] = {0.8, 0.5}, u[2];
    const int flags = qc_plan(&c, setpoints, NULL, u);
    printf("%d %.12g %.12g\\n", flags, u[0], u[1]);
}
int main(void) {
    double y[2] = {0.8, 0.5}, u[2] = {0.45, 0.45}, ahead[QC_HORIZON][2];
    qc_reset(&c, u);
    for (int row = 0; row < 60; row++) qc_observe(&c, y, NULL);
    for (int step = 0; step < QC_HORIZON; step++) {
        ahead[step][0] = 0.8 + 0.01 * step;
        ahead[step][1] = 0.5;
    }
    c.settings.setpoints_ahead = ahead[0];
    c.settings.weight[1] = 2;
    c.settings.upper_limit[0] = 0.85;
    c.settings.upper_bound[0] = 0.5;
    c.settings.control_cost[1] = 0.01;
    show();
    c.settings.out_of_service[0] = 1;
    show();
    c.settings.lower_bound[1] = 9;
    show();
    return 0;
}
"""


def test_settings_that_change_while_it_runs_act_as_the_librarys_options(mixer, tmp_path):
    tuned = {"move_penalty": {"hot": 0.05, "cold": 0.05}, "offset_window": 10}
    mixer.export(tmp_path / "controller.c", **tuned)
    printed = run_program(tmp_path, SETTINGS, ["cc", *FLAGS, "-O0"])
    changed, without_hot, crossed = np.reshape(printed, (3, 3))
    for (_, *moves), hot in ((changed, [None, 0.5]), (without_hot, [0.45, 0.45])):
        plan = mixer.control(
            MIXER.table([[0.8, 0.5]] * 60, [[0.45, 0.45]] * 59 + [[np.nan] * 2]),
            setpoint={"level": 0.8 + 0.01 * np.arange(12), "warmth": 0.5},
            weight={"warmth": 2},
            output_limits={"level": [None, 0.85]},
            bounds={"hot": hot},
            control_cost={"cold": 0.01},
            **tuned,
        )
        assert moves == pytest.approx([own[0] for own in plan.moves.values()], abs=2e-3)
    assert without_hot[1] == 0.45 != changed[1]
    assert list(crossed) == [Flag.HELD, 0.45, 0.45]


@pytest.mark.parametrize(
    ("name", "asked", "message"),
    [
        ("plant.fmu", {}, "end the name in .onnx"),
        ("plant", {}, "end the name in .onnx"),
        ("plant.c", {"format": "onnx"}, "ends in .c"),
        ("plant.onnx", {"format": "fmu"}, "cannot be 'fmu'"),
        ("plant.onnx", {"horizon": 5}, "no controller"),
        ("plant.c", {"prefix": "a */"}, "prefix"),
        ("plant.c", {"offset_window": 0}, "needs its observer"),
    ],
)
def test_refusals_write_nothing(reactor, tmp_path, name, asked, message):
    with pytest.raises(QuorumcastError, match=message):
        reactor.export(tmp_path / name, **asked)
    assert not list(tmp_path.iterdir())
