"""The paper's stages after training: choose the subcommittees, and prune their networks."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.combine.held_out import HeldOutSet
from quorumcast.fitting.combine.horizon import reliable_horizon
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.paper.pruning import connections, eliminate, prune_by_saliency
from quorumcast.fitting.paper.subcommittees import ChosenNetworks, Resamples, choose_subcommittees

RETRAINING_EPOCHS = 3  # These follow each round of pruning by saliency.


class TrainedNetworks(NamedTuple):
    """The members of one design, with the objective and the weight decay of their last stage."""

    members: LagMembers
    objective: Objective
    decay: Floats


def select_and_prune(
    context: FitContext,
    trained: TrainedNetworks,
    objective_over: Callable[[int], Objective],
    steps: int,
    rng: np.random.Generator,
) -> tuple[LagMembers, int | None, tuple[Decision, ...]]:
    """Choose each replica's subcommittees and prune its networks, on its own training rows.

    objective_over: gives the objective for rollouts of a length, which is at most `steps`

    Returns the members, the steps that they are reliable for if that was found, and the decisions.
    """
    recipe, members = context.recipe, trained.members
    reliable, decisions = None, list[Decision]()
    if recipe.subcommittees:  # They and the elimination are judged at the reliable horizon.
        decisions.append(_members_horizon(context, members))
        reliable = int(decisions[0].by_series["horizon"][0])
        steps = int(np.clip(reliable, 1, steps))
    objective = objective_over(steps)
    resamples = Resamples.over(objective, rng)
    chosen = ChosenNetworks(np.arange(len(members.networks)), None, members.names)
    if recipe.subcommittees:
        chosen, decision = choose_subcommittees(members, objective, resamples, recipe.subcommittees)
        decisions.append(decision)
    networks, by_bias, names = chosen
    weights, resamples = members.networks[networks], Resamples(resamples.shares[networks])

    def criterion(errors: Floats) -> Floats:
        context.meter.tick()
        bias, variance = resamples.scores(errors)
        return bias + variance if by_bias is None else np.where(by_bias, bias, variance)

    if recipe.pruning == "elimination":
        weights = eliminate(objective.only(networks), weights, criterion)
    elif recipe.pruning != "none":
        objective, decay = trained.objective.only(networks), trained.decay[networks]
        schedule = Schedule(epochs=RETRAINING_EPOCHS, decay=recipe.decay, tick=context.meter.tick)
        weights = prune_by_saliency(objective, weights, decay, schedule, recipe.pruning == "obs")
    if recipe.pruning != "none":
        kept = float((weights[:, connections(members.topology)] != 0).mean())
        decisions.append(Decision.of("pruning", rule=recipe.pruning, kept=kept))
    weights = weights.reshape(len(names), *members.weights.shape[1:])
    return replace(members, names=names, weights=weights), reliable, tuple(decisions)


def _members_horizon(context: FitContext, members: LagMembers) -> Decision:
    """Find the reliable horizon as the paper does, from the errors on the training rows."""
    held_out = HeldOutSet.of(context, members.depth, context.reach)
    forecasts = held_out.run(replace(members, weights=members.weights[:, :1]))[:, :, 0]
    return reliable_horizon(held_out.error_by_step(forecasts), "members_horizon")
