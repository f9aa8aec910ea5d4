"""Keeping out of service the replicas that failed to learn, or that run away."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.optimise.objective import Objective

FREE_RUN = 1_500  # A plant's network must not run away within so many steps.
FAR = 10  # It has run away once it is this many standard deviations from the log.
EXPLOSIVE = 1.2  # Hidden units can hold in check a skip path that grows by up to this factor.
# A replica is poor if its mean error is this many times the median replica's, or its median error
# this many times the best one's.
POOR_MEAN, POOR_MEDIAN = 2.0, 1.6


def replace_unsound_replicas(
    context: FitContext, members: LagMembers, objective: Objective
) -> tuple[LagMembers, tuple[int, ...]]:
    """Put copies of a member's good replicas in place of those that fit poorly or run away.

    Also returns the members that should not be selected. Those always run away, or are explosive
    where another member is not.
    """
    runaway = explosive = np.zeros(members.weights.shape[:2], dtype=bool)
    if context.plant:
        runaway, explosive = _runs_away(context, members), _skip_growth(members) > EXPLOSIVE
    faults = 2 * runaway + explosive
    usable = objective.emphasis.any(axis=0)
    errors = np.abs(objective.errors(members.networks)[:, usable]).reshape(*faults.shape, -1)
    weights = members.weights.copy()
    for replicas, own, fault in zip(weights, errors, faults, strict=True):
        mean, median, sound = own.mean(axis=1), np.median(own, axis=1), fault == fault.min()
        sound &= mean <= POOR_MEAN * min(np.median(mean[sound]), POOR_MEAN * mean[sound].min())
        sound &= median <= POOR_MEDIAN * median[sound].min()
        best_first = [index for index in mean.argsort() if sound[index]]
        replicas[~sound] = replicas[np.resize(best_first, np.count_nonzero(~sound))]
    unfit = faults.min(axis=1) > min(faults.min(), 1)
    return replace(members, weights=weights), tuple(np.flatnonzero(unfit))


def _runs_away(context: FitContext, members: LagMembers) -> Bools:
    """Which replicas leave the data far behind, when driven by its inputs."""
    values = context.training.longest().values[: members.depth + FREE_RUN]
    run = members.run(values, np.array([members.depth]), len(values) - members.depth)
    strayed = np.abs(run - values[members.depth :, : run.shape[-1]])
    far = strayed > FAR * members.embedding.scale[: run.shape[-1]]
    return np.asarray(far.any(axis=(2, 3, 4)))


def _skip_growth(members: LagMembers) -> Floats:
    """The spectral radius of each replica's skip path: all that acts once its units saturate."""
    skip = members.topology.split(members.networks).skip
    feedback = members.embedding.feedback(members.depth + 1)
    if skip is None or not feedback.size:
        return np.zeros(members.weights.shape[:2])
    outputs, states = members.topology.outputs, feedback.shape[1]
    companion = np.tile(np.eye(states, k=outputs), (len(skip), 1, 1))
    companion[:, -outputs:] = skip @ feedback
    radii: Floats = np.abs(np.linalg.eigvals(companion)).max(axis=1)
    return radii.reshape(members.weights.shape[:2])
