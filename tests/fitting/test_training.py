"""The optimiser, the weight decay, the early stop and pruning, against independent answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from quorumcast.committee.members.lags.network import Topology, random_weights
from quorumcast.committee.members.lags.rollout import RolloutWindows
from quorumcast.fitting.optimise.decay import FIXED, determined
from quorumcast.fitting.optimise.early_stop import ErrorEstimate
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule, StopReason, train
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.paper.backpropagation import backpropagate
from quorumcast.fitting.paper.estimates import bootstrap, error_estimate, withhold
from quorumcast.fitting.paper.pruning import brain_damage, brain_surgeon, eliminate
from quorumcast.fitting.paper.subcommittees import Resamples, rank_subcommittees


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regression(inputs, targets, hidden=(), networks=1):
    return Objective(
        topology=Topology(inputs=len(inputs), hidden=hidden),
        windows=RolloutWindows.of_rows(inputs),
        targets=targets,
        emphasis=np.ones((networks, len(targets))),
    )


def with_ones(inputs):
    return np.vstack([inputs, np.ones(inputs.shape[1])]).T


@pytest.mark.parametrize("knee", [None, 0.1])
def test_the_optimiser_meets_scipy(rng, knee):
    inputs = rng.normal(size=(2, 200))
    targets = 2 * np.tanh(inputs[0] - 0.5 * inputs[1] + 0.3) + 0.1 * rng.standard_t(3, 200)
    objective = replace(regression(inputs, targets, (1,)), knee=knee and np.full(200, knee))
    start = np.array([0.5, 0.1, 0, 1, 0])
    ours = train(objective, start[None], Schedule(epochs=100, tolerance=1e-9))
    theirs = optimize.least_squares(
        lambda w: w[3] * np.tanh(w[:2] @ inputs + w[2]) + w[4] - targets,
        start,
        **({"loss": "soft_l1", "f_scale": knee} if knee else {}),
    )
    np.testing.assert_allclose(ours.weights[0], theirs.x, atol=2e-3)
    assert ours.stops == (StopReason.CONVERGED,)


def test_a_network_trains_the_same_alone_and_in_a_batch(rng):
    inputs = rng.normal(size=(3, 80))
    objective = regression(inputs, np.sin(inputs.sum(axis=0)), (4,), networks=5)
    start, schedule = random_weights(objective.topology, 5, rng), Schedule(epochs=8)
    alone = train(objective.only(np.array([3])), start[3:4], schedule)
    np.testing.assert_allclose(
        train(objective, start, schedule).weights[3], alone.weights[0], atol=1e-4
    )
    assert alone.stops == (StopReason.EPOCH_LIMIT,)


def test_rows_without_emphasis_teach_nothing(rng):
    inputs = rng.normal(size=(2, 60))
    objective = regression(inputs, np.sin(inputs[0]), (3,))
    objective.emphasis[:, 40:] = 0
    spoiled = replace(objective, targets=objective.targets + 50 * (np.arange(60) >= 40))
    start = random_weights(objective.topology, 1, rng)
    schedule = Schedule(epochs=10, decay="evidence")
    np.testing.assert_array_equal(
        train(objective, start, schedule).weights, train(spoiled, start, schedule).weights
    )


def test_backpropagation_lowers_the_error(rng):
    inputs = rng.normal(size=(2, 100))
    objective = regression(inputs, np.tanh(inputs[0]), (3,), networks=4)
    start = random_weights(objective.topology, 4, rng)
    before, after = (
        objective.total(objective.errors(w)) for w in (start, backpropagate(objective, start, 10))
    )
    assert (after < 0.5 * before).all()


def test_the_early_stop_restores_the_best_weights(rng):
    inputs = rng.normal(size=(4, 80))
    objective = regression(inputs, inputs[0] + rng.normal(size=80), (8,))
    objective.emphasis[:, 40:] = 0
    monitor = ErrorEstimate(1 - objective.emphasis)
    trained = train(
        objective, random_weights(objective.topology, 1, rng), Schedule(epochs=60), monitor
    )
    estimates = trained.curves[:, 1, 0]
    assert trained.stops == (StopReason.EARLY_STOP,)
    assert estimates[-1] > 1.2 * estimates.min()
    assert np.mean(objective.errors(trained.weights)[0, 40:] ** 2) == pytest.approx(estimates.min())


def test_fixed_decay_is_ridge_regression(rng):
    inputs, targets = rng.normal(size=(5, 12)), rng.normal(size=12)
    trained = train(
        regression(inputs, targets), np.zeros((1, 6)), Schedule(epochs=5, decay="fixed")
    )
    design = with_ones(inputs)
    ridge = np.linalg.solve(design.T @ design + FIXED * np.eye(6), design.T @ targets)
    np.testing.assert_allclose(trained.weights[0], ridge, atol=1e-4)


def test_evidence_decay_maximises_the_marginal_likelihood(rng):
    inputs = rng.normal(size=(39, 150))
    design = with_ones(inputs)
    targets = design @ rng.normal(0, 0.3, 40) + rng.normal(size=150)

    def surprise(logs):
        covariance = np.exp(logs[0]) * (np.eye(150) + design @ design.T / np.exp(logs[1]))
        return -stats.multivariate_normal(cov=covariance).logpdf(targets)

    best = np.exp(optimize.minimize(surprise, [0, 2], method="Nelder-Mead", tol=0.01).x[1])
    schedule = Schedule(epochs=30, decay="evidence", tolerance=-1)
    trained = train(regression(inputs, targets), np.zeros((1, 40)), schedule)
    assert trained.decay[0, 0] == pytest.approx(best, rel=0.05)


def test_effective_parameters_are_the_trace_of_the_hat_matrix(rng):
    design = rng.normal(size=(30, 6))
    hat = design @ np.linalg.solve(design.T @ design + 9 * np.eye(6), design.T)
    shares = determined((design.T @ design)[None], np.full((1, 6), 9.0))
    assert shares.sum() == pytest.approx(np.trace(hat), rel=1e-4)


@pytest.mark.parametrize(
    ("estimate", "undo", "expected"),
    [
        ("aic", lambda value: 50 * np.log(value), 50 * np.log(2) + 2 * 7),
        ("fpe", lambda value: value, 2 * 57 / 43),
        ("mdl", np.log, np.log(2) + 7 * np.log(50) / 50),
    ],
)
def test_single_sample_criteria_are_equations_16_to_18(rng, estimate, undo, expected):
    monitor = error_estimate(estimate, np.ones((1, 50), dtype=bool), np.ones((1, 50)), rng)
    assert undo(monitor(np.arange(1), np.full((1, 50), 2.0), np.array([7.0]))) == pytest.approx(
        expected
    )


def test_the_bootstrap_estimate_is_equation_33(rng):
    allowed, losses = np.ones((1, 4_000), dtype=bool), rng.uniform(size=(1, 4_000))
    drawn = bootstrap(allowed, 1, rng)
    missed = np.mean(drawn == 0)
    expected = (losses.mean() - (1 - missed) * losses[drawn > 0].mean()) / missed
    monitor = error_estimate("bootstrap", allowed, drawn, rng)
    assert monitor(np.arange(1), losses, np.ones(1)) == pytest.approx(expected)
    assert missed == pytest.approx(np.exp(-1), abs=0.02)


def test_split_and_kfold_watch_rows_that_are_not_learned():
    allowed, fold = np.arange(12)[None] >= 2, np.arange(12)[None] < 4
    learned, watched = withhold("split", allowed, fold)
    assert (np.flatnonzero(learned).tolist(), np.flatnonzero(watched).tolist()) == (
        [*range(2, 10)],
        [10, 11],
    )
    learned, watched = withhold("kfold", allowed, fold)
    assert (np.flatnonzero(learned).tolist(), np.flatnonzero(watched).tolist()) == (
        [*range(4, 12)],
        [0, 1, 2, 3],
    )


def test_the_papers_estimate_draws_15_times_36_allowed_rows(rng):
    allowed = np.arange(200)[None] % 2 == 0
    row_weights = error_estimate("resample", allowed, allowed * 1.0, rng).row_weights
    assert row_weights[allowed].sum() == row_weights.sum() == 15 * 36


@pytest.mark.parametrize("prune", [brain_surgeon, brain_damage])
def test_the_predicted_rise_is_exact_on_a_linear_model(rng, prune):
    design = rng.normal(size=(100, 6)) + rng.normal(size=(100, 1))
    if prune is brain_damage:  # which takes the curvature to be diagonal
        design = 10 * np.linalg.qr(design)[0]
    targets = design @ [2, 0, 0, -1, 0, 0] + 0.1 * rng.normal(size=100)
    weights, least = np.linalg.lstsq(design, targets)[:2]
    pruned, rise = prune(design.T @ design, weights, np.arange(6) < 5, 1.0, 6)
    assert np.flatnonzero(pruned).tolist() == [0, 3, 5]
    assert np.sum((design @ pruned - targets) ** 2) - least[0] == pytest.approx(rise)
    np.testing.assert_allclose(pruned[[0, 3, 5]], np.linalg.lstsq(design[:, [0, 3, 5]], targets)[0])


def test_elimination_removes_the_idle_connections_and_keeps_the_mean(rng):
    inputs = 5 + rng.normal(size=(4, 300))
    objective = regression(inputs, inputs[0] - inputs[2] + 0.3 * rng.normal(size=300))
    weights = np.array([[1, 0.005, -1, -0.002, 0]])
    resamples = Resamples.draw(np.ones((1, 300), dtype=bool), rng)
    pruned = eliminate(objective, weights, lambda errors: sum(resamples.scores(errors)))
    assert np.flatnonzero(pruned[0, :4]).tolist() == [0, 2]
    assert objective.errors(pruned).mean() == pytest.approx(objective.errors(weights).mean())


def test_a_network_may_be_in_both_subcommittees_or_in_neither():
    bias, variance = np.array([[0.1, 0.9, 0.2, 0.8]]).T, np.array([[0.1, 0.2, 0.9, 0.8]]).T
    assert rank_subcommittees(bias, variance, (2, 2)).ravel().tolist() == [0, 2, 0, 1]


def test_momentum_reaches_a_lower_error_in_the_same_epochs(rng):
    inputs = rng.normal(size=(3, 200))
    objective = regression(inputs, np.sin(2 * inputs[0]) * inputs[1], (6,), networks=20)
    start = random_weights(objective.topology, 20, rng)
    plain, carried = (
        train(objective, start, Schedule(epochs=12, momentum=share)).curves[-1, 0]
        for share in (0, 0.75)
    )
    assert np.median(carried) < 0.9 * np.median(plain)


def test_a_later_stage_goes_on_with_the_decay_that_was_found(rng):
    inputs = rng.normal(size=(2, 100))
    objective = regression(inputs, np.sin(inputs[0]) + rng.normal(0, 0.1, 100), (3,), networks=2)
    schedule = Schedule(epochs=10, decay="evidence")
    first = train(objective, random_weights(objective.topology, 2, rng), schedule)
    # Four times the error on the same scale of weights needs four times the decay.
    heavier = replace(objective, emphasis=4 * objective.emphasis)
    second = train(heavier, first, replace(schedule, epochs=0))
    np.testing.assert_allclose(second.decay, 4 * first.decay)
    np.testing.assert_array_equal(second.damping, first.damping)


def test_leaving_out_rows_without_emphasis_changes_no_equation(rng):
    inputs = rng.normal(size=(2, 30))
    emphasis = rng.uniform(size=(3, 30)) * (rng.uniform(size=(3, 30)) < 0.6)
    objective = replace(regression(inputs, rng.normal(size=30)), emphasis=emphasis)
    weights, design = rng.normal(size=(3, 3)), with_ones(inputs)
    errors = objective.errors(weights)
    curvature, gradient = objective.normal_equations(weights, errors)
    np.testing.assert_allclose(curvature, (design.T * emphasis[:, None]) @ design, atol=1e-5)
    np.testing.assert_allclose(gradient, (emphasis * errors) @ design, atol=1e-4)
