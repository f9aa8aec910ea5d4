"""Closed-loop tracking on three simulated plants, beside MPC on a linear and on the true model.

Every controller has the same cost, horizon and bounds, and sees a setpoint only when it changes.
Quorumcast and the linear ARX model learn from the same noisy log and act on noisy measurements.
The ARX model adds the mean of its recent errors. The reference knows the equations and the state.
The error is the mean absolute one of the true outputs, as a share of the setpoints' range.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from support.closing import HISTORY, HORIZON, close_loop, quorumcast_mpc
from support.plants import NOISE, PLANTS
from threadpoolctl import threadpool_limits

import quorumcast

HOLD, OFFSET_WINDOW = 30, 20


def setpoints(plant, changes, seed=1):
    """Random levels, one from each stratum of the range, each held for `HOLD` rows."""
    rng = np.random.default_rng(seed)
    levels = [
        low + (high - low) * (rng.permutation(changes) + rng.random(changes)) / changes
        for low, high in plant.targets.values()
    ]
    return np.repeat(np.transpose(levels), HOLD, axis=0)


def reference_mpc(plant, predict):
    """MPC by SciPy on `predict(state, measurements, controls so far, a batch of moves)`."""
    shape, (low, high) = (HORIZON, len(plant.bounds)), np.tile(plant.limits, HORIZON)
    penalty, nudges = np.sqrt(list(plant.move_penalty.values())), 1e-7 * (high - low)
    plan = (low + high) / 2

    def controller(state, measured, applied, setpoint):
        slopes = None

        def misses(flat):
            nonlocal slopes
            moves = np.vstack([flat, flat + np.diag(nudges)]).reshape(-1, *shape)
            changes = np.diff(moves, axis=1, prepend=np.tile(applied[-1], (len(moves), 1, 1)))
            errors = predict(state, measured, applied, moves) - setpoint
            rows = np.concatenate([errors, penalty * changes], axis=2).reshape(len(moves), -1)
            slopes = (rows[1:] - rows[0]).T / nudges
            return rows[0]

        options = {"x_scale": high - low, "ftol": 1e-5, "gtol": 1e-12, "method": "trf"}
        best = least_squares(misses, plan, lambda _: slopes, (low, high), **options).x
        plan[:] = np.concatenate([best[shape[1] :], best[-shape[1] :]])
        return best[: shape[1]]

    return controller


def true_model(plant):
    def predict(state, measured, applied, moves):
        states, outputs = np.tile(state, (len(moves), 1)), []
        for step in range(HORIZON):
            states = plant.step(states, moves[:, step])
            outputs.append(plant.observe(states))
        return np.stack(outputs, axis=1)

    return predict


@dataclass
class Arx:
    """y[k] = coefficients · (y[k−n … k−1], u[k−n … k−1], 1), by least squares."""

    order: int
    coefficients: np.ndarray

    @staticmethod
    def design(y, u, order):
        windows = (np.lib.stride_tricks.sliding_window_view(a, order, axis=0) for a in (y[:-1], u))
        return np.hstack(
            [*(w.mT.reshape(len(w), -1) for w in windows), np.ones((len(u) - order + 1, 1))]
        )

    @classmethod
    def fit(cls, y, u, order):
        return cls(order, np.linalg.lstsq(cls.design(y, u[:-1], order), y[order:])[0])

    def __call__(self, state, measured, applied, moves):
        n, count = self.order, len(moves)
        errors = measured[n:] - self.design(measured, applied, n) @ self.coefficients
        taper = np.arange(1, OFFSET_WINDOW + 1) * np.arange(OFFSET_WINDOW, 0, -1)
        bias = self.coefficients[-1] + taper @ errors[-OFFSET_WINDOW:] / taper.sum()
        y = np.tile(measured[-n:], (count, 1, 1))
        u = np.hstack([np.tile(applied[len(applied) - n + 1 :], (count, 1, 1)), moves])
        for step in range(HORIZON):
            taps = np.hstack(
                [y[:, -n:].reshape(count, -1), u[:, step : step + n].reshape(count, -1)]
            )
            y = np.hstack([y, (taps @ self.coefficients[:-1] + bias)[:, None]])
        return y[:, n:]


def fit_arx(plant, log):
    """The order, up to 12, with the least error over the horizon in the log's last quarter."""
    y, u = (np.transpose([log[name] for name in names]) for names in (plant.targets, plant.bounds))
    cut = 3 * len(y) // 4

    def held_out_error(order):
        arx, errors = Arx.fit(y[:cut], u[:cut], order), []
        for k in range(cut, len(y) - HORIZON, 10):
            ahead = arx(
                None, y[k - HISTORY : k], u[k - HISTORY : k - 1], u[None, k - 1 : k - 1 + HORIZON]
            )
            errors.append(np.abs(ahead - y[k : k + HORIZON]) / plant.spans)
        return np.mean(errors)

    return Arx.fit(y, u, min(range(1, 13), key=held_out_error))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000, help="in each training log")
    parser.add_argument("--changes", type=int, default=12, help="of the setpoint")
    parser.add_argument("--noise", type=float, default=NOISE, help="of the setpoints' range")
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    print(f"Logs of {args.rows} rows, noise {args.noise:.1%}, {args.changes} setpoint changes.\n")
    print("| Plant | MPC on | Tracking error | Ratio to the true model |\n|---|---|--:|--:|")
    for plant in PLANTS:
        log, wanted = plant.log(args.rows, noise=args.noise), setpoints(plant, args.changes)
        model = quorumcast.fit(log, HORIZON, preset=args.preset, **plant.roles)
        arx = fit_arx(plant, log)
        controllers = {
            "true state and equations": reference_mpc(plant, true_model(plant)),
            "Quorumcast": quorumcast_mpc(plant, model),
            f"linear ARX, order {arx.order}": reference_mpc(plant, arx),
        }
        errors = []
        for name, controller in controllers.items():
            outputs = close_loop(plant, controller, wanted, args.noise)
            errors.append(np.mean(np.abs(outputs - wanted) / plant.spans))
            ratio = errors[-1] / errors[0]
            print(f"| {plant.name} | {name} | {errors[-1]:.2%} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
