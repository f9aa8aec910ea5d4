"""Conditioning on many series with one factorisation.

Series on one grid share the calendar's covariance K = L Lᵀ. What is a series' own has low rank:

    C = K + F Λ Fᵀ

F holds the features of its inputs, and a unit vector for each row that is missing (with an infinite
variance) or odd (with a large one). With z = L⁻¹u and A = L⁻¹F, the weights of F have the precision
M = AᵀA + Λ⁻¹ and the mean β = M⁻¹Aᵀz (Rasmussen and Williams 2006, section 2.7). The leading block
of L⁻¹ is that of a shorter grid, so one factor also serves every earlier origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.committee.batch import pick
from quorumcast.forecasters.gaussian_process.grid import Part
from quorumcast.forecasters.gaussian_process.observations import Observations

Variances = dict[str, Floats]  # by part, (n_blocks, n_kernels); and those of the inputs
INPUTS = "inputs"
MEAN_VARIANCE = 10.0  # That of a series' constant mean, which is as good as unknown.
JITTER = 1e-8  # The least noise, as a share of the whole variance, which keeps K invertible.
ODD = 2.5  # A row whose leave-one-out error passes so many deviations gets more noise.


def covariance(parts: Sequence[Part], variances: Variances, rows: slice, columns: slice) -> Floats:
    """A block of these parts' share of K."""
    total = np.zeros((rows.stop - rows.start, columns.stop - columns.start))
    for part in parts:
        total += part.family.covariance(variances[part.name], rows, columns)
    return total


def inverse_factor(parts: Sequence[Part], variances: Variances, size: int) -> Floats:
    """L⁻¹ for the first `size` rows of a grid."""
    matrix = covariance(parts, variances, slice(0, size), slice(0, size))
    matrix += MEAN_VARIANCE
    matrix.flat[:: size + 1] *= 1 + JITTER
    # The transposes give LAPACK its own order of elements, so that it copies nothing.
    upper = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    # Columns are kept in one piece, as each series picks those of its missing rows.
    return np.asfortranarray(linalg.lapack.dtrtri(upper, overwrite_c=True)[0].T)


@dataclass(frozen=True)
class Posterior:
    """A batch of series, conditioned on their rows. Series are the first axis.

    whitened: Aᵀ, with the inputs' features first, and padded with zeros
    precision: M. weights: β.
    residual: z − Aβ. solved: C⁻¹u, which is L⁻ᵀ times that.
    scale: the factor of C that makes the rows likeliest
    """

    whitened: Floats
    precision: Floats
    weights: Floats
    residual: Floats
    solved: Floats
    scale: Floats

    def left_out_errors(self, diagonal: Floats) -> Floats:
        """About how far each row lies from what the others expect, in deviations.

        diagonal: that of K⁻¹
        """
        return np.asarray(self.solved / np.sqrt(diagonal * self.scale[:, None] + TINY))


def whiten(series: Observations, inverse: Floats) -> Floats:
    """The target and the inputs' features times L⁻¹: (n_series, 1 + n_features, n_rows)."""
    stack = np.concatenate([series.u[:, None], series.features[:, :, : len(inverse)]], axis=1)
    return np.asarray(stack.reshape(-1, len(inverse)) @ inverse.T).reshape(stack.shape)


def condition(
    series: Observations, white: Floats, inverse: Floats, variances: Variances, extra: Floats
) -> Posterior:
    """The posterior of the weights of F.

    white: as `whiten` gives it
    extra: (n_series, n_rows), the noise that odd rows have beside the others'
    """
    special = ~series.seen | (extra > 0)
    rows = np.argsort(~special, axis=1, kind="stable")[:, : special.sum(axis=1).max()]
    used, noise = pick(special, rows), pick(extra, rows)
    # A missing row's weight is free. One that only pads the batch has a zero column and stays zero.
    of_rows = pick(series.seen, rows) / np.where(noise > 0, noise, 1)
    priors = np.hstack([1 / variances[INPUTS].ravel()[series.groups], of_rows])
    z, whitened = white[:, 0], np.concatenate([white[:, 1:], inverse.T[rows]], axis=1)
    whitened[:, series.groups.shape[1] :][~used] = 0
    precision = whitened @ whitened.mT
    np.einsum("sii->si", precision)[:] += priors
    weights = np.linalg.solve(precision, whitened @ z[:, :, None])[:, :, 0]
    residual = z - np.vecmat(weights, whitened)
    squares = np.vecdot(residual, residual) + np.vecdot(priors, weights**2)
    scale = squares / np.maximum(series.counts - 1, 1)
    return Posterior(whitened, precision, weights, residual, residual @ inverse, scale)


def extra_noise(errors: Floats, diagonal: Floats) -> Floats:
    """The noise that brings each odd row's error back to `ODD` deviations, and then some."""
    return np.asarray(np.maximum(np.square(np.square(errors / ODD)) - 1, 0) / diagonal)
