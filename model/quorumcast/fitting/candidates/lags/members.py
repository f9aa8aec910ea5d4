"""From designs to candidate members: search for the best designs, and train those in full."""

from dataclasses import replace

import numpy as np

from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.candidates.lags.decisions import (
    inputs_decision,
    size_decision,
    training_decision,
)
from quorumcast.fitting.candidates.lags.designs import candidate_lags, dead_times
from quorumcast.fitting.candidates.lags.search import Design, Ranking, plan_training, rank_designs
from quorumcast.fitting.candidates.lags.stability import replace_unsound_replicas
from quorumcast.fitting.candidates.lags.training import (
    rollout_steps,
    train_networks,
)
from quorumcast.fitting.combine.held_out import Candidates
from quorumcast.fitting.context import FitContext, Stream
from quorumcast.fitting.paper.layer_pca import size_layers
from quorumcast.fitting.paper.selection import TrainedNetworks, select_and_prune

# The shares of a fit's time that have passed after each of these parts.
LINEAR_DONE, SEARCH_DONE, TRAINING_DONE = 0.1, 0.3, 0.9
FEW_DESIGNS = 3  # Among more designs than this, the smallest is left to the linear member.


def lag_candidates(context: FitContext) -> list[Candidates]:
    """Find the best linear design and the best designs of network, and train each in full."""
    recipe, dead = context.recipe, dead_times(context)
    lags, finalists = candidate_lags(context, dead), []
    decisions: tuple[Decision, ...] = (Decision.of("dead_time", rows=dead),) if dead else ()
    linear = [Design(lags=own, linear=True) for own in lags if recipe.linear]
    networks = [Design(lags=own) for own in (lags[1:] if len(lags) > FEW_DESIGNS else lags)]
    for designs, count, done in (
        (linear, 1, LINEAR_DONE),
        (networks, recipe.finalists, SEARCH_DONE),
    ):
        ranking = rank_designs(context, designs, done) if designs and count else Ranking([])
        context = replace(context, unexplained=min(context.unexplained, ranking.error))
        finalists += ranking.designs[:count]
        decisions += ranking.decisions
    candidates, share = [], 1 / max(sum(not design.linear for design in finalists), 1)
    for index, design in enumerate(finalists, start=1):
        candidates.append(fit_lag_members(context, design, share))
        if not design.linear:
            context.meter.advance(
                SEARCH_DONE + (TRAINING_DONE - SEARCH_DONE) * index / len(finalists)
            )
    first = replace(candidates[0], decisions=decisions + candidates[0].decisions)
    return [first, *candidates[1:]]


def fit_lag_members(context: FitContext, design: Design, share: float) -> Candidates:
    """Train the members of one design, with this `share` of the recipe's work."""
    recipe = context.recipe
    folds = np.arange(-1 if recipe.refit else 0, recipe.folds)
    plan = plan_training(context, design, recipe.effort, folds, Stream.TRAINING)
    plan = plan.within(share * recipe.effort.work)
    restarts, decisions = plan.effort.restarts, [inputs_decision(plan, design)]
    if recipe.layer_pca and not design.linear:
        topology, sized = size_layers(context, plan.objective(1)[0], Stream.LAYER_SIZES, "topology")
        plan, decisions = replace(plan, topology=topology), [*decisions, sized]
    outcome = train_networks(plan, recipe.rollout)
    members = LagMembers(
        names=tuple(f"{design} #{index + 1}" for index in range(restarts)),
        embedding=plan.embedding,
        topology=plan.topology,
        weights=outcome.last.weights.reshape(restarts, len(folds), -1),
    )
    reliable, selected = None, tuple[Decision, ...]()
    if not design.linear and (recipe.subcommittees or recipe.pruning != "none"):
        trained = TrainedNetworks(members, outcome.objective, outcome.last.decay)
        members, reliable, selected = select_and_prune(
            context,
            trained,
            lambda steps: plan.objective(steps)[0],
            rollout_steps(context),
            plan.rng,
        )
    decisions += [
        training_decision(plan, design, outcome),
        *selected,
        size_decision(plan, design, outcome, members),
    ]
    served = replace(members, weights=members.weights[:, :1]) if recipe.refit else members
    served, runaways = replace_unsound_replicas(context, served, outcome.objective)
    return Candidates(
        members=served,
        stand_ins=replace(members, weights=members.weights[:, -recipe.folds :]),
        warm_up=members.depth,
        runaways=runaways,
        reliable=reliable,
        decisions=tuple(decisions),
    )
