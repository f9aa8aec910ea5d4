"""The one weighting and the one calibration, from the holdout.

Each choice is the mean of a grid, weighted by a prior and by the scaled quantile loss. Series share
their shocks and windows overlap, so the loss counts as far fewer forecasts than were made.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from quorumcast.basics.arrays import TINY, Floats, Ints
from quorumcast.basics.progress import Progress, share_of
from quorumcast.fitting.holdout import MAX_SERIES, SCORED, Forecasts, Holdout
from quorumcast.fitting.persistence import persistence_ratio
from quorumcast.forecasters.kinds import LEAST_EXPECTED
from quorumcast.forecasters.local import LOCAL, local_prior_weight
from quorumcast.forecasters.peer_seasons import PeerSeasons
from quorumcast.forecasters.protocol import Trained
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.blending import CALIBRATED_SCORES, calibrated
from quorumcast.forecasting.shared import JOINT, Evidence, Shared, frequency_of, last_time

GRID_STEPS = 10  # Weights are tried in tenths.
# The prior of the weights is Student's t about the expected ones, so that clear evidence prevails.
WEIGHT_SD, DEGREES_OF_FREEDOM = 0.15, 6
# A forecaster that is expected to have next to no weight takes part only if, alone, it has under
# this share of the others' loss. It is then expected to take what it saves.
CLEARLY_BETTER = 0.7
WIDTHS = np.geomspace(0.6, 2.5, 16)
WIDTH_SD = 0.1  # of a width's logarithm, in its prior
WILDEST = 20.0  # One forecast counts for at most so many mean losses.
LEAST_WEIGHT = 0.1  # In each series, a forecaster keeps at least this share of its pooled weight.
OWN_WINDOWS = 3  # A series needs so many held-out horizons for weights of its own.
# Networks of a series' own are tried on so many series. They must take this share off the loss,
# and more for each doubling of the series that would have to be given them.
TRIED_SERIES, OWN_GAIN, OWN_GAIN_BY_DOUBLING = 2, 0.005, 0.015
CHANCE_GAIN = 0.25  # Over the number of independent forecasts, this is a gain that luck gives.
# They are not tried where the others had plenty to learn from, and lead the smoothers clearly.
PLENTY_OF_ROWS, CLEAR_LEAD = 30_000, 0.8
SETTLED_CYCLES, SETTLED_ROWS = 4, 24  # A local ensemble needs these for its full weight.
_MIDDLE = np.abs(SCORED) <= CALIBRATED_SCORES[0]


def weigh(sample: Sample, trained: Sequence[Trained], progress: Progress | None) -> Shared:
    """Weigh the forecasters against the local ensembles, and calibrate their blend."""
    holdout, kinds = Holdout.of(sample), [type(each.forecaster) for each in trained]
    stand_ins = [each.stand_in for each in trained]
    forecasts = holdout.forecasts(stand_ins, False, MAX_SERIES, share_of(progress, 0, 2))
    prior = _expected(
        holdout,
        forecasts,
        [local_prior_weight(sample), *(kind.prior_weight(sample) for kind in kinds)],
    )
    richer = _with_own_networks(holdout, forecasts, prior, share_of(progress, 1, 2))
    forecasts = richer or forecasts
    judged = np.flatnonzero(forecasts.standing[0].any(axis=1))
    taking_part = np.flatnonzero(prior > 0)
    grid = _simplex(len(taking_part))
    losses = _losses(holdout, forecasts.only(taking_part), grid)
    pooled = _likeliest_weights(
        grid, losses[judged], holdout.independent(judged), prior[taking_part]
    )
    least = np.array([0, *(kind.least_weight(sample) for kind in kinds)])[taking_part]
    kept = pooled >= least

    def served(weights: Floats) -> Floats:
        return np.asarray(weights[kept] / weights[kept].sum())

    own = _series_weights(holdout, grid, losses, judged, pooled)
    final, times = forecasts.only(taking_part[kept]), [last_time(each) for each in sample.series]
    names = [LOCAL, *(kind.TAG for kind in kinds)]
    alone = dict(zip(names, _losses_alone(holdout, forecasts), strict=True))
    alone[JOINT] = _mean_losses(holdout, final, served(pooled)[None])[0]
    settled = min(max(SETTLED_CYCLES * sample.season, SETTLED_ROWS), int(sample.usual_length))
    return Shared(
        forecasters=tuple(trained[index - 1].forecaster for index in taking_part[kept][1:]),
        descriptors=sample.descriptors,
        peer_seasons=PeerSeasons.of(sample.series, sample.descriptors),
        frequency=frequency_of(sample.series[0]),
        season=sample.season,
        period=sample.period,
        seen_until=max((time for time in times if time is not None), default=None),
        weights=served(pooled),
        series_weights={key: served(weights) for key, weights in own.items()},
        settled_rows=settled,
        own_networks=richer is not None,
        widths=_widths(holdout, final, served(pooled), judged),
        persistence_ratio=persistence_ratio(holdout, final, served(pooled)),
        evidence=Evidence(
            len(np.unique(holdout.owner[judged])),
            sample.held_out,
            holdout.independent(judged),
            alone,
        ),
    )


def _expected(holdout: Holdout, forecasts: Forecasts, odds: Sequence[float]) -> Floats:
    """The prior weights, which are zero for those that take no part."""
    prior = np.array(odds) * forecasts.standing.any(axis=(1, 2))
    prior[0] = odds[0]
    prior /= prior.sum()
    for index in np.flatnonzero(prior[1:] < LEAST_EXPECTED) + 1:
        prior[index] = 0
        others, alone = _mean_losses(
            holdout, forecasts, np.array([prior, np.eye(len(prior))[index]])
        )
        if alone < CLEARLY_BETTER * others and forecasts.standing[index].any():
            share = 1 - alone / (CLEARLY_BETTER * others)
            prior *= 1 - share
            prior[index] = share
    return np.asarray(prior / prior.sum())


def _with_own_networks(
    holdout: Holdout, forecasts: Forecasts, prior: Floats, progress: Progress | None
) -> Forecasts | None:
    """The forecasts with networks in the local ensembles, if those earn their cost."""
    sample = holdout.sample
    own, joint = _mean_losses(holdout, forecasts, np.array([np.eye(len(prior))[0], prior]))
    beaten = sample.n_rows >= PLENTY_OF_ROWS and joint < CLEAR_LEAD * own
    if sample.header.options.preset == "fast" or beaten:
        return None
    local = holdout.forecasts((), True, TRIED_SERIES, progress)
    tried = local.standing[0].any(axis=1) & forecasts.standing[0].any(axis=1)
    plain = forecasts._replace(standing=forecasts.standing * tried[:, None])
    richer = plain._replace(quantiles=np.concatenate([local.quantiles, plain.quantiles[1:]]))
    others = np.append(0, prior[1:] / (prior[1:].sum() or 1))
    shares = np.linspace(0, 1, GRID_STEPS + 1)[:, None]
    blends = shares * np.eye(len(prior))[0] + (1 - shares) * others
    before, after = (min(_mean_losses(holdout, each, blends)) for each in (plain, richer))
    by_chance = CHANCE_GAIN / max(holdout.independent(np.flatnonzero(tried)), 1)
    needed = max(OWN_GAIN, by_chance) + OWN_GAIN_BY_DOUBLING * np.log2(sample.n_series)
    return richer if after < (1 - needed) * before else None


@cache
def _simplex(size: int) -> Floats:
    """(n_points, size): every set of weights on the grid."""
    points = np.array(list(product(range(GRID_STEPS + 1), repeat=size)))
    return np.asarray(points[points.sum(axis=1) == GRID_STEPS] / GRID_STEPS)


def _losses(holdout: Holdout, forecasts: Forecasts, grid: Floats) -> Floats:
    """(n_cuts, n_points), in which no single cut can decide."""
    counted = forecasts.standing[0] > 0
    each = [holdout.losses(forecasts.blend(weights), counted)[:, _MIDDLE] for weights in grid]
    losses = np.array(each).mean(axis=2).T
    limit = WILDEST * losses.sum(axis=0).min() / max(counted.any(axis=1).sum(), 1) + TINY
    return np.asarray(losses * (limit / np.maximum(losses.max(axis=1, keepdims=True), limit)))


def _mean_losses(holdout: Holdout, forecasts: Forecasts, grid: Floats) -> list[float]:
    """For each set of weights, the mean loss of a step."""
    steps = np.count_nonzero(holdout.weights * forecasts.standing[0])
    losses: list[float] = (_losses(holdout, forecasts, grid).sum(axis=0) / max(steps, 1)).tolist()
    return losses


def _losses_alone(holdout: Holdout, forecasts: Forecasts) -> list[float]:
    """Each forecaster's mean loss. One that spoke on some cuts only is judged by those."""
    each = np.eye(len(forecasts.standing))
    losses, spoke = _losses(holdout, forecasts, each), forecasts.standing.any(axis=2).T
    ratios = ((losses * spoke).sum(axis=0) + TINY) / (losses[:, 0] @ spoke + TINY)
    return [float(ratio) for ratio in ratios * _mean_losses(holdout, forecasts, each)[0]]


def _posterior(losses: Floats, count: float, log_prior: Floats) -> Floats:
    """Each point's share, with the loss (n_cuts, n_points) as an asymmetric Laplace likelihood."""
    total = losses.sum(axis=0) + TINY
    log_odds = log_prior - count * np.log(total / total.min())
    odds: Floats = np.exp(log_odds - log_odds.max())
    return np.asarray(odds / odds.sum())


def _likeliest_weights(grid: Floats, losses: Floats, count: float, expected: Floats) -> Floats:
    distances = ((grid - expected) ** 2).sum(axis=1) / (2 * WEIGHT_SD**2)
    power = (DEGREES_OF_FREEDOM + len(expected) - 1) / 2
    return _posterior(losses, count, -power * np.log1p(distances / DEGREES_OF_FREEDOM)) @ grid


def _series_weights(
    holdout: Holdout, grid: Floats, losses: Floats, judged: Ints, pooled: Floats
) -> dict[str, Floats]:
    """By key, the weights of those series that have enough evidence, drawn to the pooled ones."""
    sample, weights = holdout.sample, {}
    if sample.n_series > 1 and sample.held_out >= OWN_WINDOWS * holdout.truth.shape[1]:
        # No weight is negative, so the prior's own mean gives a weak forecaster more than it has.
        bias = _likeliest_weights(grid, losses, 0, pooled) - pooled
        for index in np.unique(holdout.owner[judged]).tolist():
            own = judged[holdout.owner[judged] == index]
            likeliest = _likeliest_weights(grid, losses[own], holdout.independent(own), pooled)
            weights[sample.series[index].key] = np.maximum(likeliest - bias, LEAST_WEIGHT * pooled)
    return weights


def _widths(holdout: Holdout, forecasts: Forecasts, weights: Floats, judged: Ints) -> Floats:
    """The factors of the blend's middle and of its tails. The first is the prior of the second."""
    blend, floor = forecasts.blend(weights), forecasts.floor[:, None, None]
    counted, logs = (forecasts.standing[0] > 0) & ~forecasts.rare[:, None], np.log(WIDTHS)
    stretched = (np.maximum(calibrated(blend, width, floor), floor) for width in WIDTHS.tolist())
    losses = np.stack([holdout.losses(each, counted) for each in stretched], axis=1)
    found = [0.0]
    for levels in (_MIDDLE, ~_MIDDLE):
        log_prior = -(((logs - found[-1]) / WIDTH_SD) ** 2) / 2
        own = losses[..., levels].sum(axis=2)
        found.append(float(_posterior(own, holdout.independent(judged), log_prior) @ logs))
    return np.exp(found[1:])
