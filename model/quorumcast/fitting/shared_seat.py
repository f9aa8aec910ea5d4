"""Calibrating the shared networks, and seating them against the series' own members.

Both sides forecast the held-out rows of a sample of series, having been fitted to the rows before.
Each choice is the mean of a grid, weighted by a prior and by the scaled quantile loss. Series share
their shocks and windows overlap, so the loss counts as far fewer forecasts than were made.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.arrays import Floats, blocks
from quorumcast.committee.members.shared.network import LEVEL_SCORES, LEVELS, MEDIAN
from quorumcast.committee.members.shared.networks import SharedNetworks, widened
from quorumcast.fitting.shared_trial import MOST_SERIES, Trial, held_out_cuts
from quorumcast.forecasting.panels import panel_of
from quorumcast.forecasting.shared import (
    STEP_COST,
    VALUES_AT_ONCE,
    Evidence,
    Shared,
    frequency_of,
    last_time,
)
from quorumcast.forecasting.shared_plan import SharedPlan, TrainedNetwork
from quorumcast.progress import Progress, share_of

SHARES = np.linspace(0, 1, 21)
# The share that is expected before the evidence: more, the more rows there were to learn from.
PRIOR_ROWS, PRIOR_SHARES = (10_000, 150_000), (0.2, 0.6)
DATED_PRIOR = 0.3  # more for days and hours, whose calendar only the networks can read
SHARE_DOUBT = 0.15
WIDTHS = np.geomspace(0.6, 2.5, 16)
WIDTH_DOUBT = 0.1  # of a width's logarithm
WILDEST = 20.0  # mean losses, beyond which one forecast counts no further
OWN_DOUBT = 0.15  # of one series' seat about the pooled one
OWN_WINDOWS = 3  # that a series needs for a seat of its own
# Own networks are tried on so many series. They must take this share off the loss, and more
# for each doubling of the series that would have to be given them.
TRIED_SERIES, OWN_GAIN, OWN_GAIN_BY_DOUBLING = 2, 0.005, 0.015
# They are not tried where the networks had plenty to learn from, and lead the smoothers clearly.
PLENTY_OF_ROWS, CLEAR_LEAD = 30_000, 0.8
MOST_SYNERGY = 0.1
SETTLED_CYCLES, SETTLED_ROWS = 4, 24


def settle(
    plan: SharedPlan, trained: Sequence[TrainedNetwork], progress: Progress | None
) -> Shared:
    trial = Trial.of(plan, held_out_cuts(plan))
    encoding = replace(plan.encoding, effects=plan.earlier_effects)
    stand_ins = SharedNetworks(encoding, tuple(t.stand_in for t in trained), np.ones(len(LEVELS)))
    widths, quantiles, persistence = _calibrate(trial, stand_ins)
    losses, own_networks = _against_own_members(trial, quantiles, progress)
    judged = np.flatnonzero(np.isfinite(losses[:, 0]))
    share = _likeliest(
        SHARES, losses[judged], trial.forecasts(judged), _prior_share(plan), SHARE_DOUBT
    )
    mean = losses[judged].sum(axis=0) / max(np.count_nonzero(trial.weights[judged]), 1)
    season, times = encoding.geometry.season, [last_time(each) for each in plan.series]
    return Shared(
        networks=SharedNetworks(plan.encoding, tuple(t.network for t in trained), widths),
        traits=plan.traits,
        frequency=frequency_of(plan.series[0]),
        seen_until=max((time for time in times if time is not None), default=None),
        share=share,
        shares=_own_shares(trial, losses, share),
        settled_rows=min(
            max(SETTLED_CYCLES * season, SETTLED_ROWS),
            int(np.median([each.length for each in plan.series])),
        ),
        own_networks=own_networks,
        persistence=persistence,
        synergy=_synergy(mean),
        evidence=Evidence(
            n_series=len(np.unique(trial.owner[judged])),
            held_out_rows=plan.held_out,
            forecasts=trial.forecasts(judged),
            own_loss=float(mean[0]),
            shared_loss=float(mean[-1]),
            joint_loss=float(np.interp(share, SHARES, mean)),
            batches=sum(each.batches for each in trained) // len(trained),
        ),
    )


def _against_own_members(
    trial: Trial, shared: Floats, progress: Progress | None
) -> tuple[Floats, bool]:
    """The losses of `_blends`, and whether the own members in them include networks."""
    plan = trial.plan
    losses = _blends(trial, trial.own(False, MOST_SERIES, share_of(progress, 0, 2)), shared)
    own_loss, shared_loss = np.nansum(losses, axis=0)[[0, -1]]
    plenty = sum(each.length for each in plan.series) >= PLENTY_OF_ROWS
    beaten = (
        plenty and shared_loss < CLEAR_LEAD * own_loss and not plan.header.layout.roles.past_inputs
    )
    if beaten or plan.header.options.preset == "fast":
        return losses, False
    richer = _blends(trial, trial.own(True, TRIED_SERIES, share_of(progress, 1, 2)), shared)
    tried = np.isfinite(richer[:, 0]) & np.isfinite(losses[:, 0])
    needed = OWN_GAIN + OWN_GAIN_BY_DOUBLING * np.log2(plan.n_series)
    earned = bool(richer[tried].sum(0).min() < (1 - needed) * losses[tried].sum(0).min())
    return (richer if earned else losses), earned


def _synergy(losses: Floats) -> float:
    apart = (losses[0] + losses[-1]) / 2 + 1e-300
    return float(np.clip(1 - losses[len(losses) // 2] / apart, 0, MOST_SYNERGY))


def _prior_share(plan: SharedPlan) -> float:
    rows, calendar = sum(each.length for each in plan.series), plan.series[0].calendar
    share = float(np.interp(np.log(rows), np.log(PRIOR_ROWS), PRIOR_SHARES))
    by_day = calendar is not None and calendar.frequency.unit in ("day", "clock")
    return share + DATED_PRIOR * by_day


def _calibrate(trial: Trial, networks: SharedNetworks) -> tuple[Floats, Floats, float]:
    """The width of each level, the quantiles with those widths, and the errors' persistence."""
    window, parts = networks.encoding.geometry.window, []
    for some in blocks(len(trial.past), window + STEP_COST * trial.truth.shape[1], VALUES_AT_ONCE):
        panel = panel_of(trial.past[some], trial.plan.traits, trial.futures[some], window)
        features, frame = networks.describe(panel)
        parts.append((frame, networks.output(features)))

    def quantiles(widths: Floats) -> Floats:
        return np.concatenate([frame.restore(widened(output, widths)) for frame, output in parts])

    losses = np.stack([trial.losses(quantiles(np.array(width))) for width in WIDTHS], axis=1)
    widths, count = np.ones(len(LEVELS)), trial.forecasts(np.arange(len(trial.owner)))
    tails, prior = np.abs(LEVEL_SCORES) > 1.5, 0.0
    for levels in (~tails, tails):
        own = losses[..., levels].sum(axis=2)
        prior = _likeliest(np.log(WIDTHS), own, count, prior, WIDTH_DOUBT)
        widths[levels] = np.exp(prior)
    found = quantiles(widths)
    signs = np.sign(trial.truth - found[..., MEDIAN]) * (trial.weights > 0)
    pairs = signs[:, 1:] * signs[:, :-1]
    # For normal errors, the mean product of the signs is (2 / π) arcsin of the correlation.
    persistence = np.sin(np.pi / 2 * pairs.sum() / (np.count_nonzero(pairs) + 10))
    return widths, found, float(np.clip(persistence, 0, 0.98))


def _blends(trial: Trial, own: Floats, shared: Floats) -> Floats:
    """The loss of each cut at each of `SHARES`. NaN where the own members had no forecast."""
    each = [trial.losses(own + share * (shared - own)).mean(axis=1) for share in SHARES]
    losses = np.stack(each, axis=1)
    worst = losses.max(axis=1, keepdims=True)
    limit = WILDEST * np.mean(losses[:, -1]) + 1e-300
    return np.asarray(losses * (limit / np.maximum(worst, limit)))


def _likeliest(grid: Floats, losses: Floats, count: float, prior: float, doubt: float) -> float:
    """The posterior mean, with the loss (n_cuts, n_grid) as an asymmetric Laplace likelihood."""
    total = losses.sum(axis=0) + 1e-300
    odds = -count * np.log(total / total.min()) - ((grid - prior) / doubt) ** 2 / 2
    weights = np.exp(odds - odds.max())
    return float(weights @ grid / weights.sum())


def _own_shares(trial: Trial, losses: Floats, pooled: float) -> dict[str, float]:
    plan, shares = trial.plan, {}
    if plan.n_series > 1 and plan.held_out >= OWN_WINDOWS * trial.truth.shape[1]:
        judged = np.isfinite(losses[:, 0])
        for index in np.unique(trial.owner[judged]).tolist():
            own = np.flatnonzero(judged & (trial.owner == index))
            count = trial.forecasts(own)
            shares[plan.series[index].key] = _likeliest(
                SHARES, losses[own], count, pooled, OWN_DOUBT
            )
    return shares
