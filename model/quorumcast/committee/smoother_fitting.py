"""Fitting smoothers: a posterior over a shared grid, refined on multi-step error if data allow.

A short series cannot pin a smoothing constant down, so each takes its posterior mean under a
prior that favours slowly changing trends. The grid's filters do not depend on the series: they
are made once, and one matrix product tries them all.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np

from quorumcast.committee.knobs import X
from quorumcast.committee.smoothers import (
    BLOCK,
    Smoothers,
    impulse_response,
    integrator,
    toeplitz,
)
from quorumcast.committee.study import Study
from quorumcast.committee.task import Floats
from quorumcast.committee.transforms import RAW

GRID_ROWS = 256  # the grid is scored on this many of the newest rows
SHORTEST_SPAN, SPAN_CYCLES = 1_024, 8


@dataclass(frozen=True, kw_only=True)
class Style:
    """One way to carry a series on. They differ where short data cannot decide."""

    name: str
    curved: bool = False  # on the log scale, if that suits the target
    drift: tuple[float, float] = (0.0, 0.0)
    damping: float = 0.0  # of a local trend; 0 for none
    memory: float = 1.0
    correlated: bool = False


STYLES = (
    Style(name="drift", drift=(1, 0), memory=0.55),
    Style(name="half slope, damped trend", curved=True, drift=(0, 0.5), damping=0.85, memory=0.55),
    Style(
        name="half slope", curved=True, drift=(0, 0.5), damping=0.85, memory=0.8, correlated=True
    ),
    Style(name="slope", drift=(0, 1), memory=0.7),
    Style(name="damped trend", damping=0.97, memory=0.8),
)
TUNED_STYLES = (
    Style(name="tuned, long memory", curved=True, memory=0.97),
    Style(name="tuned, short memory", curved=True, memory=0.7),
)


def fit_smoothers(study: Study, styles: tuple[Style, ...] = STYLES) -> tuple[Smoothers, Floats]:
    """The smoothers, and the variance of each one's one-step error on its own scale."""
    values, seasons = study.sample.values[-study.longest_record :], study.seasons
    curved = study.curved[-1] if study.curved else RAW
    unset = np.zeros((len(styles), 3 + len(seasons)))
    smoothers = Smoothers(
        names=tuple(f"smoother: {style.name}" for style in styles),
        transforms=tuple(curved if style.curved else RAW for style in styles),
        seasons=seasons,
        zeros=unset,
        poles=unset,
        gains=(),
        memory=np.array([style.memory for style in styles]),
        drift=np.array([style.drift for style in styles], dtype=np.float64),
        effects=np.zeros((len(styles), len(study.task.roles.known))),
        span=max(min(SHORTEST_SPAN, 2 * len(values)), SPAN_CYCLES * max(seasons, default=12)),
    )
    if smoothers.effects.size:
        smoothers = replace(smoothers, effects=_input_effects(smoothers, values))
    levels = smoothers.levels(values)[0]
    smoothers = replace(smoothers, gains=seasonal_gains(levels[:, -smoothers.span :], seasons))
    remainder = smoothers.decompose(levels, np.array([len(values)]), 0)[0][:, 0, -GRID_ROWS:]
    zeros, poles, noise = unset.copy(), unset.copy(), np.empty(len(styles))
    for index, style in enumerate(styles):
        zeros[index, :3], poles[index, :3], noise[index] = _posterior(remainder[index], style)
    return replace(smoothers, zeros=zeros, poles=poles), noise


def tune_smoothers(study: Study, warm_up: int) -> Smoothers:
    """Smoothers with every factor free, at the least multi-step error. It takes a long series."""
    from scipy.optimize import least_squares  # slow to import, and short series never get here

    smoothers = fit_smoothers(study, TUNED_STYLES[: 2 if study.seasons else 1])[0]
    origins = study.sample.origins(warm_up, study.recipe.origins * 2 // 3)
    steps = min(study.steps, 2 * BLOCK)
    rows, usable = study.sample.ahead(origins, steps)
    levels = smoothers.levels(study.sample.values)[0]
    blocks = -(-steps // BLOCK)
    remainders, bases = smoothers.decompose(levels, origins, steps)
    factors = len(smoothers.periods)
    start = np.array([0.6, 0.7, 0.3, *[0.5] * (factors - 3), 0.7, 0.6, 0, *[0.4] * (factors - 3)])

    def with_factors(one: Smoothers, free: Floats) -> Smoothers:
        zeros = np.concatenate([[1], free[1:factors]])
        return replace(one, zeros=zeros[None], poles=free[None, factors:])

    def errors(free: Floats, index: int, scale: Floats | float) -> Floats:
        study.tick()
        one = with_factors(smoothers.only(np.array([index])), free)
        ahead = one.extend(remainders[index, None], blocks)[0, :, :steps] + bases[index]
        misses = (ahead - levels[index, rows]) * usable[:, :, 0] / scale
        return np.concatenate([misses.ravel(), np.sqrt(steps) * (free - start)])

    tuned = []
    for index in range(len(levels)):
        first = np.abs(errors(start, index, 1.0)[: rows.size]).reshape(rows.shape).mean(axis=0)
        scale = np.sqrt(first * first.mean()) + 1e-300
        found = least_squares(
            errors,
            start,
            bounds=(-0.9, 0.998),
            loss="soft_l1",
            ftol=1e-3,
            max_nfev=study.recipe.search.epochs,
            args=(index, scale),
        )
        tuned.append(with_factors(smoothers, found.x))
    zeros, poles = np.vstack([one.zeros for one in tuned]), np.vstack([one.poles for one in tuned])
    return replace(smoothers, zeros=zeros, poles=poles)


def _input_effects(smoothers: Smoothers, values: Floats) -> Floats:
    """Ridge regression on the changes that a line and the seasons do not explain."""
    members, known = smoothers.effects.shape
    columns = np.vstack([smoothers.levels(values)[0], values[:, -known:].T])
    spread = columns[members:].std(axis=1)
    varies = np.ptp(columns[members:], axis=1) > 0
    columns[members:] *= (varies / np.where(varies, spread, 1))[:, None]
    changes = np.diff(columns)
    for season in (1, *smoothers.seasons):
        phase = np.arange(changes.shape[1]) % season
        changes -= (
            np.array([np.bincount(phase, own) for own in changes])[:, phase]
            / np.bincount(phase)[phase]
        )
    targets, inputs = changes[:members], changes[members:]
    gram, moments = inputs @ inputs.T, inputs @ targets.T
    rough = np.linalg.solve(gram + 1e-6 * np.eye(known), moments)
    unexplained = ((targets - rough.T @ inputs).var(axis=1) / (targets.var(axis=1) + 1e-300)).mean()
    slopes = np.linalg.solve(gram + (1e-9 + 2 * known * unexplained) * np.eye(known), moments)
    effects: Floats = slopes.T * varies / np.where(varies, spread, 1)
    return effects


def seasonal_gains(levels: Floats, seasons: tuple[int, ...]) -> tuple[Floats, ...]:
    """Shrink each harmonic of a profile by how much it varies from cycle to cycle (Wiener)."""
    changes = levels[:, 1:] - levels[:, :-1]
    gains = []
    for season in seasons:
        cycles = changes.shape[1] // season
        by_cycle = changes[:, -cycles * season :].reshape(len(levels), cycles, season)
        harmonics = np.fft.rfft(by_cycle)
        mean = harmonics.mean(axis=1)
        power = np.abs(mean) ** 2
        scatter = (np.abs(harmonics - mean[:, None]) ** 2).sum(axis=1)
        pooled = scatter[:, 1:].mean(axis=1, keepdims=True)
        noise = (scatter + X.pool * pooled / cycles) / (
            max(cycles - 1, 0.5) + X.pool * (cycles - 1) / cycles
        ) / cycles + 1e-300
        ratio = power / noise
        overall = ratio[:, 1:].mean(axis=1, keepdims=True)
        ratio = ratio**X.own * overall ** (1 - X.own)
        gain = (
            np.clip(1 - X.shr / np.maximum(ratio, 1e-9), 0, 1)
            if X.js
            else ratio**2 / (ratio**2 + X.shr)
        )
        gains.append(gain)
        profile = np.fft.irfft(mean * gain, season)
        changes = changes - profile[:, np.arange(-changes.shape[1], 0) % season]
    return tuple(gains)


@lru_cache(maxsize=32)
def _grid(damping: float, correlated: bool) -> tuple[Floats, Floats, Floats, Floats]:
    """Zeros, poles, log prior and innovation filter of each grid point."""
    alphas = (0.02, 0.06, 0.12, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 1.0, 1.15)
    betas = (0.01, 0.04, 0.1, 0.25, 0.5) if damping else (0.0,)
    rhos = (0.0, 0.25, 0.5, 0.75) if correlated else (0.0,)
    alpha, beta, rho = np.array(list(product(alphas, betas, rhos))).T
    zeros = np.column_stack([np.ones_like(alpha), np.full_like(alpha, damping), rho])
    poles = np.column_stack([1 - alpha, damping * (1 - beta), np.zeros_like(rho)])
    prior = -X.pb * beta - X.pr * rho + X.pa * np.log(alpha) - X.p1 * (alpha > 1)
    return zeros, poles, prior, impulse_response(zeros, poles, (1, 1, 1), GRID_ROWS)


def _posterior(remainder: Floats, style: Style) -> tuple[Floats, Floats, float]:
    """The posterior mean zeros and poles, and the least innovation variance."""
    zeros, poles, prior, filters = _grid(style.damping, style.correlated)
    rows = len(remainder)
    innovations = filters[:, :rows] @ toeplitz(remainder[None])[0]
    start = filters[:, :rows].cumsum(axis=1)  # the trace of an error in the starting level
    size = np.vecdot(start, start)
    error = np.vecdot(innovations, innovations) - np.vecdot(innovations, start) ** 2 / size
    error = np.maximum(error, 1e-300)
    score = prior - 0.5 * X.temp * ((rows - 1) * np.log(error) + np.log(size))
    weights = np.exp(score - score.max())
    weights /= weights.sum()
    return weights @ zeros, weights @ poles, float(error.min()) / rows
