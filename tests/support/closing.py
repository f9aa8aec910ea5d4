"""Closing a loop around a simulated plant, for the control tests and benchmarks."""

import numpy as np

from plants import NOISE

HORIZON, HISTORY = 20, 50


def close_loop(plant, controller, wanted, noise=NOISE, seed=2):
    """The true outputs under `controller(state, measurements, controls so far, setpoint)`."""
    rng, state = np.random.default_rng(seed), plant.start()
    measured = [plant.measure(state, rng, noise) for _ in range(HISTORY)]
    applied, outputs = [plant.limits.mean(axis=0)] * (HISTORY - 1), []
    for setpoint in wanted:
        recent = np.array(measured[-HISTORY:]), np.array(applied[1 - HISTORY :])
        applied.append(controller(state, *recent, setpoint))
        state = plant.step(state, applied[-1])
        measured.append(plant.measure(state, rng, noise))
        outputs.append(plant.observe(state))
    return np.array(outputs)


def request(plant, measured, applied, setpoint):
    """The arguments of a `control` call."""
    return {
        "history": plant.table(measured, [*applied, np.full(len(plant.bounds), np.nan)]),
        "setpoint": dict(zip(plant.targets, setpoint.tolist(), strict=True)),
        "weight": dict.fromkeys(plant.targets, 1),
        "bounds": plant.bounds,
        "move_penalty": plant.move_penalty,
        "horizon": HORIZON,
    }


def quorumcast_mpc(plant, model, **options):
    previous = {}

    def controller(state, measured, applied, setpoint):
        asked = request(plant, measured, applied, setpoint)
        previous.update(model.control(**asked, warm_start=previous, **options).moves)
        return np.array([moves[0] for moves in previous.values()])

    return controller
