"""The exported C is compiled, and closes a loop beside the library."""

import re
import subprocess

import numpy as np
import pytest

import quorumcast
from compiled import FLAGS, FROZEN, HELD, SPIKE, Compiled
from plants import MIXER, REACTOR
from quorumcast import QuorumcastError

CODES = {"sensor_frozen": FROZEN, "sensor_spike": SPIKE}


def faulty(row, measured):
    """A spike, a dropout, and a sensor that freezes for a while."""
    if 45 <= row < 70:
        return np.append(faulty.last[:1], measured[1:])
    faulty.last = measured
    return measured + 5 * (row == 20) if row not in (30, 31, 32) else measured * np.nan


@pytest.mark.parametrize(
    ("model", "plant", "options"),
    [
        ("reactor", REACTOR, {"output_limits": {"product": [None, 1.0]}}),
        ("published", REACTOR, {"horizon": 8}),
        (
            "mixer",
            MIXER,
            {"max_move": {"hot": 0.03}, "control_horizon": 6, "control_target": {"cold": 0.3}},
        ),
    ],
    indirect=["model"],
)
def test_its_moves_are_the_librarys_in_closed_loop(model, plant, options, tmp_path):
    options = options | {"bounds": plant.bounds}
    rng, state, usual = np.random.default_rng(0), plant.start(), plant.limits.mean(axis=0)
    compiled = Compiled(model, tmp_path, usual, **options)
    measured, applied, moves, seen = [], [], {}, 0
    for row in range(-30, 80):
        measured.append(faulty(row, plant.measure(state, rng)))
        compiled.observe(measured[-1])
        move = usual
        if row >= 0:
            setpoint = np.array(list(plant.targets.values()))[:, row // 25 % 2]
            move, flags = compiled.plan(setpoint)
            plan = model.control(
                plant.table(measured, [*applied, usual * np.nan]),
                setpoint=dict(zip(plant.targets, setpoint, strict=True)),
                warm_start=moves,
                **options,
            )
            moves, seen = plan.moves, seen | flags
            gaps = (np.array(move) - [own[0] for own in moves.values()]) / np.ptp(
                plant.limits, axis=0
            )
            assert np.abs(gaps).max() < 1e-3, row
            assert flags & (FROZEN | SPIKE) == sum({CODES.get(n.code, 0) for n in plan.notices})
        compiled.apply(move)
        applied.append(move)
        state = plant.step(state, np.array(move))
    assert seen & SPIKE
    assert seen & FROZEN


def test_it_takes_inputs_and_holds_when_it_cannot_plan(heater, tmp_path):
    log, load = heater.history(last=60), np.linspace(4.5, 5.5, 8)
    compiled = Compiled(heater, tmp_path, [2.0])
    assert compiled.plan([-4], load) == ([2.0], HELD)
    for row in range(60):
        compiled.observe([log["y"][row], log["draught"][row]], [log["load"][row]])
        compiled.apply([log["u"][row]])
    log["u"][-1] = None
    plan = heater.control(log, setpoint={"y": -4}, future={"load": load})
    assert compiled.plan([-4], load) == (pytest.approx(plan.moves["u"][:1], abs=1e-6), 0)
    assert compiled.plan([np.nan], load) == ([log["u"][-2]], HELD)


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


@pytest.mark.parametrize(
    ("name", "asked", "message"),
    [
        ("plant.fmu", {}, "end the name in .onnx"),
        ("plant", {}, "end the name in .onnx"),
        ("plant.c", {"format": "onnx"}, "ends in .c"),
        ("plant.onnx", {"format": "fmu"}, "cannot be 'fmu'"),
        ("plant.onnx", {"horizon": 5}, "no controller"),
        ("plant.c", {"offset_window": 0}, "needs its observer"),
    ],
)
def test_refusals_write_nothing(reactor, tmp_path, name, asked, message):
    with pytest.raises(QuorumcastError, match=message):
        reactor.export(tmp_path / name, **asked)
    assert not list(tmp_path.iterdir())
