"""The state-space candidates for a committee: a linear one, and networks if they do better."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.state_space.dynamics import Dynamics, stacked
from quorumcast.committee.members.state_space.kalman import Belief, Filter
from quorumcast.committee.members.state_space.members import StateSpaceMembers
from quorumcast.fitting.candidates.state_space.linear import StandardisedLog, linear_outputs
from quorumcast.fitting.candidates.state_space.nonlinear import PROMISING, Networks, fit_networks
from quorumcast.fitting.candidates.state_space.polynomials import radius
from quorumcast.fitting.candidates.state_space.realisation import Output, assemble, linear_core
from quorumcast.fitting.combine.held_out import Candidates
from quorumcast.fitting.context import FitContext

MIN_ROWS = 30  # The longest record must have at least this many.
CONTROLLING_REPLICAS = 2  # Only the best few serve, as each adds its states to the controller.
# The rows that a member's filter reads: so many of its slowest time constants, to forget its start.
SHORTEST_SPAN, LONGEST_SPAN, SPAN_TIME_CONSTANTS = 24, 120, 4
CONCLUSIVE = 0.02  # Networks that leave under this share of the linear error are right.
TYPICAL_ROWS = 1_200  # This many rows show which states go with which measurements.
# A history's first state is less certain than the log suggests: by this factor on what a row
# does not tell of it, and by this share of all its variance.
GUESS_VARIANCE_FACTOR, GUESS_VARIANCE_SHARE = 4.0, 0.02
UNSETTLED_PARTS = 10  # The filter has not settled in the first of so many parts of those rows.
RIDGE = 1e-6  # For each row, this keeps the regression of the states solvable.
MIN_DECAY = 1e-9  # An unstable pole counts as decaying by this share a row, and so as very slow.
WARM_UPS_IN_RECORD = 3  # The longest record must hold so many warm-ups.
LINEAR_PARTS = 5  # The linear models take one part in so many of the work.


def suits_state_space(context: FitContext) -> bool:
    """Say whether a series gets state-space members.

    A seasonal one is left to the lags, unless its season was only found in a control's test signal.
    """
    spec, training = context.spec, context.training
    told = spec.dead_time or spec.integrating
    seasonal = context.seasons and (spec.seasons or not spec.roles.controls)
    measured = training.observed[:, : len(spec.roles.forecast)].sum(axis=0).min()
    able = not context.recipe.asks_for_lags and min(context.longest_record, measured) >= MIN_ROWS
    return bool(able and (told or (context.plant and not seasonal)))


def state_space_candidates(context: FitContext, until: float) -> list[Candidates]:
    """Fit the linear state-space member, and networks around it if they do better.

    With controls, only the better of the two is a candidate. It is judged by prediction errors,
    which feedback cannot fool.

    `until` is the share of the fit's work that is done by the end.
    """
    log, targets, begun = StandardisedLog.of(context), context.n_targets, context.meter.done
    versions = _versions(log, context.spec.integrating)
    context.meter.advance(begun + (until - begun) / LINEAR_PARTS)
    networks = fit_networks(log, versions[0][:targets])
    found_integrating = (
        any(own.model.integrating for own in versions[0]) and not context.spec.integrating
    )
    if found_integrating and not (networks and networks.error < CONCLUSIVE):
        # To a linear model, a plant whose gain changes sign looks like one that drifts.
        settling = _versions(log, ())
        rivals = fit_networks(log, settling[0][:targets])
        left = _log_variance(networks.targets if networks else versions[0][:targets])
        if rivals and _log_variance(rivals.targets) < left + np.log(PROMISING):
            versions, networks = settling, rivals
    context.meter.advance(until)
    found = []
    if networks is None or not context.spec.roles.controls:
        cores = [linear_core(outputs[:targets]) for outputs in versions]
        found.append(_candidates(log, "linear state space", cores, versions, [0]))
    if networks is not None:
        outputs = [(*networks.targets, *own[targets:]) for own in versions[1:]]
        served = networks.ranking[: CONTROLLING_REPLICAS if context.spec.roles.controls else None]
        found.append(_candidates(log, "state-space network", networks.cores, outputs, served))
    return [replace(found[0], decisions=(_decision(log, versions[0], networks),)), *found[1:]]


def _versions(
    log: StandardisedLog, integrating: tuple[str, ...] | None
) -> list[tuple[Output, ...]]:
    """The linear models of all that is forecast: on all rows, and then without each fold."""
    columns = range(len(log.context.spec.roles.forecast))
    return list(zip(*(linear_outputs(log, own, integrating) for own in columns), strict=True))


def _log_variance(targets: Sequence[Output]) -> float:
    """The mean logarithm of the prediction errors' variances."""
    return float(np.log([own.model.variance for own in targets]).mean())


def _candidates(
    log: StandardisedLog,
    name: str,
    cores: Sequence[Dynamics],
    versions: Sequence[Sequence[Output]],
    served: list[int],
) -> Candidates:
    """The last of the `cores` and of their outputs' `versions` are the folds'."""
    context, outputs = log.context, versions[0]
    built = [assemble(*pair, log.centre, log.scale) for pair in zip(cores, versions, strict=True)]
    maps, noises, states = zip(*built, strict=True)
    every = _with_guess(log, stacked(maps), np.array(noises))
    folds = every.each(lambda array: array[-context.recipe.folds :])
    slowest = max(radius(own) for o in outputs for own in (o.model.poles, o.model.noise_zeros))
    span = np.clip(SPAN_TIME_CONSTANTS / max(1 - slowest, MIN_DECAY), SHORTEST_SPAN, LONGEST_SPAN)
    stand_ins = StateSpaceMembers(
        names=(name,),
        filter=folds,
        plant_states=states[0],
        span=every.dynamics.depth + int(span),
        centre=log.centre,
        scale=log.scale,
        integrating=tuple(own.column for own in outputs if own.model.integrating),
        sample_every=log.sample_every,
    )
    rivals = folds.dynamics.first_states(states[0]) if context.spec.roles.controls else None
    members = replace(stand_ins, filter=every.each(lambda array: array[served]), rivals=rivals)
    # A forecast from early in a later record would read the end of the one before.
    warm_up = members.span if context.training.n_records > 1 else 2 * members.depth
    warm_up = max(min(warm_up, context.longest_record // WARM_UPS_IN_RECORD), members.depth)
    if context.training.n_records > 1:
        stand_ins = replace(stand_ins, span=warm_up)
    return Candidates(members=members, stand_ins=stand_ins, warm_up=warm_up)


def _with_guess(log: StandardisedLog, dynamics: Dynamics, noise: Floats) -> Filter:
    """Follow the log from a vague start, and regress the states on their rows."""
    last = int(log.age.argmax())
    rows = np.arange(last - min(log.age[last], TYPICAL_ROWS + dynamics.depth), last + 1)
    rows, (count, _), size = rows[dynamics.depth :], dynamics.bias.shape, dynamics.states
    columns = np.concatenate([dynamics.taps[:, 0], np.arange(dynamics.outputs)])
    standard = np.hstack([log.read(dynamics.taps), log.values[:, : dynamics.outputs]])[rows]
    taps, measured = np.hsplit(
        standard * log.scale[columns] + log.centre[columns], [len(dynamics.taps)]
    )
    measured = np.where(log.observed[rows, : dynamics.outputs], measured, np.nan)
    vague = Filter(dynamics=dynamics, noise=noise, guess=np.empty(0), guess_covariance=np.eye(size))
    start = Belief(np.zeros((count, size)), vague.guess_covariance)
    trail = vague.follow(start, taps[:, None], measured[:, None])[1]

    settled = len(rows) // UNSETTLED_PARTS
    states = trail[settled:-1, :, :size].swapaxes(0, 1)
    design = np.hstack([standard, np.ones((len(rows), 1))])[settled + 1 :]
    ridge = RIDGE * len(design) * np.eye(design.shape[1])
    slopes = np.linalg.solve(design.T @ design + ridge, design.T @ states)
    misses, spread = states - design @ slopes, states - states.mean(axis=1, keepdims=True)
    guess_covariance = (
        GUESS_VARIANCE_FACTOR * misses.mT @ misses + GUESS_VARIANCE_SHARE * spread.mT @ spread
    ) / len(design)
    slopes[:, :-1] /= log.scale[columns, None]
    slopes[:, -1] -= log.centre[columns] @ slopes[:, :-1]
    return replace(vague, guess=slopes.mT.copy(), guess_covariance=guess_covariance)


def _behaviour(target: Output) -> str:
    if target.model.shared:
        return "unstable"
    return "integrating" if target.model.integrating else "stable"


def _decision(
    log: StandardisedLog, outputs: Sequence[Output], networks: Networks | None
) -> Decision:
    names, targets = log.context.spec.roles.columns, outputs[: log.context.n_targets]
    found = {
        names[own.column]: {
            "order": own.model.order + own.model.integrating,
            "noise_order": len(own.model.noise_zeros) - 1,
            "behaviour": _behaviour(own),
            "sample_every": log.sample_every[own.column],
            "dead_time": {
                names[c]: d for c, d in zip(own.sources[:, 0], own.model.dead, strict=True)
            },
        }
        for own in targets
    }
    choice = "; ".join(
        f"{name}: {own['behaviour']}, order {own['order']}" for name, own in found.items()
    )
    reason = "by the evidence of prediction errors under a noise model; " + (
        f"networks leave {100 * networks.error:.2g}% of its held-out squared error"
        if networks
        else "networks did no better"
    )
    return Decision.of("state_space", words=(choice, reason), outputs=found)
