"""Fitting smoothers to a batch of series of any length."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.committee.members.smoothers.smoothers import Smoothers
from quorumcast.committee.regressors import categories_of, regressors, sources
from quorumcast.committee.transforms import RAW
from quorumcast.fitting.candidates.smoothers.posterior import posterior
from quorumcast.fitting.candidates.smoothers.profiles import seasonal_gains
from quorumcast.fitting.candidates.smoothers.styles import RARE_STYLES, STYLES, Style
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.effects import input_effects

# The most rows that a smoother reads: for a short series, for a long one, and in seasons.
SHORT_SPAN, LONG_SPAN, SPAN_CYCLES = 232, 1_024, 8
SHORT = 200  # rows
# Shared networks read the years before. This still shows the cleaning last year's steps.
SPAN_BESIDE_SHARED = 448
WARM_UP, WARM_UP_CYCLES = 24, 3  # rows and seasons, after which a smoother's errors are typical


def fit_smoothers(
    context: FitContext, styles: tuple[Style, ...] = STYLES
) -> tuple[Smoothers, Floats]:
    """The smoothers, and the variance of each one's one-step error on its own scale."""
    batch, seasons, categories = context.batch, context.seasons, categories_of(context.spec.roles)
    styles = RARE_STYLES if context.rare else styles
    unset = np.zeros((len(batch), len(styles), 3 + len(seasons)))
    long_span = SPAN_BESIDE_SHARED if context.spec.beside_shared else LONG_SPAN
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
        effects=np.zeros((len(batch), len(styles), len(sources(categories)[0]))),
        categories=categories,
        span=max(
            long_span if batch.width > SHORT else SHORT_SPAN, SPAN_CYCLES * max(seasons, default=0)
        ),
    )
    if smoothers.effects.size:
        drivers, levels = regressors(batch.values, categories), smoothers.levels(batch.values)[0]
        effects, _ = input_effects(levels, drivers, batch.present[:, :-1], seasons)
        smoothers = replace(smoothers, effects=effects)
    levels, read = smoothers.levels(batch.values)[0], slice(-smoothers.span, None)
    smoothers = replace(
        smoothers, gains=seasonal_gains(levels[:, :, read], batch.present[:, read], seasons)
    )
    remainder = smoothers.decompose(batch.rows, levels, batch.rows.origin, 0).remainder[:, :, 0]
    zeros, poles = unset.copy(), unset.copy()
    zeros[..., :3], poles[..., :3], noise = posterior(
        remainder, batch.lengths, styles, context.rare
    )
    return replace(smoothers, zeros=zeros, poles=poles), noise


def smoother_warm_up(rows: Ints, seasons: tuple[int, ...]) -> Ints:
    """The rows that smoothers need before their errors are typical, in series of `rows`."""
    season = max(seasons, default=0)
    settled = np.maximum(
        np.minimum(rows // 3, WARM_UP), np.minimum(WARM_UP_CYCLES * season, rows // 2)
    )
    return np.asarray(np.maximum(settled, max(season + 1, 2)))
