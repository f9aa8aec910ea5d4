"""Networks, rollouts and their derivatives, against plain loops and finite differences."""

import numpy as np
import pytest

from quorumcast.committee.members.lags.network import Topology, predict
from quorumcast.committee.members.lags.rollout import BLOCK, RolloutWindows, inputs_along, roll
from quorumcast.fitting.optimise.jacobian import trajectory_jacobian

TOPOLOGIES = [
    Topology(inputs=4, hidden=()),
    Topology(inputs=4, hidden=(3,), skip=True),
    Topology(inputs=4, hidden=(4, 3), activation="sigmoid"),
    Topology(inputs=4, hidden=(3,), outputs=2, skip=True),
]


def case(topology, steps):
    rng = np.random.default_rng(1)
    feedback = 0.2 * rng.normal(size=(4, 3 * topology.outputs))
    return 0.5 * rng.normal(size=(2, topology.size)), RolloutWindows(
        rng.normal(size=(4, steps, 3)), feedback
    )


def test_a_network_meets_a_hand_worked_value():
    topology = Topology(inputs=2, hidden=(1,), skip=True)
    weights = np.array([[0.5, -1.0, 0.25, 2.0, 0.1, 3.0, 4.0]])
    expected = 2 * np.tanh(0.5 * 1 - 1 * 2 + 0.25) + 0.1 + 3 * 1 + 4 * 2
    assert predict(topology, weights, np.array([[1.0], [2.0]])).item() == pytest.approx(expected)


def test_the_sigmoid_is_the_logistic_function():
    at = np.array([-800, -2.0, 0, 3, 800])
    np.testing.assert_allclose(
        TOPOLOGIES[2].activate(at), [0, 0.119203, 0.5, 0.952574, 1], atol=1e-6
    )


@pytest.mark.parametrize("topology", TOPOLOGIES, ids=str)
def test_a_rollout_is_the_network_fed_its_own_forecasts(topology):
    weights, windows = case(topology, BLOCK + 5)
    trail, expected = np.zeros(3 * topology.outputs), []
    for step in range(windows.steps):
        inputs = windows.known[:, step, 2] + windows.feedback @ trail
        expected.append(predict(topology, weights[1:], inputs[:, None])[0, :, 0])
        trail = np.concatenate([trail[topology.outputs :], expected[-1]])
    np.testing.assert_allclose(roll(topology, weights, windows)[1, 2], expected, atol=1e-10)


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("topology", TOPOLOGIES, ids=str)
def test_the_jacobian_meets_finite_differences(topology, steps):
    weights, windows = case(topology, steps)
    trajectory = roll(topology, weights, windows)
    scale = np.random.default_rng(2).uniform(size=(2, trajectory[0].size))
    jacobian = trajectory_jacobian(
        topology, weights, windows, inputs_along(windows, trajectory), scale
    )
    for index, nudge in enumerate(1e-6 * np.eye(topology.size)):
        change = roll(topology, weights + nudge, windows) - roll(topology, weights - nudge, windows)
        np.testing.assert_allclose(
            jacobian[:, index], change.reshape(2, -1) / 2e-6 * scale, atol=1e-7
        )


def test_limits_hold_an_unstable_rollout():
    windows = RolloutWindows(np.ones((1, 50, 1)), np.ones((1, 1)), np.array([[[-5.0]], [[5.0]]]))
    run = roll(Topology(inputs=1, hidden=()), np.array([[2.0, 0.0]]), windows)
    assert run.ravel()[:3].tolist() == [2, 5, 5]
    assert run.max() == 5
