"""Who gets a seat, and with what weight, by held-out multi-step error.

Both decisions lean on the evidence only as far as there is any: with few independent forecasts,
nearly every member sits, and the weights are a plain mean.
"""

from dataclasses import dataclass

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


def lateness(steps: int, horizon: int) -> Floats:
    """From 0 at the first step to 1 at `horizon` and beyond: (n_steps, 1)."""
    return np.asarray(
        np.minimum(np.log(np.arange(1, steps + 1)) / np.log(max(horizon, 2)), 1)[:, None]
    )


def weights_by_step(weights: Floats, steps: int, horizon: int) -> Floats:
    """(n_members, 1, n_steps, n_targets)"""
    first, last = weights[:, None, :1], weights[:, None, 1:]
    return first + (last - first) * lateness(steps, horizon)


def _standing(candidates: list[Candidates]) -> tuple[Bools, Bools, Bools]:
    """Which members are smoothers, which can be run free, and which pairs differ only by chance."""
    members = [(some, index) for some in candidates for index in range(len(some.members.names))]
    smoother = np.array([some.members.kind == "smoother" for some, _ in members])
    sound = np.array([index not in some.runaways for some, index in members])
    kin = np.array([[one is other for other, _ in members] for one, _ in members]) & ~smoother
    return smoother, sound, kin | np.eye(len(members), dtype=bool)


def _shared(weights: Floats, kin: Bools) -> Floats:
    """Restarts of one design share their weight: a lead among them is mostly luck."""
    return np.tensordot(kin / kin.sum(axis=1, keepdims=True), weights, axes=1)


def seat(trial: Trial, forecasts: Floats, candidates: list[Candidates]) -> Seating:
    """forecasts: (n_candidates, n_origins, n_steps, n_targets), held out."""
    smoother, sound, kin = _standing(candidates)
    study, steps = trial.study, trial.study.steps
    count = trial.independent(steps)
    errors = (
        trial.mean_error(forecasts, steps) + 1e-12 * np.abs(trial.truth).max(axis=(0, 1)) + 1e-300
    )
    if sound.any():
        errors[~sound] *= 1e6
    relative = (errors / errors.min(axis=0)).min(axis=1)
    leeway = np.where(smoother & smoother[relative.argmin()], SMOOTHER_LEEWAY, LEEWAY)
    eligible = (relative <= WORSE + leeway / np.sqrt(count)) | bool(study.recipe.subcommittees)
    if study.plant and not smoother[relative.argmin()]:
        eligible &= ~smoother  # they would cost the model its state-space form
    rule = study.recipe.combiner
    if study.recipe.subcommittees and rule == "network":
        rule = "mean"
    trust = count**2 / (count**2 + HALF_TRUST**2)
    seated = np.flatnonzero(eligible)
    if rule == "mean" or trust < (0.5 if smoother[seated].all() else 0.2):
        weights = np.full((len(seated), 2, study.n_targets), 1 / len(seated))
        blend = forecasts[seated].mean(axis=0)
        how = "a plain mean" if rule == "mean" else "a plain mean, as the evidence is thin"
    else:
        misses = (forecasts[seated] - trial.truth)[:, :, :steps]
        if study.recipe.subcommittees:
            kin = np.eye(len(kin), dtype=bool)  # the paper's seats are chosen, not alike
        weights = _shared(_weigh(trial, misses, rule, trust, trial.usable), kin[seated][:, seated])
        kept = np.abs(weights).max(axis=(1, 2)) >= min(LEAST_WEIGHT, 0.5 / len(seated))
        seated, misses, weights = (
            seated[kept],
            misses[kept],
            weights[kept] / weights[kept].sum(axis=0),
        )
        blend = np.empty(trial.truth.shape)
        for fold in np.unique(trial.folds):
            inside = trial.folds == fold
            others = _weigh(trial, misses, rule, trust, trial.usable & ~inside[:, :, None])
            by_step = weights_by_step(
                _shared(others, kin[seated][:, seated]), blend.shape[1], steps
            )
            blend[inside] = (by_step * forecasts[seated]).sum(axis=0)[inside]
        name = "convex" if rule == "network" else rule
        how = f"{name} weights, {1 - trust:.0%} of the way to a plain mean"
    study.decide(
        "seats",
        f"{len(seated)} of {len(forecasts)} candidates, by {how}",
        f"judged on about {count:.0f} independent held-out forecasts of {steps} steps",
        relative_error=relative,
        seated=seated,
    )
    return Seating(seated, weights, blend)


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
