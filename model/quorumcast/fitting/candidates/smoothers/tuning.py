"""Smoothers with every factor free, at the least multi-step error. This takes a long series."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import TINY, Floats, Ints
from quorumcast.committee.members.smoothers.smoothers import BLOCK, Scale, Smoothers
from quorumcast.fitting.candidates.smoothers.members import fit_smoothers
from quorumcast.fitting.candidates.smoothers.styles import Style
from quorumcast.fitting.context import FitContext

TUNED_STYLES = (
    Style(name="tuned, long memory", scale=Scale.EVERYTHING, memory=0.97),
    Style(name="tuned, medium memory", scale=Scale.EVERYTHING, memory=0.75),
    Style(name="tuned, short memory", scale=Scale.EVERYTHING, memory=0.45),
)
LIMITS = (-0.9, 0.998)  # of a zero or a pole
MOST_ROWS = 700_000  # of history, over all origins
# The zeros of the trend, the error and each season; the poles of the level and of those. They are
# moderate values, and a weak pull towards them settles what the data leave open.
START_ZEROS, START_SEASON_ZERO = (0.7, 0.3), 0.5
START_POLES, START_SEASON_POLE = (0.7, 0.6, 0.0), 0.4
TOLERANCE = 1e-3


def tune_smoothers(context: FitContext, warm_up: int) -> Smoothers:
    """Fit all constants of a few smoothers to one long series."""
    smoothers = fit_smoothers(context, TUNED_STYLES if context.seasons else TUNED_STYLES[:1])[0]
    origins = context.training.origins(
        warm_up, min(context.recipe.origins * 2 // 3, 1 + MOST_ROWS // smoothers.span)
    )
    tuned = [
        _tune(context, smoothers.only(np.array([index])), origins)
        for index in range(len(smoothers.names))
    ]
    zeros, poles = np.hstack([one.zeros for one in tuned]), np.hstack([one.poles for one in tuned])
    return replace(smoothers, zeros=zeros, poles=poles)


def _tune(context: FitContext, smoother: Smoothers, origins: Ints) -> Smoothers:
    """The level's zero stays at one."""
    from scipy.optimize import least_squares  # slow to import, and short series never get here

    steps = min(context.steps, 2 * BLOCK)
    rows, usable = context.training.ahead(origins, steps)
    levels = smoother.levels(context.batch.values)[0]
    remainder, line, profiles = smoother.decompose(context.batch.rows, levels, origins[None], steps)
    wanted = levels[:, :, rows] - line - sum(profiles)
    seasons = len(smoother.seasons)
    start = np.array(
        [*START_ZEROS, *[START_SEASON_ZERO] * seasons, *START_POLES, *[START_SEASON_POLE] * seasons]
    )

    def with_factors(free: Floats) -> Smoothers:
        zeros, poles = np.concatenate([[1], free]).reshape(2, 1, 1, -1)
        return replace(smoother, zeros=zeros, poles=poles)

    def misses(free: Floats) -> Floats:
        context.meter.tick()
        missed: Floats = (with_factors(free).extend(remainder, steps) - wanted)[0, 0] * usable[
            :, :, 0
        ]
        return missed

    by_step = np.abs(misses(start)).mean(axis=0)
    scale = np.sqrt(by_step * by_step.mean()) + TINY

    def residuals(free: Floats) -> Floats:
        return np.append(misses(free) / scale, np.sqrt(steps) * (free - start))

    found = least_squares(
        residuals,
        start,
        bounds=LIMITS,
        loss="soft_l1",
        ftol=TOLERANCE,
        max_nfev=context.recipe.search.epochs,
    )
    return with_factors(found.x)
