"""Selecting members and their weights, by held-out multi-step error.

Both decisions lean on the evidence only as far as there is any: with few independent forecasts,
nearly every member is selected, and the weights are a plain mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints, as_single
from quorumcast.committee.combiner import lateness, weighted_sum, weights_by_step
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.smoothers.smoothers import Smoothers
from quorumcast.fitting.combine.held_out import Candidates, HeldOutSet
from quorumcast.fitting.combine.weights import RULES
from quorumcast.fitting.context import FitContext
from quorumcast.options import Combining

# A member is dropped if its weight is under both this and this share of an equal weight.
LEAST_WEIGHT, LEAST_SHARE = 0.02, 0.5
# A member is selected if its error is under WORSE + leeway / √forecasts times the best one's. Among
# smoothers the leeway is more: which of them led in the past says little about the future.
WORSE, LEEWAY, SMOOTHER_LEEWAY = 1.25, 1.0, 4.0
HALF_TRUST = 15  # With so many independent forecasts, fitted weights and a plain mean count alike.
# Below this trust the mean is plain: among any members, and among smoothers alone.
LEAST_TRUST, LEAST_SMOOTHER_TRUST = 0.2, 0.5
RUNAWAY = 1e6  # This multiplies the error of a member that runs away, so that it comes last.
ROUNDING = 1e-12  # Errors below this share of the data's size do not tell members apart.
OTHER_END = 0.1  # how much the first step counts for the last one's weights, and the reverse


@dataclass(frozen=True)
class Selection:
    """The weights of the candidates, which are zero for those that were not selected.

    weights: (n_series, n_candidates, 2, n_targets), at the first step and at the trained horizon
    blend: like `HeldOutSet.truth`, by weights that were fitted without each row's fold
    """

    weights: Floats
    blend: Floats
    decision: Decision


def select(held_out: HeldOutSet, forecasts: Floats, candidates: list[Candidates]) -> Selection:
    """Select and weigh the candidates by their held-out `forecasts`.

    forecasts: (n_series, n_candidates, n_origins, n_steps, n_targets)
    """
    context, count = held_out.context, held_out.independent(held_out.context.steps)
    groups = np.repeat(range(len(candidates)), [len(some.members.names) for some in candidates])
    smoother = np.array([isinstance(some.members, Smoothers) for some in candidates])[groups]
    relative = _relative_errors(held_out, forecasts, candidates)
    selected = _eligible(context, relative, smoother, count)
    rule, alike = context.recipe.combiner, (groups[:, None] == groups) & ~smoother
    if context.recipe.subcommittees:  # Their members have already been selected.
        selected[:], alike[:] = True, False
        rule = "mean" if rule == "network" else rule
    trust = count**2 / (count**2 + HALF_TRUST**2) * (rule != "mean")
    trust *= trust >= np.where(
        (selected & ~smoother).any(axis=1), LEAST_TRUST, LEAST_SMOOTHER_TRUST
    )
    plain_mean = selected / selected.sum(axis=1, keepdims=True)
    weights = np.tile(plain_mean[:, :, None, None], (1, 1, 2, context.n_targets))
    blend = weighted_sum(weights[:, :, None, :1], forecasts)
    for series in np.flatnonzero(trust):
        weigh = partial(
            _weigh, held_out.take(np.array([series])), forecasts[series], alike, rule, trust[series]
        )
        weights[series], blend[series] = _cross_fitted(
            weigh, selected[series], forecasts[series], held_out.folds[series], context.steps
        )
    figures = {
        "relative_error": as_single(relative),
        "seated": weights.any(axis=(2, 3)),
        "trust": as_single(trust),
        "forecasts": as_single(count),
    }
    facts = {"rule": "convex" if rule == "network" else rule, "steps": context.steps}
    return Selection(weights, blend, Decision("seats", facts, figures))


def _relative_errors(
    held_out: HeldOutSet, forecasts: Floats, candidates: list[Candidates]
) -> Floats:
    """Each member's error over the least, on its best target. Runaways come far last."""
    rounding = ROUNDING * np.abs(held_out.context.usual).max(axis=1, keepdims=True) + TINY
    errors = held_out.mean_error(forecasts, held_out.context.steps) + rounding
    runaway = [i in some.runaways for some in candidates for i in range(len(some.members.names))]
    errors[:, np.array(runaway)] *= RUNAWAY
    return np.asarray((errors / errors.min(axis=1, keepdims=True)).min(axis=2))


def _eligible(context: FitContext, relative: Floats, smoother: Bools, count: Floats) -> Bools:
    led_by_smoother = smoother[relative.argmin(axis=1), None]
    leeway = np.where(smoother & led_by_smoother, SMOOTHER_LEEWAY, LEEWAY)
    eligible: Bools = relative <= WORSE + leeway / np.sqrt(count)[:, None]
    if context.plant:  # smoothers would cost the model its state-space form
        eligible &= led_by_smoother | ~smoother
    return eligible


def _cross_fitted(
    weigh: Callable[[Ints, Bools], Floats],
    eligible: Bools,
    forecasts: Floats,
    folds: Ints,
    steps: int,
) -> tuple[Floats, Floats]:
    """One series' weights, and its blend by weights that were fitted without each fold in turn."""
    selected = np.flatnonzero(eligible)
    found = weigh(selected, folds >= 0)
    kept = np.abs(found).max(axis=(1, 2)) >= min(LEAST_WEIGHT, LEAST_SHARE / len(selected))
    selected, blend = selected[kept], np.empty(forecasts.shape[1:])
    for fold in np.unique(folds):
        by_step = weights_by_step(weigh(selected, folds != fold), forecasts.shape[2], steps)
        blend[folds == fold] = (by_step * forecasts[selected]).sum(axis=0)[folds == fold]
    weights = np.zeros((len(eligible), *found.shape[1:]))
    weights[selected] = found[kept] / found[kept].sum(axis=0)
    return weights, blend


def _weigh(
    held_out: HeldOutSet,
    forecasts: Floats,
    alike: Bools,
    rule: Combining,
    trust: float,
    members: Ints,
    rows: Bools,
) -> Floats:
    """The weights of some of one series' members, from some of its held-out `rows`.

    Rows that all miss widely count less, which aims the rule at absolute error. Restarts of one
    design are `alike`, and share their weight: a lead among them is luck.
    """
    context, steps = held_out.context, held_out.context.steps
    misses = (forecasts[members] - held_out.truth[0])[:, :, :steps]
    size, count = np.abs(misses).mean(axis=0), float(held_out.independent(steps)[0])
    row_weights = (held_out.usable[0] & rows[:, :, None])[:, :steps] / (
        size + size.mean(axis=0) + TINY
    )
    late = lateness(steps, steps)
    ends = [1.0] if context.plant or steps == 1 else [1 + OTHER_END - late, OTHER_END + late]
    weights = np.empty((len(members), len(ends), context.n_targets))
    for end, share in enumerate(ends):
        for target, scaled in enumerate(np.moveaxis(misses * np.sqrt(row_weights * share), 3, 0)):
            flat = scaled.reshape(len(members), -1)
            weights[:, end, target] = RULES[rule](flat @ flat.T, count)
    weights = np.repeat(trust * weights + (1 - trust) / len(members), 2 // len(ends), axis=1)
    kin = alike[members][:, members] | np.eye(len(members), dtype=bool)
    return np.tensordot(kin / kin.sum(axis=1, keepdims=True), weights, axes=1)
