"""A lag behind a dead time, with a gain of one, and a loop around it that tests can disturb."""

from collections import deque

import numpy as np
from scipy.signal import lfilter

import quorumcast

POLE, DEAD, NOISE = 0.85, 3, 0.01


def respond(u, pole=POLE):
    return lfilter([0] * (DEAD + 1) + [1 - POLE], [1, -pole], u)


def fit(sensor=lambda y: y, u=None, pole=POLE, **options):
    rng = np.random.default_rng(0)
    u = rng.uniform(-2, 2, 80).repeat(8) if u is None else u
    log = {"y": sensor(respond(u, pole) + NOISE * rng.standard_normal(len(u))), "u": u}
    return quorumcast.fit(log, 20, controls="u", preset="fast", **options)


def carrying(model, **options):
    """A controller that sends `control` its state and the newest row, and gives the notices."""
    state = None

    def controller(readings, applied):
        nonlocal state
        rows = 2 if state else len(readings)
        history = {"y": readings[-rows:], "u": [*applied[1 - rows :], None]}
        plan = model.control(history, state=state, **options)
        state = plan.state
        return plan.moves["u"][0], {notice.code for notice in plan.notices}

    return controller


def forgetful(model, rows, **options):
    """A controller that sends `control` the last `rows` and no state."""

    def controller(readings, applied):
        plan = model.control({"y": readings[-rows:], "u": [*applied[1 - rows :], None]}, **options)
        return plan.moves["u"][0], {notice.code for notice in plan.notices}

    return controller


def run(controller, rows, sensor=lambda row, y: y, valve=lambda row, u: u, pole=POLE, noise=NOISE):
    """The true outputs, the controls and what the controller said, after 100 rows at rest."""
    rng, y, pipe, log = np.random.default_rng(1), 0.0, deque([0.0] * DEAD), []
    readings = [sensor(row, noise * rng.standard_normal()) for row in range(-99, 1)]
    applied = [0.0] * 99
    for row in range(rows):
        move, said = controller(readings, applied)
        log.append((y, move, said))
        applied.append(move)
        pipe.append(valve(row, move))
        y = pole * y + (1 - POLE) * pipe.popleft()
        readings.append(sensor(row + 1, y + noise * rng.standard_normal()))
    outputs, moves, said = zip(*log, strict=True)
    return np.array(outputs), np.array(moves), said
