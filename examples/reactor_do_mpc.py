"""The reactor of reactor.py in closed loop with do-mpc, on the model exported as ONNX.

    pip install do-mpc
    quorumcast serve &
    python examples/reactor_do_mpc.py --plot reactor_do_mpc.png

The server trains and exports. After that, the loop runs without it.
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
        disturbance = model.set_variable("_p", "disturbance", x.shape)
        model.set_variable("_p", "setpoint", (len(self.outputs), 1))
        converted = do_mpc.sysid.ONNXConversion(graph)
        converted.convert(x=x.T, u=u.T)
        self.step = casadi.Function("step", [x, u], [converted["x_next"].T])
        model.set_rhs("x", converted["x_next"].T + disturbance)
        model.setup()

        output = next(array for array in graph.graph.initializer if array.name == "output")
        self.output = onnx.numpy_helper.to_array(output).T
        y = casadi.sparsify(casadi.DM(self.output)) @ model.x["x"]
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

    def state(self, history, back=0):
        """x, `back` rows before the history's last."""
        return np.array([history[e["column"]][-1 - back - e["lag"]] for e in self.layout])

    def applied(self, history, back):
        return np.array([history[name][-1 - back] for name in self.controls])

    def disturbance(self, history, window=20):
        """What one step has lately missed, on average. Adding it to each step removes offset."""
        errors = [
            self.state(history, back)
            - self.step(self.state(history, back + 1), self.applied(history, back + 1)).full()[:, 0]
            for back in range(window)
        ]
        return np.average(errors, 0, [(back + 1) * (window - back) for back in range(window)])

    def prepare(self, history, setpoint):
        """Pose the problem, and return the state for `mpc.make_step`."""
        self.parameters["_p", 0, "disturbance"] = self.disturbance(history)
        self.parameters["_p", 0, "setpoint"] = [setpoint[name] for name in self.outputs]
        self.mpc.x0, self.mpc.u0 = self.state(history), self.applied(history, 1)
        if not self.started:
            self.mpc.set_initial_guess()
            self.started = True
        return self.state(history)


def with_do_mpc(api):
    exported = reactor.call(api, "GET", "/v1/models/reactor/export?format=onnx").content
    solver = ExportedMpc(exported, reactor.BOUNDS, reactor.MOVE_PENALTY, reactor.HORIZON)

    def controller(history, setpoint):
        return solver.mpc.make_step(solver.prepare(history, {"concentration": setpoint})).item()

    return controller


if __name__ == "__main__":
    reactor.main(with_do_mpc, __doc__)
