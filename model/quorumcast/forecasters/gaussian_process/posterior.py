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

from quorumcast.basics.arrays import Floats, Ints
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
    inverse: Floats = linalg.lapack.dtrtri(upper, overwrite_c=True)[0].T
    return inverse


@dataclass(frozen=True)
class Fit:
    """One series, conditioned on its rows.

    whitened: A, with the inputs' features first. root: the Cholesky factor of M. weights: β.
    residual: z − Aβ, so that C⁻¹u = L⁻ᵀ residual
    scale: the factor of C that makes the rows likeliest
    """

    whitened: Floats
    root: Floats
    weights: Floats
    residual: Floats
    scale: float


def condition(
    series: Sequence[Observations], inverse: Floats, variances: Variances, extra: Floats
) -> list[Fit]:
    """`extra` (n_series, n_rows) is the noise that odd rows have beside the others'."""
    size = len(inverse)
    stacked = [np.column_stack([each.u, each.features[:size]]) for each in series]
    ends = np.cumsum([each.shape[1] for each in stacked])[:-1]
    fits = []
    for each, own, noise in zip(
        series, np.split(inverse @ np.hstack(stacked), ends, axis=1), extra, strict=True
    ):
        rows: Ints = np.flatnonzero(~each.seen | (noise > 0))
        of_rows = each.seen[rows] / np.where(each.seen[rows], noise[rows], 1)
        precisions = np.concatenate([1 / variances[INPUTS].ravel()[each.groups], of_rows])
        z, whitened = own[:, 0], np.hstack([own[:, 1:], inverse[:, rows]])
        root = np.linalg.cholesky(whitened.T @ whitened + np.diag(precisions))
        weights = linalg.cho_solve((root, True), z @ whitened, check_finite=False)
        residual = z - whitened @ weights
        squares = residual @ residual + precisions @ weights**2
        fits.append(Fit(whitened, root, weights, residual, squares / max(each.seen.sum() - 1, 1)))
    return fits


def left_out_errors(fits: Sequence[Fit], inverse: Floats, precision: Floats) -> Floats:
    """(n_series, n_rows): about how far each row lies from what the others expect, in deviations.

    precision: the diagonal of K⁻¹
    """
    solved = np.array([fit.residual for fit in fits]) @ inverse
    scales = np.array([fit.scale for fit in fits])[:, None]
    return np.asarray(solved / np.sqrt(precision * scales + 1e-300))


def extra_noise(errors: Floats, precision: Floats) -> Floats:
    """The noise that brings each odd row's error back to `ODD` deviations, and then some."""
    return np.asarray(np.maximum((errors / ODD) ** 4 - 1, 0) / precision)
