"""What a committee asks of its members, of every kind."""

from functools import cache

import numpy as np
import pytest

from quorumcast.basics.records import Record, Roles
from quorumcast.basics.stored import Section
from quorumcast.committee.batch import Aligned
from quorumcast.committee.members.kinds import KINDS, read_members, write_members
from quorumcast.committee.members.protocol import Cells
from quorumcast.fitting.candidates.propose import propose
from quorumcast.fitting.cohorts import cohorts
from quorumcast.fitting.recipe import PRESETS
from quorumcast.fitting.spec import FitSpec

ROLES, ORIGIN, STEPS = Roles(inputs=("u",)), 200, 6


@cache
def log():
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, 60).repeat(4), np.zeros(240)
    for row in range(1, len(y)):
        y[row] = 0.7 * y[row - 1] + 0.3 * u[row] + u[row - 1]
    return np.column_stack([y + 0.05 * rng.standard_normal(len(y)), u])


@cache
def proposed():
    """A series that every kind stands for."""
    spec = FitSpec(horizon=STEPS, roles=ROLES, recipe=PRESETS["fast"], seasons=())
    ((_, context),) = cohorts([[Record(log()[:, :1], log()[:, 1:])]], spec)
    (proposal,) = propose(context, lambda: None)
    return {type(some.members): some.members for some in proposal.candidates}


@pytest.fixture(params=KINDS, ids=lambda kind: kind.TAG)
def members(request):
    return proposed()[request.param]


def ahead(members, values, origins=(ORIGIN,)):
    return members.forecast(Aligned.whole(values, max(origins)), np.array([origins]), STEPS)[0]


def test_a_forecast_reads_no_target_from_its_origin_on(members):
    other = log().copy()
    other[ORIGIN:, 0] += 5
    both = (ahead(members, values, (ORIGIN, 220))[:, :, 0] for values in (log(), other))
    np.testing.assert_allclose(*both, atol=1e-9)


def test_a_group_gives_the_same_when_stored_and_when_cut_down(members):
    whole, last = ahead(members, log()), len(members.names) - 1
    assert whole.shape[::3] == (len(members.names), STEPS)
    stored = read_members(Section(write_members(members)), 1, ROLES)
    np.testing.assert_array_equal(ahead(stored, log()), whole)
    np.testing.assert_allclose(ahead(members.only(np.array([last])), log())[0], whole[last], 1e-6)


def test_a_free_run_is_the_forecast_and_its_derivative_is_that_of_finite_differences(members):
    values, count = log()[: ORIGIN + STEPS], len(members.names)
    run, total = members.respond(values, ORIGIN), np.zeros((STEPS, 1, STEPS, 1))
    np.testing.assert_allclose(run.outputs, ahead(members, values)[:, :, 0], atol=1e-5)
    run.add_jacobian(total, np.full((count, 1, 1), 1 / count), Cells(np.array([1]), 0, STEPS))
    for row in range(STEPS):
        nudge = np.zeros_like(values)
        nudge[ORIGIN + row, 1] = 1e-3
        up, down = (members.respond(values + way * nudge, ORIGIN).outputs for way in (1, -1))
        slope = (up - down).mean(axis=(0, 1))[:, 0] / 2e-3
        np.testing.assert_allclose(total[:, 0, row, 0], slope, atol=2e-3)
