"""The figures that are kept of how a design was embedded and trained, and of its size."""

import numpy as np

from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.candidates.lags.search import Design
from quorumcast.fitting.candidates.lags.training import StagedTraining, TrainingPlan
from quorumcast.fitting.optimise.decay import determined


def inputs_decision(plan: TrainingPlan, design: Design) -> Decision:
    """Record which lags a design reads, and which of their principal components it keeps."""
    embedding, context = plan.embedding, plan.context
    return Decision.of(
        "inputs",
        design=str(design),
        rule=context.recipe.components,
        lags=dict(zip(context.spec.roles.columns, design.lags, strict=True)),
        taps=len(embedding.taps[0]),
        variance_shares=embedding.variances / embedding.variances.sum(),
        kept=embedding.kept,
    )


def training_decision(plan: TrainingPlan, design: Design, outcome: StagedTraining) -> Decision:
    """Record each stage of a design's training, with the first network's learning curve."""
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
    return Decision.of(
        "training",
        design=str(design),
        networks=len(plan.unseen),
        topology=str(plan.topology),
        estimate=recipe.generalisation,
        decay=recipe.decay,
        stages=stages,
    )


def size_decision(
    plan: TrainingPlan, design: Design, outcome: StagedTraining, members: LagMembers
) -> Decision:
    """Record the model's size against the data's (report 2.4.2), for the first network."""
    objective = outcome.objective.only(np.arange(1))
    trained = outcome.last
    training = plan.context.training
    weights = trained.weights[:1]
    curvature, _ = objective.normal_equations(weights, objective.errors(weights))
    kept = np.count_nonzero(members.networks) / len(members.networks)
    effective = min(float(determined(curvature, trained.decay[:1]).sum()), kept)
    rows = np.count_nonzero(training.observed[:, 0] & (training.age >= members.depth))
    return Decision.of(
        "size",
        design=str(design),
        rows=rows,
        weights=kept,
        effective_parameters=effective,
        weights_per_row=kept / rows,
        effective_parameters_per_row=effective / rows,
    )
