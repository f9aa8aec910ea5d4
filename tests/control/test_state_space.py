"""The linearisation and the export describe the function that `simulate` runs."""

import json
import warnings

import casadi
import control
import numpy as np
import onnx
import onnxruntime
import pytest

from plants import REACTOR
from quorumcast import QuorumcastError
from quorumcast.control.plant import state_space

PLANTS = pytest.mark.parametrize("model", ["mixer", "heater", "published"], indirect=True)


def with_onnxruntime(path):
    session = onnxruntime.InferenceSession(path)
    return lambda x, u: session.run(["x_next", "y_next"], {"x": x, "u": u})


def with_casadi(path):
    step = casadi.GraphBuilder(str(path)).create("f", {"symbolic": True})
    return lambda x, u: [value.full() for value in step(x, u)]


def with_do_mpc(path):
    with warnings.catch_warnings(action="ignore"):
        import do_mpc
    converted = do_mpc.sysid.ONNXConversion(onnx.load(path))
    symbols = {name: casadi.MX.sym(name, *shape) for name, shape in converted.inputshape.items()}
    converted.convert(**symbols)
    step = casadi.Function("f", list(symbols.values()), [converted["x_next"], converted["y_next"]])
    return lambda x, u: [value.full() for value in step(x, u)]


@PLANTS
@pytest.mark.parametrize("load", [with_onnxruntime, with_casadi, with_do_mpc])
def test_the_export_rolls_out_as_simulate_does(model, load, wander, tmp_path):
    path, history, future = tmp_path / "step.onnx", model.history(), wander(model, 60)
    model.export(path)
    onnx.checker.check_model(path, full_check=True)
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    x = model.linearize(history).x[None]
    drivers = [future[name] for name in metadata["inputs"]]
    drivers += [[history[name][-1], *future[name][:-1]] for name in metadata["controls"]]
    step, outputs = load(path), []
    for u in np.transpose(drivers):
        x, y = step(x, u[None])
        outputs.append(y[0])
    expected = model.simulate(future).table["yhat"]
    np.testing.assert_allclose(np.transpose(outputs).ravel(), expected, rtol=0, atol=1e-9)


@PLANTS
def test_a_linearisation_predicts_the_next_step_exactly(model):
    history = model.history()
    tangent = model.linearize(history)
    for value, entry in zip(tangent.x, tangent.state, strict=True):
        assert entry["column"] is None or value == history[entry["column"]][-1 - entry["lag"]]
    stepped = tangent.A @ tangent.x + tangent.B @ tangent.u + tangent.offset
    ahead = tangent.C @ stepped + tangent.D @ tangent.u + tangent.output_offset
    held = {name: history[name][-1:] for name in tangent.inputs}
    np.testing.assert_allclose(ahead, model.simulate(held).table["yhat"], atol=1e-9)


def test_python_control_finds_the_plants_own_responses(heater):
    tangent = heater.linearize(steady_state={"u": 2, "load": 5})
    system = control.ss(tangent.A, tangent.B, tangent.C, tangent.D, dt=1)
    assert tangent.inputs == ["load", "u"]
    np.testing.assert_allclose(control.dcgain(system), [[-0.5 / 0.3, 0.6 / 0.3]], rtol=0.05)
    by_load, by_control = control.impulse_response(system, np.arange(6)).outputs[0]
    np.testing.assert_allclose(by_load, -0.5 * 0.7 ** np.arange(6), atol=0.02)
    np.testing.assert_allclose(by_control, [0, 0, 0, 0, 0.6, 0.42], atol=0.02)


@pytest.mark.parametrize("feed", [10, 40])
def test_a_steady_state_is_where_a_run_ends_with_the_runs_derivatives(reactor, feed):
    tangent = reactor.linearize(steady_state={"feed": feed})
    run = reactor.simulate({"feed": [feed] * 300}, jacobian=True)
    stepped = tangent.A @ tangent.x + tangent.B @ tangent.u + tangent.offset
    np.testing.assert_allclose(stepped, tangent.x, atol=1e-9)
    assert tangent.y == pytest.approx(run.table["yhat"][-1], abs=1e-8)
    impulse = [tangent.C @ np.linalg.matrix_power(tangent.A, k) @ tangent.B for k in range(10)]
    np.testing.assert_allclose(
        np.ravel(impulse), run.jacobian["product"]["feed"][-10:, -11], atol=1e-8
    )
    state = REACTOR.start()
    for _ in range(100):
        state = REACTOR.step(state, np.array([feed]))
    assert tangent.y == pytest.approx(REACTOR.observe(state), abs=0.02)


def test_a_seasonal_forecaster_says_why_it_is_no_plant(sales, tmp_path):
    for attempt in (sales.linearize, lambda: sales.export(tmp_path / "step.onnx")):
        with pytest.raises(QuorumcastError, match=r"no state-space form.*`controls`"):
            attempt()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"steady_state": {"hot": 0.4}}, "needs a value of 'cold'"),
        ({"steady_state": {"hot": 0.4, "cold": 0.4, "warm": 1}}, "'warm' is not among"),
        ({"steady_state": {"hot": 0.4}, "history": {"hot": [1]}}, "not both"),
    ],
)
def test_refusals_name_the_cause(mixer, asked, message):
    with pytest.raises(QuorumcastError, match=message):
        mixer.linearize(**asked)


def test_too_many_states_are_refused(mixer, monkeypatch):
    monkeypatch.setattr(state_space, "MAX_STATES", 3)
    with pytest.raises(QuorumcastError, match="too many to linearize; the limit is 3"):
        mixer.linearize()
