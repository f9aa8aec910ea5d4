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
MIN_NOISE_SHARE = 0.25  # At least this share of the rows is left to estimate the noise.
LEAST_DETERMINED = 0.5  # This is added to a layer's count, so that an idle one's size is finite.
MIN_SQUARE = 1e-12  # This is added to the weights' squares, as a layer may start at zero.
MIN_DECAY = 1e-18  # A decay of zero may grow to this, as no factor would raise it.
# The ridge of `determined` is these multiples of the rounding in a weight's own curvature and in
# the mean one, so that a direction which holds nothing else counts as undetermined.
OWN_RIDGE, MEAN_RIDGE = 8, 1e-3
MIN_RIDGE = 1e-30  # This keeps a curvature of zero invertible.


def noise_of(objective: Objective, error: Floats) -> Floats:
    """Estimate each network's noise variance, as its error for one independent row."""
    return error / objective.independent_rows


def starting_decay(rule: Decay, objective: Objective, weights: Floats, error: Floats) -> Floats:
    """Return the first decay (n_networks, n_weights).

    For the rule "evidence" it is a light guess from the weights' present size.
    """
    if rule != "evidence":
        return np.full(weights.shape, FIXED if rule == "fixed" else 0.0)
    topology = objective.topology
    noise = noise_of(objective, error)[:, None]
    if not topology.hidden:
        return np.asarray(noise * np.ones_like(weights))
    if not topology.skip:
        return np.asarray(FIRST_SHARE_WITHOUT_SKIP * noise * np.ones_like(weights))
    sizes = _sums(weights**2, topology.layers) / np.bincount(topology.layers)[topology.layers]
    return np.asarray(FIRST_SHARE * noise / (sizes + MIN_SQUARE))


def determined(curvature: Signals, decay: Floats) -> Floats:
    """Return γ, the share of each weight that the data determine.

    Its sum is the effective number of parameters.
    """
    diagonal = curvature.diagonal(axis1=1, axis2=2)
    rounding = ROUNDING * (OWN_RIDGE * diagonal + MEAN_RIDGE * diagonal.mean(axis=1, keepdims=True))
    ridge = decay + rounding + MIN_RIDGE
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
    """Move `decay` one step towards the stationary point of the evidence."""
    groups, layers = objective.topology.groups, objective.topology.layers
    rows = objective.independent_rows
    noise = error / np.maximum(rows - shares.sum(axis=1), MIN_NOISE_SHARE * rows)
    in_layer = (_sums(weights**2, layers) + MIN_SQUARE) / (_sums(shares, layers) + LEAST_DETERMINED)
    size = (_sums(weights**2, groups) + POOLING * in_layer) / (_sums(shares, groups) + POOLING)
    wanted = (COMMITTEE_SHARE if objective.topology.hidden else 1) * noise[:, None] / size
    return np.asarray(
        np.clip(wanted, decay / LARGEST_CHANGE**2, decay * LARGEST_CHANGE + MIN_DECAY)
    )


def _sums(values: Floats, groups: Ints) -> Floats:
    """For each weight, the sum over its group."""
    return np.asarray((values @ (groups[:, None] == np.arange(groups.max() + 1)))[:, groups])
