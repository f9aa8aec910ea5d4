"""From one design to members that stand for seats: size, train, select, prune and describe."""

from dataclasses import replace

import numpy as np

from quorumcast.committee.candidates import Candidates, Trial
from quorumcast.committee.components import REASONS
from quorumcast.committee.decay import determined
from quorumcast.committee.lag_members import LagMembers
from quorumcast.committee.lag_training import Course, Outcome, rollout_steps, train_networks
from quorumcast.committee.layer_pca import size_layers
from quorumcast.committee.levenberg_marquardt import Schedule
from quorumcast.committee.pruning import connections, eliminate, prune_by_saliency
from quorumcast.committee.search import Design, plan_course
from quorumcast.committee.study import Study
from quorumcast.committee.subcommittees import Resamples, Seats, choose_seats, reliable_horizon
from quorumcast.committee.task import Floats
from quorumcast.committee.vetting import vet_replicas

RETRAINING = 3  # epochs after each round of pruning by saliency


def fit_lag_members(study: Study, design: Design, share: float) -> Candidates:
    recipe = study.recipe
    folds = np.arange(-1 if recipe.refit else 0, recipe.folds)
    course = plan_course(study, design, recipe.effort, folds).within(share * recipe.effort.work)
    restarts = course.effort.restarts
    _describe_inputs(course, design)
    if recipe.layer_pca and not design.linear:
        course = replace(course, topology=size_layers(study, course.objective(1)[0], "topology"))
    outcome = train_networks(course, recipe.rollout)
    _describe_training(course, design, outcome)
    members = LagMembers(
        names=tuple(f"{design} #{index + 1}" for index in range(restarts)),
        embedding=course.embedding,
        topology=course.topology,
        weights=outcome.last.weights.reshape(restarts, len(folds), -1),
    )
    if not design.linear:
        members = _select_and_prune(course, outcome, members)
    _describe_size(course, design, outcome, members)
    stand_ins = replace(members, weights=members.weights[:, -recipe.folds :])
    served = replace(members, weights=members.weights[:, :1]) if recipe.refit else members
    served, runaways = vet_replicas(study, served, outcome.objective)
    return Candidates(served, stand_ins, runaways)


def _select_and_prune(course: Course, outcome: Outcome, members: LagMembers) -> LagMembers:
    """Each replica picks its subcommittees and prunes on its own training rows."""
    study, recipe = course.study, course.study.recipe
    if not recipe.subcommittees and recipe.pruning == "none":
        return members
    objective = course.objective(_judging_steps(study, members))[0]
    resamples = Resamples.over(objective, course.rng)
    seats = Seats(np.arange(len(members.networks)), None, members.names)
    if recipe.subcommittees:
        seats = choose_seats(study, members, objective, resamples, recipe.subcommittees)
    weights, resamples = (
        members.networks[seats.networks],
        Resamples(resamples.shares[seats.networks]),
    )

    def criterion(errors: Floats) -> Floats:
        study.tick()
        bias, variance = resamples.scores(errors)
        return bias + variance if seats.by_bias is None else np.where(seats.by_bias, bias, variance)

    if recipe.pruning == "elimination":
        weights = eliminate(objective.only(seats.networks), weights, criterion)
    elif recipe.pruning != "none":
        lesson, decay = outcome.objective.only(seats.networks), outcome.last.decay[seats.networks]
        schedule = Schedule(epochs=RETRAINING, decay=recipe.decay, tick=study.tick)
        weights = prune_by_saliency(lesson, weights, decay, schedule, recipe.pruning == "obs")
    if recipe.pruning != "none":
        kept = float((weights[:, connections(course.topology)] != 0).mean())
        reason = f"by {recipe.pruning}, the others did not lower the error enough to stay"
        study.decide("pruning", f"{kept:.0%} of the connections kept", reason, kept=kept)
    weights = weights.reshape(len(seats.names), *members.weights.shape[1:])
    return replace(members, names=seats.names, weights=weights)


def _judging_steps(study: Study, members: LagMembers) -> int:
    """The step that subcommittees and elimination are judged on: the reliable horizon."""
    if not study.recipe.subcommittees:
        return rollout_steps(study)
    trial = Trial.of(study, members.depth, study.reach)
    served = replace(members, weights=members.weights[:, :1])
    errors = trial.run(served)[:, 0] - trial.truth  # as in the paper, on the training rows
    study.reliable = reliable_horizon(study, errors, trial.usable, "members_horizon")
    return int(np.clip(study.reliable, 1, rollout_steps(study)))


def _describe_inputs(course: Course, design: Design) -> None:
    embedding, study = course.embedding, course.study
    study.decide(
        "inputs",
        f"{len(embedding.kept)} of {len(embedding.taps[0])} principal components",
        REASONS[study.recipe.components],
        design=str(design),
        lags=dict(zip(study.task.roles.columns, design.lags, strict=True)),
        variance_shares=embedding.variances / embedding.variances.sum(),
        kept=embedding.kept,
    )


def _describe_training(course: Course, design: Design, outcome: Outcome) -> None:
    recipe = course.study.recipe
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
    course.study.decide(
        "training",
        f"{len(course.unseen)} of topology {course.topology}: "
        + ", then ".join(name for name, _ in outcome.stages),
        f"each stage kept the weights with the lowest {recipe.generalisation} estimate of the "
        f"error on new data; weight decay: {recipe.decay}",
        design=str(design),
        stages=stages,
    )


def _describe_size(course: Course, design: Design, outcome: Outcome, members: LagMembers) -> None:
    """Model size against data size (report 2.4.2), measured on the first network."""
    objective, trained = outcome.objective.only(np.arange(1)), outcome.last
    weights = trained.weights[:1]
    curvature, _ = objective.normal_equations(weights, objective.errors(weights))
    effective = float(determined(curvature, trained.decay[:1]).sum())
    kept = np.count_nonzero(members.networks) / len(members.networks)
    rows = np.count_nonzero(
        course.study.sample.observed[:, 0] & (course.study.sample.age >= members.depth)
    )
    course.study.decide(
        "size",
        f"{kept:.0f} weights, {min(effective, kept):.0f} of them effective, for {rows} rows",
        "effective parameters are those that the data determine, against the weight decay",
        design=str(design),
        weights=kept,
        effective_parameters=min(effective, kept),
        weights_per_row=kept / rows,
        effective_parameters_per_row=min(effective, kept) / rows,
    )
