"""Simulated series of known kinds. Each function returns a table of `rows` rows."""

import numpy as np
from scipy.signal import lfilter

SETTLING = 200  # rows thrown away, so that the start does not show


def measured(y, share, rng):
    y = np.array(y[SETTLING:])
    return y + share * y.std() * rng.standard_normal(len(y))


def henon(rows, rng):
    """A chaotic map, with 2% measurement noise."""
    y = list(rng.uniform(0, 0.2, 2))
    for _ in range(rows + SETTLING - 2):
        y.append(1 - 1.4 * y[-1] ** 2 + 0.3 * y[-2])
    return {"y": measured(y, 0.02, rng)}


def mackey_glass(rows, rng):
    """A chaotic delay equation, sampled every four time units, with 5% measurement noise."""
    y = list(rng.uniform(0.9, 1.1, 18))
    for _ in range(4 * (rows + SETTLING)):
        y.append(0.9 * y[-1] + 0.2 * y[-18] / (1 + y[-18] ** 10))
    return {"y": measured(y[18::4], 0.05, rng)}


def threshold(rows, rng):
    """A population cycle whose logarithm follows one autoregression when low, another when high."""
    x = [2.5, 2.6]
    for shock in rng.normal(0, 0.2, rows + SETTLING - 2):
        low, high = 0.62 + 1.25 * x[-1] - 0.43 * x[-2], 2.25 + 1.52 * x[-1] - 1.24 * x[-2]
        x.append((low if x[-2] <= 3.25 else high) + shock)
    return {"y": 10 ** np.array(x[SETTLING:])}


def valve(rows, rng):
    """A plant: a saturating valve, dead time and a lag of second order, with 3% noise."""
    total = rows + SETTLING
    u = np.repeat(rng.uniform(0, 1, total), rng.integers(2, 10, total))[:total]
    y = lfilter([0, 0, 0, 0.05, 0.04], [1, -1.5, 0.6], np.tanh(4 * u - 2))
    return {"y": measured(y, 0.03, rng), "u": u[SETTLING:]}


def cooling_load(rows, rng):
    """Daily demand with a weekly pattern, a wandering level and a bent response to temperature."""
    temperature = 18 + lfilter([1], [1, -0.7], rng.normal(0, 4, rows))
    week = np.array([5, 6, 6, 6, 4, -12, -15])[np.arange(rows) % 7]
    level = 100 + lfilter([1], [1, -0.95], rng.normal(0, 0.7, rows))
    y = level + week + 2 * np.maximum(temperature - 20, 0) + rng.normal(0, 1, rows)
    return {"y": y, "u": temperature}
