"""Fixed covariance functions, of which only the variances are fitted.

The covariance of a grid is K = Σ θᵢ Kᵢ. Kernels come in families that share a structure, so that
neither K nor the gradient ever needs a matrix for each kernel:

    by lag     Kᵢ[s, t] = fᵢ(|s − t|), if rows s and t are of the same class
    by basis   Kᵢ = Φ Gᵢ Φᵀ, where the sparse Φ places each row on a small axis, such as the year
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import linalg

from quorumcast.basics.arrays import Floats, Ints

Shape = Callable[[Floats], Floats]  # from distances to correlations
NEGLIGIBLE = 40.0  # exp(−40) is as good as zero, and numbers near underflow are very slow.


class Family(Protocol):
    """Some kernels on one grid. Their variances are (n_blocks, n_kernels)."""

    def covariance(self, variances: Floats, rows: slice, columns: slice) -> Floats:
        """A block of their weighted sum."""

    def diagonal(self, variances: Floats, rows: slice) -> Floats:
        """The diagonal of that sum."""

    def traces(self, weights: Floats) -> Floats:
        """tr(`weights` Kᵢ) for a symmetric matrix over the first rows, for each variance."""


@dataclass(frozen=True)
class ByLag:
    """Kernels of the lag between two rows.

    tables: (n_kernels, n_rows), the value at each lag
    classes: (n_rows,). Only rows of one class covary, and those of class −1 not at all.
    """

    tables: Floats
    classes: Ints | None = None

    def covariance(self, variances: Floats, rows: slice, columns: slice) -> Floats:
        table, ticks = variances[0] @ self.tables, np.arange(self.tables.shape[1])
        down, across = np.abs(ticks[rows] - columns.start), np.abs(ticks[columns] - rows.start)
        return self._masked(linalg.toeplitz(table[down], table[across]), rows, columns)

    def diagonal(self, variances: Floats, rows: slice) -> Floats:
        counted = np.ones(self.tables.shape[1]) if self.classes is None else self.classes >= 0
        return np.asarray(variances[0] @ self.tables[:, 0] * counted[rows])

    def traces(self, weights: Floats) -> Floats:
        size = len(weights)
        padded = np.zeros((size, 2 * size))
        padded[:, :size] = weights
        self._masked(padded[:, :size], slice(0, size), slice(0, size))
        row, item = padded.strides
        sums = as_strided(padded, (size, size), (row + item, item)).sum(axis=0)
        sums[1:] *= 2
        return np.asarray(self.tables[None, :, :size] @ sums)

    def _masked(self, block: Floats, rows: slice, columns: slice) -> Floats:
        if self.classes is not None:
            own = self.classes.astype(np.int16)
            block *= np.where(own[rows] < 0, -2, own[rows])[:, None] == own[columns]
        return block


@dataclass(frozen=True)
class ByBasis:
    """Kernels on a small axis. There may be several independent blocks, such as one for a holiday.

    basis: sparse, (n_rows, n_blocks × n_places), the share of each row that lies at each place
    matrices: (n_kernels, n_places, n_places)
    """

    basis: Any
    matrices: Floats

    @cached_property
    def n_blocks(self) -> int:
        return int(self.basis.shape[1] // self.matrices.shape[1])

    def covariance(self, variances: Floats, rows: slice, columns: slice) -> Floats:
        return np.asarray(self.basis[columns] @ self._spread(variances, rows).T).T

    def diagonal(self, variances: Floats, rows: slice) -> Floats:
        return np.asarray(np.vecdot(self.basis[rows].toarray(), self._spread(variances, rows)))

    def traces(self, weights: Floats) -> Floats:
        places, own = self.matrices.shape[1], self.basis[: len(weights)].T.tocsr()
        half = own @ weights
        spans = (slice(first, first + places) for first in range(0, own.shape[0], places))
        inner = np.array([own[span] @ half[span].T for span in spans])
        return np.tensordot(inner, self.matrices, axes=([1, 2], [1, 2]))

    def _spread(self, variances: Floats, rows: slice) -> Floats:
        """Φ G, for these rows."""
        dense = self.basis[rows].toarray().reshape(-1, self.n_blocks, self.matrices.shape[1])
        spread = dense.swapaxes(0, 1) @ np.tensordot(variances, self.matrices, axes=1)
        return np.asarray(spread.swapaxes(0, 1).reshape(len(dense), -1))


def exponential(length: float) -> Shape:
    """A level that wanders and forgets: the Ornstein–Uhlenbeck process."""
    return lambda distances: _decay(distances / length)


def matern(length: float) -> Shape:
    """Matérn 3/2: a level that has a slope."""
    return lambda distances: (1 + 3**0.5 * distances / length) * _decay(3**0.5 * distances / length)


def bell(width: float) -> Shape:
    """The squared exponential, which is smooth."""
    return lambda distances: _decay(0.5 * (distances / width) ** 2)


def periodic(period: float, width: float) -> Shape:
    """A bell on a circle."""
    return lambda distances: bell(width)(period / np.pi * np.sin(np.pi * distances / period))


def product(one: Shape, other: Shape) -> Shape:
    """The kernel that is the product of two."""
    return lambda distances: one(distances) * other(distances)


def _decay(exponents: Floats) -> Floats:
    return np.where(exponents < NEGLIGIBLE, np.exp(-np.minimum(exponents, NEGLIGIBLE)), 0)
