"""The reactor of reactor.py in closed loop with do-mpc, on the model exported as ONNX.

    pip install do-mpc
    quorumcast serve &
    python examples/reactor_do_mpc.py --plot reactor_do_mpc.png

The server trains, exports and gives the first state. After that, the loop runs without it.
"""

import json
import warnings

import casadi
import numpy as np
import onnx
import reactor

with warnings.catch_warnings(action="ignore"):  # about optional parts that are not used here
    import do_mpc

casadi.GlobalOptions.setNumpyMode(-1)  # do-mpc relies on the older mode, which otherwise warns

BIAS_ROWS = 6  # over which the model's error is averaged


class ExportedMpc:
    """do-mpc with IPOPT on the export of any model that `controls` alone drive."""

    def __init__(self, exported, bounds, move_penalty, horizon):
        graph = onnx.load_from_string(exported)
        metadata = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
        self.layout, self.controls = metadata["state"], metadata["controls"]
        self.outputs = metadata["outputs"]

        model = do_mpc.model.Model("discrete")
        x = model.set_variable("_x", "x", (len(self.layout), 1))
        u = casadi.vertcat(*(model.set_variable("_u", name) for name in self.controls))
        model.set_variable("_p", "bias", (len(self.outputs), 1))
        model.set_variable("_p", "setpoint", (len(self.outputs), 1))
        converted = do_mpc.sysid.ONNXConversion(graph)
        converted.convert(x=x.T, u=u.T)
        self.step = casadi.Function("step", [x, u], [converted["x_next"].T])
        model.set_rhs("x", converted["x_next"].T)
        model.setup()

        output = next(array for array in graph.graph.initializer if array.name == "output")
        self.output = onnx.numpy_helper.to_array(output).T
        y = casadi.sparsify(casadi.DM(self.output)) @ model.x["x"] + model.p["bias"]
        miss = casadi.sumsqr(y - model.p["setpoint"])
        self.mpc = do_mpc.controller.MPC(model)
        self.mpc.settings.n_horizon, self.mpc.settings.t_step = horizon, 1
        self.mpc.settings.supress_ipopt_output()
        self.mpc.set_objective(lterm=miss, mterm=miss)
        self.mpc.set_rterm(**move_penalty)
        for name, (low, high) in bounds.items():
            self.mpc.bounds["lower", "_u", name], self.mpc.bounds["upper", "_u", name] = low, high
        self.parameters = self.mpc.get_p_template(1)
        self.mpc.set_p_fun(lambda _: self.parameters)
        self.mpc.setup()
        self.started = False

    def plan(self, x, bias, last, setpoint):
        """The first move from the state x, with `bias` added to the outputs."""
        self.parameters["_p", 0, "bias"], self.parameters["_p", 0, "setpoint"] = bias, setpoint
        self.mpc.x0, self.mpc.u0 = x, np.array(last)
        if not self.started:
            self.mpc.set_initial_guess()
            self.started = True
        return self.mpc.make_step(x)[:, 0]


def with_do_mpc(api):
    """The model runs beside the plant, and what it lately missed is added to its forecast."""
    exported = reactor.call(api, "GET", "/v1/models/reactor/export?format=onnx").content
    solver = ExportedMpc(exported, reactor.BOUNDS, reactor.MOVE_PENALTY, reactor.HORIZON)
    x, bias = None, 0.0

    def controller(history, setpoint):
        nonlocal x, bias
        last = history["coolant"][-2:-1]
        if x is None:
            tangent = reactor.call(
                api, "POST", "/v1/models/reactor/linearize", json={"history": history}
            )
            x = np.array(tangent.json()["x"])
        else:
            x = solver.step(x, last).full()[:, 0]
        bias += (history["concentration"][-1] - solver.output @ x - bias) / BIAS_ROWS
        return solver.plan(x, bias, last, setpoint).item()

    return controller


if __name__ == "__main__":
    reactor.main(with_do_mpc, __doc__)
