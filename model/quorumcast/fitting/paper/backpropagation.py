"""Gradient descent, with which the paper starts each network before Levenberg–Marquardt."""

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.fitting.optimise.objective import Objective

FIRST_RATE = 0.5  # The first learning rate is this over the number of rows.
FASTER, SLOWER = 1.2, 0.5  # The factors on the rate after a good step and after a bad one.


def backpropagate(objective: Objective, weights: Floats, epochs: int) -> Floats:
    """Train by batch gradient descent. A network's rate grows while its error falls."""
    weights = weights.copy()
    errors = objective.errors(weights)
    rate = FIRST_RATE / np.maximum(objective.emphasis.sum(axis=1), 1)
    for _ in range(epochs):
        _, gradient = objective.normal_equations(weights, errors)
        tried = weights - rate[:, None] * gradient
        tried_errors = objective.errors(tried)
        good = objective.total(tried_errors) < objective.total(errors)
        weights[good], errors[good] = tried[good], tried_errors[good]
        rate *= np.where(good, FASTER, SLOWER)
    return weights
