"""From one design to members that stand for seats: size, train, select, prune and describe."""

from dataclasses import replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.candidates.lags.pruning import connections, eliminate, prune_by_saliency
from quorumcast.fitting.candidates.lags.search import Design, plan_training
from quorumcast.fitting.candidates.lags.stability import replace_unsound_replicas
from quorumcast.fitting.candidates.lags.subcommittees import (
    Resamples,
    Seats,
    choose_seats,
    reliable_horizon,
)
from quorumcast.fitting.candidates.lags.training import (
    Outcome,
    TrainingPlan,
    rollout_steps,
    train_networks,
)
from quorumcast.fitting.combine.held_out import Candidates, HeldOutSet
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.optimise.components import REASONS
from quorumcast.fitting.optimise.decay import determined
from quorumcast.fitting.optimise.layer_pca import size_layers
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule

RETRAINING = 3  # epochs after each round of pruning by saliency


def fit_lag_members(context: FitContext, design: Design, share: float) -> Candidates:
    recipe = context.recipe
    folds = np.arange(-1 if recipe.refit else 0, recipe.folds)
    plan = plan_training(context, design, recipe.effort, folds).within(share * recipe.effort.work)
    restarts = plan.effort.restarts
    _describe_inputs(plan, design)
    if recipe.layer_pca and not design.linear:
        plan = replace(plan, topology=size_layers(context, plan.objective(1)[0], "topology"))
    outcome = train_networks(plan, recipe.rollout)
    _describe_training(plan, design, outcome)
    members = LagMembers(
        names=tuple(f"{design} #{index + 1}" for index in range(restarts)),
        embedding=plan.embedding,
        topology=plan.topology,
        weights=outcome.last.weights.reshape(restarts, len(folds), -1),
    )
    if not design.linear:
        members = _select_and_prune(plan, outcome, members)
    _describe_size(plan, design, outcome, members)
    stand_ins = replace(members, weights=members.weights[:, -recipe.folds :])
    served = replace(members, weights=members.weights[:, :1]) if recipe.refit else members
    served, runaways = replace_unsound_replicas(context, served, outcome.objective)
    return Candidates(served, stand_ins, runaways)


def _select_and_prune(plan: TrainingPlan, outcome: Outcome, members: LagMembers) -> LagMembers:
    """Each replica picks its subcommittees and prunes on its own training rows."""
    context, recipe = plan.context, plan.context.recipe
    if not recipe.subcommittees and recipe.pruning == "none":
        return members
    objective = plan.objective(_judging_steps(context, members))[0]
    resamples = Resamples.over(objective, plan.rng)
    seats = Seats(np.arange(len(members.networks)), None, members.names)
    if recipe.subcommittees:
        seats = choose_seats(context, members, objective, resamples, recipe.subcommittees)
    weights, resamples = (
        members.networks[seats.networks],
        Resamples(resamples.shares[seats.networks]),
    )

    def criterion(errors: Floats) -> Floats:
        context.tick()
        bias, variance = resamples.scores(errors)
        return bias + variance if seats.by_bias is None else np.where(seats.by_bias, bias, variance)

    if recipe.pruning == "elimination":
        weights = eliminate(objective.only(seats.networks), weights, criterion)
    elif recipe.pruning != "none":
        lesson, decay = outcome.objective.only(seats.networks), outcome.last.decay[seats.networks]
        schedule = Schedule(epochs=RETRAINING, decay=recipe.decay, tick=context.tick)
        weights = prune_by_saliency(lesson, weights, decay, schedule, recipe.pruning == "obs")
    if recipe.pruning != "none":
        kept = float((weights[:, connections(plan.topology)] != 0).mean())
        reason = f"by {recipe.pruning}, the others did not lower the error enough to stay"
        context.decide("pruning", f"{kept:.0%} of the connections kept", reason, kept=kept)
    weights = weights.reshape(len(seats.names), *members.weights.shape[1:])
    return replace(members, names=seats.names, weights=weights)


def _judging_steps(context: FitContext, members: LagMembers) -> int:
    """The step that subcommittees and elimination are judged on: the reliable horizon."""
    if not context.recipe.subcommittees:
        return rollout_steps(context)
    held_out = HeldOutSet.of(context, members.depth, context.reach)
    served = replace(members, weights=members.weights[:, :1])
    errors = held_out.run(served)[:, 0] - held_out.truth  # as in the paper, on the training rows
    context.reliable = reliable_horizon(context, errors, held_out.usable, "members_horizon")
    return int(np.clip(context.reliable, 1, rollout_steps(context)))


def _describe_inputs(plan: TrainingPlan, design: Design) -> None:
    embedding, context = plan.embedding, plan.context
    context.decide(
        "inputs",
        f"{len(embedding.kept)} of {len(embedding.taps[0])} principal components",
        REASONS[context.recipe.components],
        design=str(design),
        lags=dict(zip(context.spec.roles.columns, design.lags, strict=True)),
        variance_shares=embedding.variances / embedding.variances.sum(),
        kept=embedding.kept,
    )


def _describe_training(plan: TrainingPlan, design: Design, outcome: Outcome) -> None:
    recipe = plan.context.recipe
    stages = [
        {
            "name": name,
            "stops": {str(stop): trained.stops.count(stop) for stop in sorted(set(trained.stops))},
            "best_epoch": trained.best_epoch[0],
            "training_error": curve[0],
            "estimate": curve[1],
        }
        for name, trained in outcome.stages
        for curve in [trained.curves[~np.isnan(trained.curves[:, 0, 0]), :, 0].T]
    ]
    plan.context.decide(
        "training",
        f"{len(plan.unseen)} of topology {plan.topology}: "
        + ", then ".join(name for name, _ in outcome.stages),
        f"each stage kept the weights with the lowest {recipe.generalisation} estimate of the "
        f"error on new data; weight decay: {recipe.decay}",
        design=str(design),
        stages=stages,
    )


def _describe_size(
    plan: TrainingPlan, design: Design, outcome: Outcome, members: LagMembers
) -> None:
    """Model size against data size (report 2.4.2), measured on the first network."""
    objective, trained = outcome.objective.only(np.arange(1)), outcome.last
    weights = trained.weights[:1]
    curvature, _ = objective.normal_equations(weights, objective.errors(weights))
    effective = float(determined(curvature, trained.decay[:1]).sum())
    kept = np.count_nonzero(members.networks) / len(members.networks)
    rows = np.count_nonzero(
        plan.context.training.observed[:, 0] & (plan.context.training.age >= members.depth)
    )
    plan.context.decide(
        "size",
        f"{kept:.0f} weights, {min(effective, kept):.0f} of them effective, for {rows} rows",
        "effective parameters are those that the data determine, against the weight decay",
        design=str(design),
        weights=kept,
        effective_parameters=min(effective, kept),
        weights_per_row=kept / rows,
        effective_parameters_per_row=min(effective, kept) / rows,
    )
