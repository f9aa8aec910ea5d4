"""Simulated nonlinear plants, for the control benchmarks and tests.

States and controls are arrays (…, n_states) and (…, n_controls), so a batch steps at once.
A control acts from the next row on.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

NOISE = 0.005  # a measurement's standard deviation, as a share of the setpoints' range
SUBSTEPS = 2


@dataclass(frozen=True, kw_only=True)
class Plant:
    """`bounds` holds each control's range, and `targets` the range of each output's setpoints."""

    name: str
    bounds: dict[str, tuple[float, float]]
    targets: dict[str, tuple[float, float]]
    move_penalty: dict[str, float]
    rest: tuple[float, ...]  # a state to start from
    interval: float
    rates: Callable
    output: Callable
    dead_time: int = 0  # rows

    @property
    def limits(self):
        """(2, n_controls)"""
        return np.array(list(self.bounds.values()), dtype=float).T

    @property
    def spans(self):
        return np.ptp(list(self.targets.values()), axis=1)

    def start(self):
        """A settled state. Its last entries are the controls that are still on their way."""
        middle = self.limits.mean(axis=0)
        state = np.concatenate([self.rest, np.tile(middle, self.dead_time)])
        for _ in range(200):
            state = self.step(state, middle)
        return state

    def step(self, state, controls):
        """One row ahead, by Runge–Kutta."""
        own, count = len(self.rest), len(self.bounds)
        queue = np.concatenate([state[..., own:], controls], axis=-1)
        x, u, h = state[..., :own], queue[..., :count], self.interval / SUBSTEPS

        def rate(x):
            return np.stack(self.rates(*x.T, *u.T), axis=-1)

        for _ in range(SUBSTEPS):
            k1 = rate(x)
            k2 = rate(x + h / 2 * k1)
            k3 = rate(x + h / 2 * k2)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + rate(x + h * k3))
        return np.concatenate([x, queue[..., count:]], axis=-1)

    def observe(self, state):
        """The outputs, without noise."""
        return np.stack(self.output(*state[..., : len(self.rest)].T), axis=-1)

    def measure(self, state, rng, noise=NOISE):
        return self.observe(state) + noise * self.spans * rng.standard_normal(len(self.targets))

    def log(self, rows, seed=0, noise=NOISE):
        """An experiment as a table: each control jumps to random levels, held for 1 to 20 rows."""
        rng, state = np.random.default_rng(seed), self.start()
        controls = np.column_stack(
            [
                np.repeat(rng.uniform(*ends, rows), rng.integers(1, 21, rows))[:rows]
                for ends in self.bounds.values()
            ]
        )
        measured = []
        for row in controls:
            measured.append(self.measure(state, rng, noise))
            state = self.step(state, row)
        return self.table(measured, controls)

    def table(self, outputs, controls):
        columns = np.hstack([outputs, controls]).T.tolist()
        return dict(zip([*self.targets, *self.bounds], columns, strict=True))

    @property
    def roles(self):
        """The options of a fit."""
        return {"target": list(self.targets), "controls": list(self.bounds)}


# The van de Vusse reactions A → B → C and 2A → D. More feed first dilutes the product B and then
# raises it, and the gain falls about thirtyfold over the range. Units: mol/l and hours.
REACTOR = Plant(
    name="Van de Vusse reactor",
    bounds={"feed": (2, 60)},
    targets={"product": (0.3, 1.15)},
    move_penalty={"feed": 2e-5},
    rest=(3.0, 1.1),
    interval=0.005,
    rates=lambda a, b, feed: (feed * (10 - a) - 50 * a - 10 * a * a, 50 * a - (100 + feed) * b),
    output=lambda a, b: (b,),
)

# Base flows through a pipe into an acid stream. The titration curve is steepest at pH 7.
NEUTRALISATION = Plant(
    name="pH neutralisation, with dead time",
    bounds={"base": (0, 2)},
    targets={"ph": (4.5, 9.5)},
    move_penalty={"base": 2.0},
    rest=(0.0,),
    interval=0.1,
    rates=lambda excess, base: (base - 1 - (1 + base) * excess,),
    output=lambda excess: (7 + 1.2 * np.arcsinh(excess / 0.04),),
    dead_time=2,
)


def _mixing_rates(level, warmth, hot, cold):
    area = 0.2 + level**2
    heat = hot * (1 - warmth) - cold * warmth
    return (hot + cold - np.sqrt(level)) / area, heat / (level * (0.2 + level**2 / 3))


# Hot and cold water meet in a tank that widens upwards and drains freely.
MIXER = Plant(
    name="Conical mixing tank, 2 × 2",
    bounds={"hot": (0.1, 0.8), "cold": (0.1, 0.8)},
    targets={"level": (0.2, 1.1), "warmth": (0.3, 0.7)},
    move_penalty={"hot": 0.05, "cold": 0.05},
    rest=(0.8, 0.5),
    interval=0.2,
    rates=_mixing_rates,
    output=lambda level, warmth: (level, warmth),
)

PLANTS = (REACTOR, NEUTRALISATION, MIXER)
