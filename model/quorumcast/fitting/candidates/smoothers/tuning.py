"""Smoothers with every factor free, at the least multi-step error. This takes a long series."""

from dataclasses import replace

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.members.smoothers.smoothers import BLOCK, MOST_ROWS, Scale, Smoothers
from quorumcast.fitting.candidates.smoothers.posterior import Style, fit_smoothers
from quorumcast.fitting.context import FitContext

STYLES = (
    Style(name="tuned, long memory", scale=Scale.EVERYTHING, memory=0.97),
    Style(name="tuned, medium memory", scale=Scale.EVERYTHING, memory=0.75),
    Style(name="tuned, short memory", scale=Scale.EVERYTHING, memory=0.45),
)
LIMITS = (-0.9, 0.998)  # of a zero or a pole


def tune_smoothers(context: FitContext, warm_up: int) -> Smoothers:
    smoothers = fit_smoothers(context, STYLES if context.seasons else STYLES[:1])[0]
    origins = context.training.origins(
        warm_up, min(context.recipe.origins * 2 // 3, 1 + MOST_ROWS // smoothers.span)
    )
    tuned = [
        _tune(context, smoothers.only(np.array([index])), origins)
        for index in range(len(smoothers.names))
    ]
    zeros, poles = np.vstack([one.zeros for one in tuned]), np.vstack([one.poles for one in tuned])
    return replace(smoothers, zeros=zeros, poles=poles)


def _tune(context: FitContext, smoother: Smoothers, origins: Ints) -> Smoothers:
    """The level's zero stays at one. A weak pull to the start settles what the data leave open."""
    from scipy.optimize import least_squares  # slow to import, and short series never get here

    steps = min(context.steps, 2 * BLOCK)
    rows, usable = context.training.ahead(origins, steps)
    levels = smoother.levels(context.training.values)[0]
    remainder, line, profiles = smoother.decompose(levels, origins, steps)
    wanted = levels[:, rows] - line - sum(profiles)
    seasons = len(smoother.seasons)
    start = np.array([0.7, 0.3, *[0.5] * seasons, 0.7, 0.6, 0, *[0.4] * seasons])

    def with_factors(free: Floats) -> Smoothers:
        zeros, poles = np.concatenate([[1], free]).reshape(2, 1, -1)
        return replace(smoother, zeros=zeros, poles=poles)

    def misses(free: Floats) -> Floats:
        context.tick()
        missed: Floats = (with_factors(free).extend(remainder, steps) - wanted)[0] * usable[:, :, 0]
        return missed

    by_step = np.abs(misses(start)).mean(axis=0)
    scale = np.sqrt(by_step * by_step.mean()) + 1e-300

    def residuals(free: Floats) -> Floats:
        return np.append(misses(free) / scale, np.sqrt(steps) * (free - start))

    found = least_squares(
        residuals,
        start,
        bounds=LIMITS,
        loss="soft_l1",
        ftol=1e-3,
        max_nfev=context.recipe.search.epochs,
    )
    return with_factors(found.x)
