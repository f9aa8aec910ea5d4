"""Seeded random process plants, with their logs and their PI controllers.

Controls run from 0 to 100 and rest at 50. Each passes a valve's curve, a dead time and one to
three lags on its way to each output, which a sensor may flatten. Arrays have a leading axis of
loops, so that many controllers are tried on one plant at once.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import cont2discrete, tf2ss

SPAN = 40  # of the setpoints, which lie around 50


@dataclass(frozen=True, kw_only=True)
class RandomPlant:
    """a, b, c: its linear part. gain, lag, delay: of each output on its own control, roughly."""

    kind: str
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    dead: np.ndarray
    curve: float
    flattening: float
    noise: float
    integrates: bool
    under_feedback: bool
    gain: np.ndarray
    lag: np.ndarray
    delay: np.ndarray

    @property
    def size(self):
        return len(self.dead)

    @property
    def horizon(self):
        """About the settling time, as the manual advises."""
        return int(np.clip((self.delay + 3 * self.lag).max(), 15, 150))

    @property
    def columns(self):
        return [f"y{i}" for i in range(self.size)], [f"u{i}" for i in range(self.size)]

    def run(self, controller, rows, rng, loads, loops=1, gain=1.0):
        """True outputs, measurements and controls, under `controller(row, measured)`."""
        state = np.zeros((loops, len(self.a)))
        pipe = np.zeros((rows + self.dead.max(), loops, self.size))
        own, log = np.arange(self.size), np.empty((3, rows, loops, self.size))
        for row, hiss in enumerate(self.noise * rng.standard_normal((rows, self.size))):
            level = state @ self.c.T
            true = 50 + np.tanh(self.flattening * level) / self.flattening
            controls = np.clip(controller(row, true + hiss), 0, 100)
            log[0, row], log[1, row], log[2, row] = true, true + hiss, controls
            flow = gain * np.expm1(self.curve * (controls - 50)) / self.curve
            pipe[row + self.dead, :, own] = (flow + loads[row]).T
            state = state @ self.a.T + pipe[row] @ self.b.T
        return log

    def simc(self):
        """The gain and reset time of each loop's PI, by Skogestad's rule with some caution."""
        closed = 2 * self.delay + np.maximum(self.delay, 0.3 * self.lag) * (self.size - 1) + 2
        reset = 4 * closed if self.integrates else np.minimum(self.lag, 4 * closed)
        return self.lag / self.gain / closed, reset

    def log(self, rng, measured_load=None):
        """A step test, or setpoint steps under PI with a wandering load that nobody measures.

        Any `measured_load` is added to the first control, and logged as `load`.
        """
        rows, (targets, controls) = int(np.clip(40 * self.horizon, 1500, 4000)), self.columns
        loads = np.zeros((rows, self.size))
        if self.under_feedback:
            pole = 1 - 1 / (2 * self.horizon)
            for row in range(1, rows):
                loads[row] = pole * loads[row - 1] + 2 * (1 - pole**2) ** 0.5 * rng.standard_normal(
                    self.size
                )
            wanted = self.steps(rng, rows, 50 - 0.6 * SPAN, 50 + 0.6 * SPAN, 2 * self.horizon)
            controller = pi(*self.simc(), wanted)
        else:
            moves = self.steps(rng, rows, 5, 95, self.horizon)
            controller = lambda row, _: moves[row, None]  # noqa: E731
        logged = {} if measured_load is None else {"load": measured_load[:rows]}
        loads[:, 0] += logged.get("load", 0)
        _, measured, applied = self.run(controller, rows, rng, loads)[:, :, 0]
        return logged | dict(zip(targets + controls, np.hstack([measured, applied]).T, strict=True))

    def steps(self, rng, rows, low, high, longest):
        holds = rng.integers(longest // 6 + 1, longest + 1, (self.size, rows))
        return np.transpose([np.repeat(rng.uniform(low, high, rows), own)[:rows] for own in holds])


def pi(gain, reset, setpoints):
    """A PI controller for each output, which does not wind up."""
    integral = 50.0

    def controller(row, measured):
        nonlocal integral
        push = gain * (setpoints[row] - measured)
        integral = integral + push / reset * (np.abs(integral + push - 50) < 50)
        return integral + push

    return controller


def random_path(rng, lag, integrates):
    """A transfer function with a gain of one, its name, and what PI sees of it as dead time."""
    others = lag * rng.uniform(0.1, 0.6, rng.integers(0, 3 - integrates))
    top, bottom = np.ones(1), np.array([lag, 0.0 if integrates else 1.0])
    name, shape = f"order {1 + len(others)}", rng.random()
    if len(others) and not integrates and shape < 0.2:
        damping, name = rng.uniform(0.35, 0.8), name + ", resonant"
        bottom, others[0] = np.array([(lag / 2) ** 2, damping * lag, 1]), lag / 3
    elif len(others):
        bottom = np.polymul(bottom, [others[0], 1])
        if shape > 0.85:
            top, name = np.array([-0.3 * lag, 1]), name + ", inverse"
    for other in others[1:]:
        bottom = np.polymul(bottom, [other, 1])
    return tf2ss(top, bottom), name, 0.7 * others.sum() + 0.3 * lag * (len(top) - 1)


def random_plant(seed):
    from scipy.linalg import block_diag

    rng = np.random.default_rng(seed)
    size = 1 + (rng.random() < 0.25)
    integrates = size == 1 and rng.random() < 0.15
    lags = np.exp(rng.uniform(np.log(4), np.log(30))) * rng.uniform(0.7, 1.4, (size, size))
    gains = rng.choice([-1, 1], (size, size)) * np.where(
        np.eye(size), rng.uniform(1.2, 2.5, (size, size)), rng.uniform(0.1, 0.6, (size, size))
    )
    dead = (
        (lags.diagonal() * rng.choice([0, 0.2, 0.5, 1.5], size) * rng.random(size))
        .round()
        .astype(int)
    )
    blocks, inputs, outputs, names, delays = [], [], [], [], []
    for (output, control), lag in np.ndenumerate(lags):
        system, name, delay = random_path(rng, lag, integrates)
        a, b, c, *_ = cont2discrete(system, 1)
        blocks.append(a)
        inputs.append(b * np.eye(size)[control])
        outputs.append(gains[output, control] * np.eye(size)[:, [output]] * c)
        if output == control:
            names.append(name)
            delays.append(delay + dead[control] + 0.5)
    bend = rng.choice(["linear", "curved valve", "flattening sensor"], p=[0.4, 0.35, 0.25])
    under_feedback = integrates or rng.random() < 0.4
    log = "closed loop" if under_feedback else "open loop"
    return RandomPlant(
        kind=", ".join([" and ".join(names), *["integrating"] * integrates, bend, log]),
        a=block_diag(*blocks),
        b=np.vstack(inputs),
        c=np.hstack(outputs),
        dead=dead,
        # A curved valve's gain changes 2 to 4 times over its range.
        curve=rng.choice([-1, 1]) * rng.uniform(0.007, 0.014) if bend == "curved valve" else 1e-9,
        flattening=1 / rng.uniform(35, 60) if bend == "flattening sensor" else 1e-9,
        noise=SPAN * rng.choice([0.002, 0.01, 0.02, 0.05]),
        integrates=integrates,
        under_feedback=under_feedback,
        gain=gains.diagonal(),
        lag=lags.diagonal(),
        delay=np.array(delays),
    )
