"""Fitting smoothers to a series of any length.

A short series cannot pin a smoothing constant down, so each takes its posterior mean over a grid,
under a prior that favours slowly changing trends. The grid's filters do not depend on the series:
they are made once, and one matrix product tries them all.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.members.lags.network import Signals
from quorumcast.committee.members.smoothers.filters import impulse_response, toeplitz
from quorumcast.committee.members.smoothers.smoothers import Scale, Smoothers
from quorumcast.committee.transforms import RAW
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.seasons import less_phase_means

GRID_ROWS = 256  # the grid is scored on this many of the newest rows
NEIGHBOURS = 6  # harmonics on either side
LONG_SPAN, SPAN_CYCLES = 1_024, 8


@dataclass(frozen=True, kw_only=True)
class Style:
    """One way to carry a series on; see `Smoothers`. Styles differ where data cannot decide."""

    name: str
    scale: Scale
    memory: float
    drift: tuple[float, float] = (0.0, 0.0)
    damping: float = 0.0  # of a local trend; 0 for none
    correlated: bool = False


# Picked for the error of their plain mean on M1, M3 and tourism series outside the scoreboard.
STYLES = (
    Style(name="slope", scale=Scale.NOTHING, memory=0.7, drift=(0, 1)),
    Style(name="drift", scale=Scale.SEASONS, memory=0.5, drift=(1.3, -0.3)),
    Style(name="damped trend", scale=Scale.SEASONS, memory=0.8, damping=0.97),
    Style(name="half slope", scale=Scale.EVERYTHING, memory=0.5, drift=(0, 0.5), damping=0.85),
    Style(
        name="correlated errors",
        scale=Scale.EVERYTHING,
        memory=0.8,
        drift=(0, 0.5),
        correlated=True,
    ),
)


def fit_smoothers(
    context: FitContext, styles: tuple[Style, ...] = STYLES
) -> tuple[Smoothers, Floats]:
    """The smoothers, and the variance of each one's one-step error on its own scale."""
    values, seasons = context.training.values, context.seasons
    unset = np.zeros((len(styles), 3 + len(seasons)))
    smoothers = Smoothers(
        names=tuple(f"smoother: {style.name}" for style in styles),
        transform=context.curved[-1] if context.curved else RAW,
        scales=np.array([style.scale for style in styles], dtype=np.int64),
        seasons=seasons,
        zeros=unset,
        poles=unset,
        gains=(),
        memory=np.array([style.memory for style in styles]),
        drift=np.array([style.drift for style in styles], dtype=np.float64),
        effects=np.zeros((len(styles), len(context.spec.roles.known))),
        span=max(LONG_SPAN if len(values) > 200 else 232, SPAN_CYCLES * max(seasons, default=0)),
    )
    if smoothers.effects.size:
        smoothers = replace(smoothers, effects=input_effects(smoothers, values))
    levels = smoothers.levels(values)[0]
    smoothers = replace(smoothers, gains=seasonal_gains(levels[:, -smoothers.span :], seasons))
    parts = smoothers.decompose(levels, np.array([len(values)]), 0)
    zeros, poles = unset.copy(), unset.copy()
    zeros[:, :3], poles[:, :3], noise = _posterior(
        parts.remainder[:, 0, -GRID_ROWS:], styles, context.rare
    )
    return replace(smoothers, zeros=zeros, poles=poles), noise


def seasonal_gains(levels: Floats, seasons: tuple[int, ...]) -> tuple[Floats, ...]:
    """Shrink each harmonic of a profile by how much it scatters from cycle to cycle.

    A harmonic's own signal-to-noise ratio is itself noisy, so it is pooled with its neighbours'.
    """
    changes = levels[:, 1:] - levels[:, :-1]
    gains = []
    for season in seasons:
        cycles = changes.shape[1] // season
        harmonics = np.fft.rfft(changes[:, -cycles * season :].reshape(-1, cycles, season))
        mean = harmonics.sum(axis=1) / cycles
        power = np.abs(mean) ** 2
        scatter = (np.abs(harmonics - mean[:, None]) ** 2).sum(axis=1)
        noise = (scatter + _nearby_mean(scatter) / cycles) / (cycles**2 - 1)
        ratio = power / (noise + 1e-20 * power.max(axis=1, keepdims=True) + 1e-300)
        evidence = ratio**1.2 * _nearby_mean(ratio) ** 0.8
        gains.append(evidence / (evidence + 2.5))
        if season != seasons[-1]:
            profile = np.fft.irfft(mean * gains[-1], season)
            changes = changes - profile[:, np.arange(-changes.shape[1], 0) % season]
    return tuple(gains)


def _nearby_mean(values: Floats) -> Floats:
    """For each harmonic, the mean over those within `NEIGHBOURS` of it, but for the constant."""
    before, last = _neighbourhoods(values.shape[1])
    sums = np.zeros_like(values)
    np.add.accumulate(values[:, 1:], axis=1, out=sums[:, 1:])
    means: Floats = (sums.take(last, axis=1) - sums.take(before, axis=1)) / (last - before)
    return means


@lru_cache(maxsize=8)
def _neighbourhoods(count: int) -> tuple[Ints, Ints]:
    harmonics = np.arange(count)
    return np.maximum(harmonics - NEIGHBOURS - 1, 0), np.minimum(harmonics + NEIGHBOURS, count - 1)


def input_effects(smoothers: Smoothers, values: Floats) -> Floats:
    """Ridge regression on the changes that a line and the seasons do not explain."""
    members, known = smoothers.effects.shape
    drivers = values[:, -known:].T
    varies = np.ptp(drivers, axis=1) > 0
    per_unit = varies / np.where(varies, drivers.std(axis=1), 1)
    changes = np.diff(np.vstack([smoothers.levels(values)[0], drivers * per_unit[:, None]]))
    for season in (1, *smoothers.seasons):
        changes = less_phase_means(changes, season)
    targets, inputs = changes[:members], changes[members:]
    gram, moments = inputs @ inputs.T, inputs @ targets.T
    rough = np.linalg.solve(gram + 1e-6 * np.eye(known), moments)
    unexplained = (targets - rough.T @ inputs).var(axis=1) / (targets.var(axis=1) + 1e-300)
    ridge = 1e-6 + 2 * known * unexplained[:, None, None]
    slopes = np.linalg.solve(gram + ridge * np.eye(known), moments.T[:, :, None])
    effects: Floats = slopes[:, :, 0] * per_unit
    return effects


class _Grid(NamedTuple):
    """The first axis runs over the points of all styles, which `bounds` tell apart."""

    bounds: list[int]
    factors: Floats  # three zeros, then three poles
    log_prior: Floats
    filters: Signals  # from the remainder to the innovations
    starts: Signals  # the trace that an error in the starting level leaves in them


@lru_cache(maxsize=8)
def _grid(styles: tuple[Style, ...]) -> _Grid:
    alphas = (0.02, 0.06, 0.12, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 1.0, 1.15)
    points: list[tuple[float, ...]] = []
    bounds = [0]
    for style in styles:
        betas = (0.01, 0.05, 0.15, 0.4) if style.damping else (0.0,)
        rhos = (0.0, 0.25, 0.5, 0.75) if style.correlated else (0.0,)
        points += product(alphas, betas, rhos, [style.damping])
        bounds.append(len(points))
    alpha, beta, rho, damping = np.array(points).T
    zeros = np.column_stack([np.ones_like(alpha), damping, rho])
    poles = np.column_stack([1 - alpha, damping * (1 - beta), np.zeros_like(rho)])
    filters = impulse_response(zeros, poles, (1, 1, 1), GRID_ROWS)
    log_prior = -5 * beta - rho - (alpha > 1)
    single = np.array([filters, filters.cumsum(axis=1)], dtype=np.float32)  # ample for ranking
    return _Grid(bounds, np.hstack([zeros, poles]), log_prior, *single)


def _posterior(
    remainders: Floats, styles: tuple[Style, ...], rare: bool
) -> tuple[Floats, Floats, Floats]:
    """Each style's mean zeros and poles, and its least innovation variance.

    The likelihood is Laplace's, so that one outlier does not set the constants. For `rare` demand
    it is Gauss's: there the outliers are the demand.
    """
    grid, rows = _grid(styles), remainders.shape[1]
    firsts, starts = grid.bounds[:-1], grid.starts[:, :rows]
    innovations = np.empty_like(starts)
    unit = np.abs(remainders).max(axis=1) + 1e-300
    matrices = toeplitz((remainders / unit[:, None]).astype(np.float32))
    for (first, last), matrix in zip(pairwise(grid.bounds), matrices, strict=True):
        np.matmul(grid.filters[first:last, :rows], matrix, out=innovations[first:last])
    size = np.vecdot(starts, starts)
    innovations -= starts * (np.vecdot(innovations, starts) / size)[:, None]
    error = np.linalg.norm(innovations, 2 if rare else 1, axis=1).astype(np.float64) + 1e-300
    score = grid.log_prior - (rows - 1) * np.log(error) - 0.5 * np.log(size)
    odds = np.exp(score - np.maximum.reduceat(score, firsts).repeat(np.diff(grid.bounds)))[:, None]
    means = np.add.reduceat(odds * grid.factors, firsts) / np.add.reduceat(odds, firsts)
    later = innovations[:, rows // 12 :]  # the rows that an autoregression would be judged on
    noise = np.minimum.reduceat(np.vecdot(later, later), firsts) * unit**2 / later.shape[1]
    return means[:, :3], means[:, 3:], noise
