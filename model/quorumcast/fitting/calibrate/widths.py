"""The distribution of the error around a forecast, and its calibration on held-out errors.

On the target's interval scale (raw, or a square root), the error at step h is

    width[h] · factor(state) · z.

The noise z has one skewed shape for each target, stored as its quantiles at fixed normal scores.
Each part is the held-out evidence, drawn towards a prior as far as that evidence is thin.
"""

import numpy as np
from scipy import special

from quorumcast.arrays import Bools, Floats
from quorumcast.committee.calibration import SCORES, Calibration
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.smoothers.smoothers import BLOCK, Smoothers
from quorumcast.committee.transforms import RAW
from quorumcast.committee.width_model import State, recent_errors
from quorumcast.fitting.calibrate.width_model import fit_width_model
from quorumcast.fitting.combine.held_out import HeldOutSet
from quorumcast.fitting.context import LONGEST_REACH

PROBABILITIES = special.ndtr(SCORES)
TAILS = np.minimum(PROBABILITIES, 1 - PROBABILITIES)
# Student's t with five degrees of freedom, for errors whose mean absolute value is about one.
PRIOR_SHAPE = 1.1 * special.stdtrit(5, PROBABILITIES)
SHAPE_PRIOR_WEIGHT = 3  # errors beyond a quantile, for it to count as much as the prior
WIDTH_PRIOR_WEIGHT = 8  # independent forecasts, for a step's own width to count half
OLDEST_WEIGHT = 0.4  # of the first origin's errors, relative to the last one's
FITTED_CONSTANTS = 4  # about as many were chosen on the rows that errors are measured on
FEWEST_FOR_STATE = 12  # independent forecasts


def calibrate(
    held_out: HeldOutSet, ensemble: Ensemble, blend: Floats, probe: LagMembers | None
) -> Calibration:
    """`blend` holds forecasts that neither the members nor the combiner were fitted to.

    `probe` is the stand-in for the panel's own.
    """
    context, usable = held_out.context, held_out.usable
    transform = context.curved[0] if context.curved else RAW
    errors = (transform.apply(held_out.truth) - transform.apply(blend)) * usable
    count, origins = held_out.independent(context.steps), len(held_out.origins)
    widths = _widths(held_out, ensemble, errors)
    scaled = errors / (widths[: errors.shape[1]] + 1e-300)
    model = None
    if count >= FEWEST_FOR_STATE and widths.all():
        values = context.training.values
        vote = ensemble.vote(
            values, held_out.origins, errors.shape[1], context.ranges[:, : context.n_targets]
        )
        recent = recent_errors(probe, transform, values, held_out.origins, context.folds)
        state = State.of(
            transform, vote.point, ensemble.spread(vote), recent[:, : context.n_targets]
        )
        model = fit_width_model(state, scaled, usable, count)
        scaled /= model.factor(state)
    persistence, coupling = _correlations(scaled)
    last, half = len(widths), (len(widths) + 1) // 2
    growth = np.log((widths[-1] + 1e-300) / (widths[half - 1] + 1e-300)) / np.log(last / half)
    judged = zip(scaled[:, : context.steps].T, usable[:, : context.steps].T, strict=True)
    offset, shape = zip(
        *(_noise(own, mask, count, context.rare) for own, mask in judged), strict=True
    )
    context.decide(
        "intervals",
        f"{transform.name if context.curved else 'raw'} scale, "
        + ("following the state" if model else "the same in every state"),
        f"calibrated on held-out errors from {origins} origins, up to step {errors.shape[1]}",
    )
    return Calibration(
        transform=transform,
        widths=widths,
        growth=np.minimum(np.maximum(growth, 0.05), 0.6),
        offset=np.array(offset) * (not context.spec.roles.known),  # else it is the simulation
        shape=np.array(shape).T,
        state=model,
        persistence=persistence,
        coupling=coupling,
        rare=context.rare,
    )


def _widths(held_out: HeldOutSet, ensemble: Ensemble, errors: Floats) -> Floats:
    """The mean absolute error of each step, drawn towards a smooth curve, and never falling."""
    context, (origins, measured, _) = held_out.context, errors.shape
    smoothers = [group for group in ensemble.groups if isinstance(group, Smoothers)]
    implied = len(smoothers) == len(ensemble.groups)
    steps = np.arange(
        1.0, max(measured, BLOCK if implied else 0, min(context.spec.horizon, LONGEST_REACH)) + 1
    )[:, None]
    recency = OLDEST_WEIGHT ** (np.arange(origins, 0, -1)[:, None, None] / origins)
    counts = (held_out.usable * recency).sum(axis=0)
    means = (np.abs(errors) * recency).sum(axis=0) / (counts + 1e-9)
    largest = means.max(axis=0)
    logs = np.log(means + 1e-6 * largest + 1e-300)
    apart = np.minimum(held_out.gaps / steps[:measured], 1).sum(axis=1, keepdims=True)
    evidence = (1 + apart) * counts / recency.sum() + 1e-9
    if implied:
        responses = np.concatenate([group.response(len(steps)) for group in smoothers])
        curve = _implied_growth(ensemble.weights[:, 1, 0] @ responses, len(context.training))
    else:
        curve = _power_law(np.log(steps), logs, evidence)
    excess = logs - curve[:measured]
    level = (excess * evidence).sum(axis=0) / evidence.sum(axis=0)
    own = (excess - level) * evidence / (evidence + WIDTH_PRIOR_WEIGHT)
    curve = curve + level + own.take(np.arange(len(steps)), axis=0, mode="clip")
    optimism = 1 + (FITTED_CONSTANTS + len(context.spec.roles.known)) / len(context.training)
    widths: Floats = np.maximum.accumulate(np.exp(curve), axis=0) * (optimism * (largest > 0))
    return widths


def _implied_growth(response: Floats, rows: int) -> Floats:
    """The log of the error's growth under a linear filter whose drift was fitted to `rows`."""
    return np.asarray(0.5 * np.log((response**2).cumsum() + response.cumsum() ** 2 / rows)[:, None])


def _power_law(log_steps: Floats, logs: Floats, evidence: Floats) -> Floats:
    at = log_steps[: len(logs)]
    at = at - (at * evidence).sum(axis=0) / evidence.sum(axis=0)
    slope = (at * logs * evidence).sum(axis=0) / ((at**2 * evidence).sum(axis=0) + 1e-9)
    return np.asarray(log_steps * np.clip(slope, 0, 1))


def _noise(scaled: Floats, usable: Bools, count: float, rare: bool) -> tuple[float, Floats]:
    """From errors (n_steps, n_origins): their median, if clearly not zero, and quantiles about it.

    Those are empirical where enough errors lie beyond them, and the prior's elsewhere. `rare`
    demand is mostly at its least value: it is nothing like the prior, and its median is known.
    """
    ordered, origins = np.sort(scaled[usable]), scaled.shape[1]
    if len(ordered) < 2:
        return 0.0, PRIOR_SHAPE
    found = np.interp(PROBABILITIES, (np.arange(len(ordered)) + 0.5) / len(ordered), ordered)
    middle, signs = len(SCORES) // 2, np.sign(scaled).sum(axis=0)
    clarity = signs.sum() ** 2 / (signs @ signs + 1e-9) * count / origins  # a sign test's z²
    median = float(found[middle] * (1 if rare else 1 - (4 / max(clarity, 4)) ** 2))
    found -= found[middle]
    beyond = (10 * len(ordered) if rare else (origins * count) ** 0.5) * TAILS
    shape = PRIOR_SHAPE + (found - PRIOR_SHAPE) * beyond / (beyond + SHAPE_PRIOR_WEIGHT)
    # Outwards from the median, so that making it monotone can only widen it.
    shape[middle] = 0
    np.maximum.accumulate(shape[middle:], out=shape[middle:])
    np.minimum.accumulate(shape[middle::-1], out=shape[middle::-1])
    return median, shape


def _correlations(scaled: Floats) -> tuple[Floats, Floats]:
    """Of errors held to ±3 widths, so that one wild forecast does not decide them."""
    held = np.minimum(np.maximum(scaled, -3), 3)
    power = (held * held).sum(axis=0) + 1e-6
    persistence = (held[:, 1:] * held[:, :-1]).sum(axis=0) / np.sqrt(power[1:] * power[:-1])
    rows = held.reshape(-1, held.shape[2])
    moments = rows.T @ rows + 1e-6 * len(rows) * np.eye(held.shape[2])
    norms = np.sqrt(moments.diagonal())
    return persistence, moments / (norms[:, None] * norms)
