"""The smoothers' constants.

A short series cannot pin a smoothing constant down, so each takes its posterior mean over a grid,
under a prior that favours slowly changing trends. The grid's filters do not depend on the series:
they are made once, and one matrix product tries them all.
"""

from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import TINY, Floats, Ints, as_single, slices
from quorumcast.committee.batch import pick
from quorumcast.committee.members.lags.network import Signals
from quorumcast.committee.members.smoothers.filters import impulse_response, toeplitz
from quorumcast.fitting.candidates.smoothers.styles import Style

GRID_ROWS = 256  # the grid is scored on this many of the newest rows
LEVEL_RATES = (0.02, 0.06, 0.12, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 1.0, 1.15)
TREND_RATES = (0.01, 0.05, 0.15, 0.4)
CORRELATIONS = (0.0, 0.25, 0.5, 0.75)
TREND_PENALTY = 5  # on the log prior for each unit of that rate; tuned on M1, M3 and tourism series
CACHED_VALUES = 150_000  # of innovations at once, to fit the processor's cache
SETTLING = 12  # one part in so many of the rows is not counted in the noise, as for lags


class _Grid(NamedTuple):
    """The first axis runs over the points of all styles, which `bounds` tell apart."""

    bounds: list[int]
    factors: Floats  # three zeros, then three poles
    log_prior: Floats
    filters: Signals  # from the remainder to the innovations
    starts: Signals  # the trace that an error in the starting level leaves in them


@lru_cache(maxsize=8)
def _grid(styles: tuple[Style, ...]) -> _Grid:
    points: list[tuple[float, ...]] = []
    bounds = [0]
    for style in styles:
        betas = TREND_RATES if style.damping else (0.0,)
        rhos = CORRELATIONS if style.correlated else (0.0,)
        points += product(LEVEL_RATES, betas, rhos, [style.damping])
        bounds.append(len(points))
    alpha, beta, rho, damping = np.array(points).T
    zeros = np.column_stack([np.ones_like(alpha), damping, rho])
    poles = np.column_stack([1 - alpha, damping * (1 - beta), np.zeros_like(rho)])
    filters = impulse_response(zeros, poles, (1, 1, 1), GRID_ROWS)
    log_prior = -TREND_PENALTY * beta - rho - (alpha > 1)
    single = np.array([filters, filters.cumsum(axis=1)], dtype=np.float32)  # ample for ranking
    return _Grid(bounds, np.hstack([zeros, poles]), log_prior, *single)


def posterior(
    remainders: Floats, lengths: Ints, styles: tuple[Style, ...], rare: bool
) -> tuple[Floats, Floats, Floats]:
    """Each style's mean zeros and poles, and its least innovation variance.

    remainders: (n_series, n_styles, n_rows), of which the last `lengths` are real

    The likelihood is Laplace's, so that one outlier does not set the constants. For `rare` demand
    it is Gauss's: there the outliers are the demand.
    """
    grid, remainders = _grid(styles), remainders[..., -GRID_ROWS:]
    width, firsts = remainders.shape[2], grid.bounds[:-1]
    rows = np.minimum(lengths, width)[:, None]
    unit = np.abs(remainders).max(axis=2) + TINY
    from_start = np.moveaxis(pick(remainders.mT, (np.arange(width) - rows) % width), 2, 1)
    scaled = (from_start / unit[:, :, None]).astype(np.float32)
    size = (grid.starts**2).cumsum(axis=1)[:, rows[:, 0] - 1].T
    error, variance = np.empty((2, *size.shape))
    for some in slices(len(rows), size.shape[1] * width, CACHED_VALUES):
        error[some], variance[some] = _errors(grid, scaled[some], rows[some], size[some], rare)
    score = grid.log_prior - (rows - 1) * np.log(error + TINY) - 0.5 * np.log(size)
    best = np.maximum.reduceat(score, firsts, axis=1).repeat(np.diff(grid.bounds), axis=1)
    odds = np.exp(score - best)[:, :, None]
    means = as_single(
        np.add.reduceat(odds * grid.factors, firsts, 1) / np.add.reduceat(odds, firsts, 1)
    )
    return means[..., :3], means[..., 3:], np.minimum.reduceat(variance, firsts, 1) * unit**2


def _errors(
    grid: _Grid, remainders: Signals, rows: Ints, size: Signals, rare: bool
) -> tuple[Signals, Signals]:
    """The norm of each point's innovations, at its best starting level, and their variance."""
    count, _, width = remainders.shape
    starts, time = grid.starts[:, :width], np.arange(width)
    innovations = np.empty((count, *starts.shape), dtype=np.float32)
    for style, (first, last) in enumerate(pairwise(grid.bounds)):
        np.matmul(
            grid.filters[first:last, :width],
            toeplitz(remainders[:, style]),
            out=innovations[:, first:last],
        )
    real = (time < rows).astype(np.float32)
    innovations -= starts * (np.matvec(innovations * starts, real) / size)[:, :, None]
    later = real * (time >= rows // SETTLING)
    squares = innovations * innovations
    error = np.sqrt(np.matvec(squares, real)) if rare else np.matvec(np.abs(innovations), real)
    return error, np.matvec(squares, later) / later.sum(axis=1, keepdims=True)
