"""Lag members: only sound replicas serve."""

import numpy as np

from quorumcast.basics.records import Record, Roles
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.lags.network import Topology, random_weights
from quorumcast.committee.transforms import RAW
from quorumcast.fitting.candidates.lags.embedding import plain_embedding
from quorumcast.fitting.candidates.lags.stability import replace_unsound_replicas
from quorumcast.fitting.cohorts import cohorts
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.spec import FitSpec


def context_of(y, u):
    spec = FitSpec(horizon=4, roles=Roles(inputs=("u",)), seasons=())
    ((_, context),) = cohorts([[Record(y[:, None], u[:, None])]], spec)
    return context.alone(0, None)


def vetted(*replicas_of_members):
    """Each replica is (skip, hidden): ŷ = skip·y + 10·hidden·tanh(y / 10) + u."""
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=300), np.zeros(300)
    for t in range(1, 300):
        y[t] = 0.5 * y[t - 1] + u[t] + 0.1 * rng.normal()
    context = context_of(y, u)
    embedding = plain_embedding(context.training, ((1,), (0,)), RAW)
    topology = Topology(inputs=2, hidden=(1,), skip=True)
    pairs = np.reshape(replicas_of_members, (-1, 2))
    weights = 0 * random_weights(topology, len(pairs), rng)
    (first, second), _, skip = topology.split(weights)
    first[:, 0, 0], second[:, 0, 0] = 0.1, 10 * pairs[:, 1]
    skip[:, 0, 0], skip[:, 0, 1] = pairs[:, 0], u.std() / y.std()
    weights = weights.reshape(len(replicas_of_members), -1, topology.size)
    members = LagMembers(names=(), embedding=embedding, topology=topology, weights=weights)
    standard, rows = embedding.standardise(context.training.values), np.arange(1, 300)
    objective = Objective(
        topology=topology,
        windows=embedding.windows(standard, rows, 1),
        targets=standard[rows, 0],
        emphasis=np.ones((len(pairs), len(rows))),
    )
    served, unfit = replace_unsound_replicas(context, members, objective)
    return topology.split(served.networks).skip[:, 0, 0].tolist(), unfit


def test_a_replica_that_failed_to_learn_gives_way_to_sound_ones():
    assert vetted([(0.5, 0), (0.0, 0), (0.48, 0), (0.1, 0)]) == ([0.5, 0.5, 0.48, 0.48], ())


def test_a_replica_that_fits_but_would_explode_off_the_data_gives_way():
    assert vetted([(2.5, -2), (0.5, 0)], [(2.5, -2), (2.4, -1.9)]) == ([0.5, 0.5, 2.5, 2.4], (1,))


def test_a_member_is_kept_if_none_is_safer_and_dropped_if_it_runs_away():
    assert vetted([(2.5, -2), (2.4, -1.9)])[1] == ()
    assert vetted([(1.1, 0), (1.15, 0)])[1] == (0,)
