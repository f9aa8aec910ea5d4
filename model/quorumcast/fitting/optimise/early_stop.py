"""The estimate of a network's error on new data, at whose lowest value its training stops."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import TINY, Floats, Ints


@dataclass(frozen=True)
class ErrorEstimate:
    """A weighted mean of each network's losses. By default it is the mean over a held-out fold.

    row_weights: (n_networks, n_rows), zero for the rows that the estimate does not read
    penalty: for an information criterion, gives the factor on that mean from the numbers of rows
        and of effective parameters
    """

    row_weights: Floats
    penalty: Callable[[Ints, Floats], Floats] | None = None

    def __call__(self, networks: Ints, losses: Floats, parameters: Floats) -> Floats:
        """Return the estimates of some `networks`, from their `losses` (n_networks, n_rows)."""
        weights = self.row_weights[networks]
        mean: Floats = np.vecdot(losses, weights) / np.maximum(weights.sum(axis=1), TINY)
        if self.penalty is None:
            return mean
        return mean * self.penalty(np.maximum(np.count_nonzero(weights, axis=1), 2), parameters)
