"""Principal component analysis of a network's inputs, or of any other signals."""

from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Floats

ROUNDING = 1e-12  # A component with less than this share of the largest variance is only rounding.
MIN_VARIANCE = 1e-24  # Constant signals keep one component with this variance, to divide by.


@dataclass(frozen=True)
class Components:
    """The principal components of some signals, from the largest variance down.

    variances: (n_components,)
    directions: (n_components, n_variables)
    """

    variances: Floats
    directions: Floats


def principal_components(signals: Floats) -> Components:
    """Find the components of `signals` (n_variables, n_rows) that hold more than rounding."""
    centred = signals - signals.mean(axis=1, keepdims=True)
    variances, vectors = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    count = max(1, int(np.count_nonzero(variances > ROUNDING * variances[-1])))
    return Components(np.maximum(variances[::-1][:count], MIN_VARIANCE), vectors.T[::-1][:count])
