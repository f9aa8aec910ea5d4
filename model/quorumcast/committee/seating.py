"""Who gets a seat, and with what weight, by held-out multi-step error.

Both decisions lean on the evidence only as far as there is any: with few independent forecasts,
nearly every member sits, and the weights are a plain mean.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from quorumcast.committee.candidates import Candidates, Trial
from quorumcast.committee.combiners import RULES
from quorumcast.committee.recipe import Combining
from quorumcast.committee.task import Bools, Floats, Ints

LEAST_WEIGHT = 0.02
# A member sits if its error is under WORSE + leeway / √forecasts times the best one's. Smoothers
# get more among themselves: which of them led in the past says little about the future.
WORSE, LEEWAY, SMOOTHER_LEEWAY = 1.25, 1.0, 4.0
HALF_TRUST = 15  # independent forecasts at which fitted weights and the plain mean count alike


@dataclass(frozen=True)
class Seating:
    """
    seated: the candidates that sit
    weights: (n_seated, 2, n_targets), at the first step and at the trained horizon
    blend: (n_origins, n_steps, n_targets), by weights that were fitted without each row's fold
    """

    seated: Ints
    weights: Floats
    blend: Floats


@lru_cache(maxsize=32)
def lateness(steps: int, horizon: int) -> Floats:
    """From 0 at the first step to 1 at `horizon` and beyond: (n_steps, 1)."""
    return np.asarray(
        np.minimum(np.log(np.arange(1, steps + 1)) / np.log(max(horizon, 2)), 1)[:, None]
    )


def weights_by_step(weights: Floats, steps: int, horizon: int) -> Floats:
    """(n_members, 1, n_steps, n_targets)"""
    first, last = weights[:, None, :1], weights[:, None, 1:]
    return first + (last - first) * lateness(steps, horizon)


def seat(trial: Trial, forecasts: Floats, candidates: list[Candidates]) -> Seating:
    """forecasts: (n_candidates, n_origins, n_steps, n_targets), held out."""
    study, steps = trial.study, trial.study.steps
    count = trial.independent(steps)
    groups = np.repeat(range(len(candidates)), [len(some.members.names) for some in candidates])
    smoother = np.array([some.members.kind == "smoother" for some in candidates])[groups]
    relative = _relative_errors(trial, forecasts, candidates)
    leeway = np.where(smoother & smoother[relative.argmin()], SMOOTHER_LEEWAY, LEEWAY)
    eligible = relative <= WORSE + leeway / np.sqrt(count)
    if study.plant and not smoother[relative.argmin()]:
        eligible &= ~smoother  # they would cost the model its state-space form
    rule, alike = study.recipe.combiner, (groups[:, None] == groups) & ~smoother
    if study.recipe.subcommittees:  # which have already chosen their seats, each for a reason
        eligible[:], alike[:] = True, False
        rule = "mean" if rule == "network" else rule
    trust = count**2 / (count**2 + HALF_TRUST**2)
    seated = np.flatnonzero(eligible)
    if rule == "mean" or trust < (0.5 if smoother[seated].all() else 0.2):
        weights = np.full((len(seated), 2, study.n_targets), 1 / len(seated))
        seating = Seating(seated, weights, forecasts[seated].mean(axis=0))
        how = "a plain mean" if rule == "mean" else "a plain mean, as the evidence is thin"
    else:
        seating = _weighted(trial, forecasts, seated, alike, rule, trust)
        name = "convex" if rule == "network" else rule
        how = f"{name} weights, {1 - trust:.0%} of the way to a plain mean"
    study.decide(
        "seats",
        f"{len(seating.seated)} of {len(forecasts)} candidates, by {how}",
        f"judged on about {count:.0f} independent held-out forecasts of {steps} steps",
        relative_error=relative,
        seated=seating.seated,
    )
    return seating


def _relative_errors(trial: Trial, forecasts: Floats, candidates: list[Candidates]) -> Floats:
    """Each member's error over the least, on its best target. Runaways come far last."""
    rounding = 1e-12 * np.abs(trial.truth).max(axis=(0, 1)) + 1e-300
    errors: Floats = trial.mean_error(forecasts, trial.study.steps) + rounding
    runaway = [i in some.runaways for some in candidates for i in range(len(some.members.names))]
    errors[np.array(runaway)] *= 1e6
    return np.asarray((errors / errors.min(axis=0)).min(axis=1))


def _weighted(
    trial: Trial, forecasts: Floats, seated: Ints, alike: Bools, rule: Combining, trust: float
) -> Seating:
    """Restarts of one design are `alike`, and share their weight: a lead among them is luck."""
    steps = trial.study.steps

    def weigh(members: Ints, usable: Bools) -> Floats:
        misses = (forecasts[members] - trial.truth)[:, :, :steps]
        kin = alike[members][:, members] | np.eye(len(members), dtype=bool)
        sharing = kin / kin.sum(axis=1, keepdims=True)
        return np.tensordot(sharing, _weigh(trial, misses, rule, trust, usable), axes=1)

    weights = weigh(seated, trial.usable)
    kept = np.abs(weights).max(axis=(1, 2)) >= min(LEAST_WEIGHT, 0.5 / len(seated))
    seated, blend = seated[kept], np.empty(trial.truth.shape)
    for fold in np.unique(trial.folds):
        inside = trial.folds == fold
        others = weigh(seated, trial.usable & ~inside[:, :, None])
        by_step = weights_by_step(others, trial.truth.shape[1], steps)
        blend[inside] = (by_step * forecasts[seated]).sum(axis=0)[inside]
    return Seating(seated, weights[kept] / weights[kept].sum(axis=0), blend)


def _weigh(trial: Trial, misses: Floats, rule: Combining, trust: float, usable: Bools) -> Floats:
    """Rows that all members miss widely count less, which aims the rule at absolute error."""
    members, _, steps, targets = misses.shape
    size = np.abs(misses).mean(axis=0)
    stress = usable[:, :steps] / (size + size.mean(axis=0) + 1e-300)
    late = lateness(steps, steps)
    ends = [1.0] if trial.study.plant or steps == 1 else [1.1 - late, 0.1 + late]
    weights = np.empty((members, len(ends), targets))
    for end, share in enumerate(ends):
        scaled = misses * np.sqrt(stress * share)
        for target in range(targets):
            rows = scaled[..., target].reshape(members, -1)
            weights[:, end, target] = RULES[rule](rows @ rows.T, trial.independent(steps))
    return np.repeat(trust * weights + (1 - trust) / members, 2 // len(ends), axis=1)
