"""Removing connections: elimination by test, Optimal Brain Damage and Surgeon (report 2.5).

Biases are never removed. A removed connection is a weight of exactly zero.
"""

from collections.abc import Callable

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats
from quorumcast.committee.members.lags.network import Topology, layer_signals
from quorumcast.fitting.optimise.decay import MIN_RIDGE, ROUNDING, noise_of
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule, train
from quorumcast.fitting.optimise.objective import Objective

SMALL_RISE = 0.02  # A rise by this share of the criterion is small. The papers give no figure.
ROUNDS, ROUND_SHARE = 6, 0.1  # Pruning by saliency takes so many rounds, each of this share.
RETREAT = 3  # after a round that was undone, the next removes so many times fewer
CONFIDENCE = 1.645  # one-sided 95%

# From errors (n_networks, n_rows) to the criteria (n_networks, n_resamples, n_steps).
Criterion = Callable[[Floats], Floats]


def connections(topology: Topology) -> Bools:
    """Return a mask of the weights that are not biases."""
    mask = np.zeros(topology.size, dtype=bool)
    for place, _, _ in topology.blocks[::2]:
        mask[place] = True
    return mask


def eliminate(objective: Objective, weights: Floats, criterion: Criterion) -> Floats:
    """Try each connection in turn, from the output back, with no retraining (report 2.5.4).

    It stays out if the upper confidence limit of the criterion's rise is small at every step. The
    mean signal that it carried moves to the bias, as a sigmoid's mean is far from zero.
    """
    topology, weights = objective.topology, weights.copy()
    before = criterion(objective.errors(weights))
    allowed = SMALL_RISE * before.mean(axis=1)
    signals = layer_signals(topology, topology.split(weights), objective.windows.known[None, :, 0])
    depth = len(topology.hidden)
    for block in reversed(range(0, len(topology.blocks), 2)):
        place, _, fan_in = topology.blocks[block]
        layer = block // 2
        carried = signals[layer if layer <= depth else 0].mean(axis=2)
        biases = topology.blocks[2 * min(layer, depth) + 1][0].start
        for offset, index in enumerate(range(place.start, place.stop)):
            tried = weights.copy()
            tried[:, biases + offset // fan_in] += tried[:, index] * carried[:, offset % fan_in]
            tried[:, index] = 0
            rise = criterion(objective.errors(tried)) - before
            limit = rise.mean(axis=1) + CONFIDENCE * rise.std(axis=1) / np.sqrt(rise.shape[1] - 1)
            idle = (limit <= allowed).all(axis=1)
            weights[idle] = tried[idle]
    return weights


def brain_damage(
    curvature: Floats, weights: Floats, removable: Bools, budget: float, most: int
) -> tuple[Floats, float]:
    """Zero the `most` least salient weights that cost under `budget` each.

    The saliency is Gᵢᵢwᵢ²: equation 84, with H = 2G. Returns the weights and the predicted rise.
    """
    saliency = np.where(removable, curvature.diagonal() * weights**2, np.inf)
    least = np.argsort(saliency)[:most]
    removed, pruned = least[saliency[least] < budget], weights.copy()
    pruned[removed] = 0
    return pruned, float(saliency[removed].sum())


def brain_surgeon(
    curvature: Floats, weights: Floats, removable: Bools, budget: float, most: int
) -> tuple[Floats, float]:
    """Prune as `brain_damage` does, but adjust the other weights too (equations 88 and 89)."""
    inverse = np.linalg.inv(curvature)
    weights, left, rise = weights.copy(), removable.copy(), 0.0
    for _ in range(most):
        saliency = np.where(left, weights**2 / np.maximum(inverse.diagonal(), TINY), np.inf)
        index = int(saliency.argmin())
        if saliency[index] >= budget:
            break
        column = inverse[:, index] / inverse[index, index]
        weights -= weights[index] * column
        inverse -= np.outer(column, inverse[index])
        left[index] = False
        rise += float(saliency[index])
    return np.where(removable & ~left, 0, weights), rise


def prune_by_saliency(
    objective: Objective, weights: Floats, decay: Floats, schedule: Schedule, surgeon: bool
) -> Floats:
    """Remove what costs less than the two noise variances that AIC charges for a parameter.

    Saliencies hold only near the present weights. So a round removes a few and retrains, and is
    undone if the error really rose by more than that charge.
    """
    prune, removable = brain_surgeon if surgeon else brain_damage, connections(objective.topology)
    most = np.full(len(weights), 1 + int(removable.sum() * ROUND_SHARE))
    for _ in range(ROUNDS):
        errors = objective.errors(weights)
        error, tried = objective.total(errors), weights.copy()
        budgets = 2 * noise_of(objective, error)
        for index, curvature in enumerate(objective.normal_equations(weights, errors)[0]):
            live = np.flatnonzero(weights[index])
            ridge = decay[index] + ROUNDING * (curvature.diagonal() + curvature.diagonal().mean())
            damped = (curvature + np.diag(ridge + MIN_RIDGE))[np.ix_(live, live)]
            own = weights[index, live], removable[live], budgets[index], most[index]
            tried[index, live] = prune(damped, *own)[0]
        removed = np.count_nonzero(weights, axis=1) - np.count_nonzero(tried, axis=1)
        tried = train(objective, tried, schedule, free=tried != 0).weights
        good = (removed > 0) & (
            objective.total(objective.errors(tried)) <= error + budgets * removed
        )
        weights = np.where(good[:, None], tried, weights)
        most = np.where(good, most, 1 + most // RETREAT)
    return weights
