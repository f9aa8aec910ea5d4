"""Every rule for the members' weights, and the guard against members that run away."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from quorumcast.committee.batch import Aligned
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.members.lags.embedding import Embedding
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.lags.network import Topology
from quorumcast.committee.transforms import RAW
from quorumcast.fitting.combine.weights import RULES


def errors_of(seed, members=4):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(members, 30)) * 0.5 + np.arange(1, members + 1)[:, None] * rng.normal(
        size=30
    )


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1_000), members=st.integers(1, 6), unit=st.sampled_from([1e-9, 1, 1e9]))
def test_weights_sum_to_one_and_ignore_units_and_order(rule, seed, members, unit):
    errors = errors_of(seed, members)
    weights = RULES[rule](errors @ errors.T, 30)
    backwards = unit * errors[::-1]
    assert weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(RULES[rule](backwards @ backwards.T, 30), weights[::-1], atol=1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_twins_share_their_weight(rule):
    np.testing.assert_allclose(RULES[rule](np.ones((2, 2)), 30), 0.5, atol=1e-6)


@pytest.mark.parametrize(("rule", "least"), [("covariance", None), ("convex", 0)])
def test_weights_meet_a_numerical_optimiser(rule, least):
    moments = errors_of(0) @ errors_of(0).T / 30
    found = optimize.minimize(
        lambda w: w @ moments @ w,
        np.full(4, 0.25),
        bounds=[(least, None)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(RULES[rule](moments, 30), found.x, atol=1e-3)
    assert (found.x.min() < -0.01) == (least is None)


def test_evidence_weights_follow_the_gaussian_likelihood():
    errors = np.random.default_rng(0).normal(size=(3, 20))
    likelihood = [stats.norm(0, np.sqrt(np.mean(own**2))).pdf(own).prod() for own in errors]
    np.testing.assert_allclose(
        RULES["evidence"](errors @ errors.T, 20), likelihood / np.sum(likelihood), rtol=1e-4
    )


def test_a_diverging_member_cannot_spoil_the_forecast():
    embedding = Embedding(
        transform=RAW,
        centre=np.zeros(1),
        scale=np.ones(1),
        fed_back=1,
        lags=((1,),),
        projection=np.eye(1),
        variances=np.ones(1),
        kept=np.arange(1),
    )
    poles = np.array([[[0.9, 0]], [[0.8, 0]], [[3.0, 0]]])
    members = LagMembers(
        names=tuple("abc"),
        embedding=embedding,
        topology=Topology(inputs=1, hidden=()),
        weights=poles,
    )
    ensemble = Ensemble(
        groups=(members,), weights=np.full((1, 3, 2, 1), 1 / 3), steps=4, network=None
    )
    rows = Aligned.whole(np.ones((1, 1)), 1)
    blend = ensemble.forecast(rows, rows.origin, 1_000, np.array([[[-1.0], [1.0]]]))
    assert blend.overruled
    assert np.abs(blend.point).max() < 1
