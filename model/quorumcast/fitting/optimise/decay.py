"""Weight decay: none, fixed, or set by Bayesian evidence (report 2.6; MacKay 1992).

With curvature G and decay λ, the data determine the share γᵢ = 1 − λᵢ[(G + Λ)⁻¹]ᵢᵢ of weight i.
The evidence is stationary, for each group g of weights, at

    λ_g = σ² · Σ_g γᵢ / Σ_g wᵢ²,        σ² = error / (n − Σ γᵢ).
"""

import numpy as np
from scipy.linalg import lapack

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.committee.members.lags.network import Signals
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.options import Decay

# The customary value for standardised data, against a sum of squared errors.
FIXED = 0.1
# A small group's size is estimated as if it held this many more weights, typical of its layer.
POOLING = 2.0
# The evidence is for one network. A committee averages variance away, so it does best with less.
COMMITTEE_SHARE = 0.75
# The evidence equations hold at a minimum. Far from one, a bold update switches layers off.
LARGEST_CHANGE = 4.0
# Single precision leaves the curvature uncertain by about this share of its diagonal.
ROUNDING = 3e-7
# The first decay, as a share of the noise over the weights' mean square: light, as the evidence
# will raise it. Without a skip path it is a share of the noise alone, and lighter still: nearly all
# of the error is still signal, and the weights must grow.
FIRST_SHARE, FIRST_SHARE_WITHOUT_SKIP = 0.3, 1e-3
MIN_NOISE_SHARE = 0.25  # of the rows, left to the noise however many weights the data determine
LEAST_DETERMINED = 0.5  # weights added to a layer's count, so that an idle layer's size is finite


def noise_of(objective: Objective, error: Floats) -> Floats:
    """Each network's error for one independent row."""
    return error / objective.independent_rows


def starting_decay(rule: Decay, objective: Objective, weights: Floats, error: Floats) -> Floats:
    """(n_networks, n_weights). For the evidence, a light guess from the weights' present size."""
    if rule != "evidence":
        return np.full(weights.shape, FIXED if rule == "fixed" else 0.0)
    topology = objective.topology
    noise = noise_of(objective, error)[:, None]
    if not topology.hidden:
        return np.asarray(noise * np.ones_like(weights))
    if not topology.skip:
        return np.asarray(FIRST_SHARE_WITHOUT_SKIP * noise * np.ones_like(weights))
    sizes = _sums(weights**2, topology.layers) / np.bincount(topology.layers)[topology.layers]
    return np.asarray(FIRST_SHARE * noise / (sizes + 1e-12))


def determined(curvature: Signals, decay: Floats) -> Floats:
    """γ for each weight. Its sum is the effective number of parameters."""
    diagonal = curvature.diagonal(axis1=1, axis2=2)
    # Well above the rounding, so that a direction that holds nothing else counts as undetermined.
    ridge = decay + ROUNDING * (8 * diagonal + 1e-3 * diagonal.mean(axis=1, keepdims=True)) + 1e-30
    shares = np.zeros_like(ridge)
    for index, own in enumerate(curvature):
        matrix = own.astype(np.float64)
        matrix.reshape(-1)[:: len(matrix) + 1] += ridge[index]
        factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
        if not failed:
            inverse, _ = lapack.dtrtri(factor, lower=1, overwrite_c=1)
            shares[index] = 1 - ridge[index] * np.vecdot(inverse.T, inverse.T)
    return np.asarray(np.fmin(np.fmax(shares, 0), 1))


def evidence_decay(
    objective: Objective, weights: Floats, error: Floats, shares: Floats, decay: Floats
) -> Floats:
    """One step from `decay` towards the stationary point."""
    groups, layers = objective.topology.groups, objective.topology.layers
    rows = objective.independent_rows
    noise = error / np.maximum(rows - shares.sum(axis=1), MIN_NOISE_SHARE * rows)
    in_layer = (_sums(weights**2, layers) + 1e-12) / (_sums(shares, layers) + LEAST_DETERMINED)
    size = (_sums(weights**2, groups) + POOLING * in_layer) / (_sums(shares, groups) + POOLING)
    wanted = (COMMITTEE_SHARE if objective.topology.hidden else 1) * noise[:, None] / size
    return np.asarray(np.clip(wanted, decay / LARGEST_CHANGE**2, decay * LARGEST_CHANGE + 1e-18))


def _sums(values: Floats, groups: Ints) -> Floats:
    """For each weight, the sum over its group."""
    return np.asarray((values @ (groups[:, None] == np.arange(groups.max() + 1)))[:, groups])
