"""A nonlinear reactor in closed loop over HTTP: log it, train, read the report, control, plot.

    quorumcast serve &
    python examples/reactor.py --plot reactor.png

The reaction A → B gives off heat in a stirred tank, and the coolant flow sets how much of A is
left. Late in the run the feed turns richer, which the controller is not told.
"""

import argparse
import os

import httpx
import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import odeint

MINUTES_PER_ROW = 0.1
NOISE = 0.0002  # mol/l
BOUNDS = {"coolant": [88, 108]}  # l/min
MOVE_PENALTY = {"coolant": 1e-5}
HORIZON = 20
SETPOINTS = np.repeat([0.085, 0.11, 0.07, 0.095], [15, 30, 30, 85]).tolist()
RICHER_FEED_FROM = 105


class Reactor:
    """Stands in for the real plant. The controller sees only `measure`."""

    def __init__(self, seed):
        self.state, self.feed = np.array([0.085, 442.0]), 1.0  # mol/l and K; mol/l
        self.rng = np.random.default_rng(seed)

    def measure(self):
        return float(self.state[0] + NOISE * self.rng.standard_normal())

    def apply(self, coolant):
        def rates(state, _):
            concentration, temperature = state
            reacting = 7.2e10 * np.exp(-1e4 / temperature) * concentration
            cooling = 1 + coolant / 100 * (1 - np.exp(-700 / coolant))
            return self.feed - concentration - reacting, 200 * reacting - cooling * (
                temperature - 350
            )

        self.state = odeint(rates, self.state, [0, MINUTES_PER_ROW])[-1]

    def log(self, flows):
        """Each row holds a measurement, and the flow that was set after it."""
        table = {"concentration": [], "coolant": list(flows)}
        for flow in flows:
            table["concentration"].append(self.measure())
            self.apply(flow)
        return table


def call(api, method, path, **request):
    reply = api.request(method, path, **request)
    if reply.is_error:
        raise SystemExit(f"{path}: {reply.json()['detail']}")
    return reply


def train(api, rows, preset):
    """Step the coolant at random, and train the model `reactor` on that log."""
    rng = np.random.default_rng(0)
    flows = np.repeat(rng.uniform(*BOUNDS["coolant"], rows), rng.integers(2, 25, rows))[:rows]
    request = {
        "name": "reactor",
        "data": Reactor(seed=1).log(flows.tolist()),
        "target": "concentration",
        "controls": ["coolant"],
        "horizon": HORIZON,
        "preset": preset,
    }
    job = call(api, "POST", "/v1/models", json=request).json()
    while job["status"] in ("pending", "running"):
        job = call(api, "GET", f"/v1/jobs/{job['id']}", params={"wait": 30}).json()
    if job["status"] != "succeeded":
        raise SystemExit(f"training {job['status']}: {job['error']}")
    report = call(api, "GET", "/v1/models/reactor").json()["series"][0]["readiness"]
    print("Ready for control:", report["ready"], *(w["message"] for w in report["warnings"]))


def over_http(api):
    """A controller: from a history and a setpoint to the flow to set now."""
    moves = {}

    def controller(history, setpoint):
        request = {
            "history": history,
            "setpoint": {"concentration": setpoint},
            "bounds": BOUNDS,
            "move_penalty": MOVE_PENALTY,
            "horizon": HORIZON,
            "warm_start": moves,
        }
        moves.update(call(api, "POST", "/v1/models/reactor/control", json=request).json()["moves"])
        return moves["coolant"][0]

    return controller


def close_loop(controller):
    """The log of the controlled run."""
    reactor = Reactor(seed=2)
    log = reactor.log([98.0] * 70)
    for row, setpoint in enumerate(SETPOINTS):
        if row == RICHER_FEED_FROM:
            reactor.feed = 1.02
        log["concentration"].append(reactor.measure())
        log["coolant"].append(None)  # The newest row's flow is what the controller chooses.
        log["coolant"][-1] = controller({name: log[name][-70:] for name in log}, setpoint)
        reactor.apply(log["coolant"][-1])
    return {name: log[name][-len(SETPOINTS) :] for name in log}


def plot(log, path):
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    minutes = MINUTES_PER_ROW * np.arange(len(SETPOINTS))
    top.step(minutes, SETPOINTS, "k--", where="post", linewidth=1, label="setpoint")
    top.plot(minutes, log["concentration"], label="measured")
    top.axvline(minutes[RICHER_FEED_FROM], color="C3", linewidth=1, label="feed 2% richer")
    top.set(ylabel="Concentration (mol/l)")
    top.legend(frameon=False, loc="lower right")
    bottom.step(minutes, log["coolant"], where="post")
    bottom.hlines(BOUNDS["coolant"], 0, minutes[-1], "grey", ":")
    bottom.set(xlabel="Minutes", ylabel="Coolant (l/min)")
    figure.savefig(path, dpi=110)


def main(make_controller, description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--url", default=os.environ.get("QUORUMCAST_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--plot", default="reactor.png")
    parser.add_argument("--rows", type=int, default=2000, help="in the training log")
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    key = os.environ.get("QUORUMCAST_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with httpx.Client(base_url=args.url, headers=headers, timeout=60, trust_env=False) as api:
        try:
            train(api, args.rows, args.preset)
        except httpx.ConnectError:
            raise SystemExit(f"No server at {args.url}: start `quorumcast serve`.") from None
        log = close_loop(make_controller(api))
    errors = np.subtract(log["concentration"], SETPOINTS)
    print(f"Mean absolute error: {np.abs(errors).mean():.5f} mol/l")
    print(f"Offset after the disturbance: {errors[-15:].mean():.5f} mol/l")
    plot(log, args.plot)


if __name__ == "__main__":
    main(over_http, __doc__)
