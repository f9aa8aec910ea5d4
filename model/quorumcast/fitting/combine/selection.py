"""Who gets a seat, and with what weight, by held-out multi-step error.

Both decisions lean on the evidence only as far as there is any: with few independent forecasts,
nearly every member sits, and the weights are a plain mean.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.committee.combiner import lateness, weights_by_step
from quorumcast.fitting.combine.held_out import Candidates, HeldOutSet
from quorumcast.fitting.combine.weights import RULES
from quorumcast.options import Combining

LEAST_WEIGHT = 0.02
# A member sits if its error is under WORSE + leeway / √forecasts times the best one's. Smoothers
# get more among themselves: which of them led in the past says little about the future.
WORSE, LEEWAY, SMOOTHER_LEEWAY = 1.25, 1.0, 4.0
HALF_TRUST = 15  # independent forecasts at which fitted weights and the plain mean count alike


@dataclass(frozen=True)
class Selection:
    """
    seated: the candidates that sit
    weights: (n_seated, 2, n_targets), at the first step and at the trained horizon
    blend: (n_origins, n_steps, n_targets), by weights that were fitted without each row's fold
    """

    seated: Ints
    weights: Floats
    blend: Floats


def seat(held_out: HeldOutSet, forecasts: Floats, candidates: list[Candidates]) -> Selection:
    """forecasts: (n_candidates, n_origins, n_steps, n_targets), held out."""
    context, steps = held_out.context, held_out.context.steps
    count = held_out.independent(steps)
    groups = np.repeat(range(len(candidates)), [len(some.members.names) for some in candidates])
    smoother = np.array([some.members.kind == "smoother" for some in candidates])[groups]
    relative = _relative_errors(held_out, forecasts, candidates)
    leeway = np.where(smoother & smoother[relative.argmin()], SMOOTHER_LEEWAY, LEEWAY)
    eligible = relative <= WORSE + leeway / np.sqrt(count)
    if context.plant and not smoother[relative.argmin()]:
        eligible &= ~smoother  # they would cost the model its state-space form
    rule, alike = context.recipe.combiner, (groups[:, None] == groups) & ~smoother
    if context.recipe.subcommittees:  # which have already chosen their seats, each for a reason
        eligible[:], alike[:] = True, False
        rule = "mean" if rule == "network" else rule
    trust = count**2 / (count**2 + HALF_TRUST**2)
    seated = np.flatnonzero(eligible)
    if rule == "mean" or trust < (0.5 if smoother[seated].all() else 0.2):
        weights = np.full((len(seated), 2, context.n_targets), 1 / len(seated))
        selection = Selection(seated, weights, forecasts[seated].mean(axis=0))
        how = "a plain mean" if rule == "mean" else "a plain mean, as the evidence is thin"
    else:
        selection = _weighted(held_out, forecasts, seated, alike, rule, trust)
        name = "convex" if rule == "network" else rule
        how = f"{name} weights, {1 - trust:.0%} of the way to a plain mean"
    context.decide(
        "seats",
        f"{len(selection.seated)} of {len(forecasts)} candidates, by {how}",
        f"judged on about {count:.0f} independent held-out forecasts of {steps} steps",
        relative_error=relative,
        seated=selection.seated,
    )
    return selection


def _relative_errors(
    held_out: HeldOutSet, forecasts: Floats, candidates: list[Candidates]
) -> Floats:
    """Each member's error over the least, on its best target. Runaways come far last."""
    rounding = 1e-12 * np.abs(held_out.truth).max(axis=(0, 1)) + 1e-300
    errors: Floats = held_out.mean_error(forecasts, held_out.context.steps) + rounding
    runaway = [i in some.runaways for some in candidates for i in range(len(some.members.names))]
    errors[np.array(runaway)] *= 1e6
    return np.asarray((errors / errors.min(axis=0)).min(axis=1))


def _weighted(
    held_out: HeldOutSet,
    forecasts: Floats,
    seated: Ints,
    alike: Bools,
    rule: Combining,
    trust: float,
) -> Selection:
    """Restarts of one design are `alike`, and share their weight: a lead among them is luck."""
    steps = held_out.context.steps

    def weigh(members: Ints, usable: Bools) -> Floats:
        misses = (forecasts[members] - held_out.truth)[:, :, :steps]
        kin = alike[members][:, members] | np.eye(len(members), dtype=bool)
        sharing = kin / kin.sum(axis=1, keepdims=True)
        return np.tensordot(sharing, _weigh(held_out, misses, rule, trust, usable), axes=1)

    weights = weigh(seated, held_out.usable)
    kept = np.abs(weights).max(axis=(1, 2)) >= min(LEAST_WEIGHT, 0.5 / len(seated))
    seated, blend = seated[kept], np.empty(held_out.truth.shape)
    for fold in np.unique(held_out.folds):
        inside = held_out.folds == fold
        others = weigh(seated, held_out.usable & ~inside[:, :, None])
        by_step = weights_by_step(others, held_out.truth.shape[1], steps)
        blend[inside] = (by_step * forecasts[seated]).sum(axis=0)[inside]
    return Selection(seated, weights[kept] / weights[kept].sum(axis=0), blend)


def _weigh(
    held_out: HeldOutSet, misses: Floats, rule: Combining, trust: float, usable: Bools
) -> Floats:
    """Rows that all members miss widely count less, which aims the rule at absolute error."""
    members, _, steps, targets = misses.shape
    size = np.abs(misses).mean(axis=0)
    stress = usable[:, :steps] / (size + size.mean(axis=0) + 1e-300)
    late = lateness(steps, steps)
    ends = [1.0] if held_out.context.plant or steps == 1 else [1.1 - late, 0.1 + late]
    weights = np.empty((members, len(ends), targets))
    for end, share in enumerate(ends):
        scaled = misses * np.sqrt(stress * share)
        for target in range(targets):
            rows = scaled[..., target].reshape(members, -1)
            weights[:, end, target] = RULES[rule](rows @ rows.T, held_out.independent(steps))
    return np.repeat(trust * weights + (1 - trust) / members, 2 // len(ends), axis=1)
