"""Weight decay: none, fixed, or set by Bayesian evidence (report 2.6; MacKay 1992).

With curvature G and decay λ, the data determine the share γᵢ = 1 − λᵢ[(G + Λ)⁻¹]ᵢᵢ of weight i.
The evidence is stationary, for each group g of weights, at

    λ_g = σ² · Σ_g γᵢ / Σ_g wᵢ²,        σ² = error / (n − Σ γᵢ).
"""

import numpy as np
from scipy.linalg import lapack

from quorumcast.committee.knobs import X
from quorumcast.committee.objective import Objective
from quorumcast.committee.recipe import Decay
from quorumcast.committee.task import Floats

# The customary value for standardised data, against a sum of squared errors.
FIXED = 0.1
# The evidence equations hold at a minimum. Far from one, a bold update switches layers off.
LARGEST_CHANGE = 4.0
# Single precision leaves the curvature uncertain by about this share of its diagonal.
ROUNDING = 3e-7


def starting_decay(rule: Decay, noise: Floats, size: int) -> Floats:
    """(n_networks, n_weights), given each network's mean squared error."""
    if rule == "evidence":
        return np.repeat(noise[:, None], size, axis=1)
    return np.full((len(noise), size), FIXED if rule == "fixed" else 0.0)


def determined(curvature: Floats, decay: Floats) -> Floats:
    """γ for each weight. Its sum is the effective number of parameters."""
    ridge = decay + ROUNDING * curvature.diagonal(axis1=1, axis2=2) + 1e-30
    shares = np.zeros_like(ridge)
    for index, matrix in enumerate(curvature):
        factor, failed = lapack.dpotrf(matrix + np.diag(ridge[index]), lower=1, overwrite_a=1)
        if not failed:
            inverse, _ = lapack.dtrtri(factor, lower=1, overwrite_c=1)
            shares[index] = 1 - ridge[index] * np.vecdot(inverse.T, inverse.T)
    return np.fmin(np.fmax(shares, 0), 1)


def evidence_decay(
    objective: Objective, weights: Floats, error: Floats, shares: Floats, decay: Floats
) -> Floats:
    """One step from `decay` towards the stationary point."""
    groups = objective.topology.groups
    t = objective.topology
    if X.ard and t.skip:
        groups = groups.copy()
        if X.ard & 1: groups[t.blocks[0][0]] = 3 + np.arange(t.hidden[0] * t.inputs) % t.inputs
        if X.ard & 2: groups[t.blocks[-1][0]] = 3 + t.inputs + np.arange(t.inputs * t.outputs) % t.inputs
    same = (groups[:, None] == np.arange(groups.max() + 1)).astype(np.float64)
    rows = np.count_nonzero(objective.emphasis, axis=1) / objective.repeats
    noise = error / np.maximum(rows - shares.sum(axis=1), rows / 4)
    wanted = noise[:, None] * (shares @ same + 0.5) / (weights**2 @ same + 1e-12)
    return np.clip(wanted[:, groups], decay / LARGEST_CHANGE**2, decay * LARGEST_CHANGE + 1e-18)
