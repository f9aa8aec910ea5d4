"""From designs to members that stand for seats: search, size, train, select and prune."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.candidates.lags.decisions import (
    inputs_decision,
    size_decision,
    training_decision,
)
from quorumcast.fitting.candidates.lags.designs import candidate_lags, dead_times
from quorumcast.fitting.candidates.lags.pruning import connections, eliminate, prune_by_saliency
from quorumcast.fitting.candidates.lags.search import Design, Ranking, plan_training, rank_designs
from quorumcast.fitting.candidates.lags.stability import replace_unsound_replicas
from quorumcast.fitting.candidates.lags.subcommittees import Resamples, Seats, choose_seats
from quorumcast.fitting.candidates.lags.training import (
    Outcome,
    TrainingPlan,
    rollout_steps,
    train_networks,
)
from quorumcast.fitting.combine.held_out import Candidates, HeldOutSet
from quorumcast.fitting.combine.horizon import reliable_horizon
from quorumcast.fitting.context import FitContext, Stream
from quorumcast.fitting.optimise.layer_pca import size_layers
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule

LINEAR_DONE, SEARCH_DONE, TRAINING_DONE = 0.1, 0.3, 0.9  # shares of a fit's time
FEW_DESIGNS = 3  # among more, the smallest is left to the linear member
RETRAINING = 3  # epochs after each round of pruning by saliency


def lag_candidates(context: FitContext) -> list[Candidates]:
    """The best linear design and the best designs of network, each trained in full."""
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
    members, reliable, selected = (
        _Selected(members) if design.linear else _select_and_prune(plan, outcome, members)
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


class _Selected(NamedTuple):
    members: LagMembers
    reliable: int | None = None
    decisions: tuple[Decision, ...] = ()


def _select_and_prune(plan: TrainingPlan, outcome: Outcome, members: LagMembers) -> _Selected:
    """Each replica picks its subcommittees and prunes on its own training rows."""
    context, recipe = plan.context, plan.context.recipe
    if not recipe.subcommittees and recipe.pruning == "none":
        return _Selected(members)
    steps, reliable, decisions = rollout_steps(context), None, list[Decision]()
    if recipe.subcommittees:  # they and the elimination are judged at the reliable horizon
        decisions.append(_members_horizon(context, members))
        reliable = int(decisions[0].by_series["horizon"][0])
        steps = int(np.clip(reliable, 1, steps))
    objective = plan.objective(steps)[0]
    resamples = Resamples.over(objective, plan.rng)
    seats = Seats(np.arange(len(members.networks)), None, members.names)
    if recipe.subcommittees:
        seats, chosen = choose_seats(members, objective, resamples, recipe.subcommittees)
        decisions.append(chosen)
    weights = members.networks[seats.networks]
    resamples = Resamples(resamples.shares[seats.networks])

    def criterion(errors: Floats) -> Floats:
        context.meter.tick()
        bias, variance = resamples.scores(errors)
        return bias + variance if seats.by_bias is None else np.where(seats.by_bias, bias, variance)

    if recipe.pruning == "elimination":
        weights = eliminate(objective.only(seats.networks), weights, criterion)
    elif recipe.pruning != "none":
        lesson, decay = outcome.objective.only(seats.networks), outcome.last.decay[seats.networks]
        schedule = Schedule(epochs=RETRAINING, decay=recipe.decay, tick=context.meter.tick)
        weights = prune_by_saliency(lesson, weights, decay, schedule, recipe.pruning == "obs")
    if recipe.pruning != "none":
        kept = float((weights[:, connections(plan.topology)] != 0).mean())
        decisions.append(Decision.of("pruning", rule=recipe.pruning, kept=kept))
    weights = weights.reshape(len(seats.names), *members.weights.shape[1:])
    return _Selected(
        replace(members, names=seats.names, weights=weights), reliable, tuple(decisions)
    )


def _members_horizon(context: FitContext, members: LagMembers) -> Decision:
    """As in the paper, from the served networks' errors on their training rows."""
    held_out = HeldOutSet.of(context, members.depth, context.reach)
    forecasts = held_out.run(replace(members, weights=members.weights[:, :1]))[:, :, 0]
    return reliable_horizon(held_out.error_by_step(forecasts), "members_horizon")
