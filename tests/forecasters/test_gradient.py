"""The shared networks' gradient, against finite differences."""

import numpy as np
import pytest

from quorumcast.forecasters.networks.features import Features
from quorumcast.forecasters.networks.gradient import Examples, gradient, loss
from quorumcast.forecasters.networks.network import LEVEL_SCORES, Network, Shape
from quorumcast.forecasters.networks.training import initial

SHAPE = Shape(context=3, facts=4, terms=2, code=5, hidden=6, static_sizes=(3,), code_sizes=(2, 4))


def examples(rng, origins=7, steps=3):
    features = Features(
        context=rng.normal(size=(origins, 3)),
        static_codes=rng.integers(3, size=(origins, 1)),
        facts=rng.normal(size=(origins, steps, 4)),
        terms=rng.normal(size=(origins, steps, 2)),
        codes=rng.integers((2, 4), size=(origins, steps, 2)),
    )
    truth = rng.normal(size=(origins, steps))
    floor = np.where(rng.random(truth.shape) < 0.3, truth, -np.inf)
    return Examples(features, truth, floor, rng.random(truth.shape))


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_meets_finite_differences(seed):
    rng = np.random.default_rng(seed)
    batch, weights = examples(rng), 0.3 * rng.normal(size=SHAPE.size)
    kept = 2.0 * (rng.random((len(batch), SHAPE.code)) < 0.7)

    def at(moved):
        return loss(Network(SHAPE, moved).forward(batch.features, kept).quantiles, batch)

    expected = [(at(weights + h) - at(weights - h)) / 2e-6 for h in 1e-6 * np.eye(SHAPE.size)]
    found = gradient(Network(SHAPE, weights), batch, kept)
    assert all(layer.any() for layer in SHAPE.views(found).values())
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_an_untrained_network_gives_a_normal_about_the_plain_forecast():
    rng = np.random.default_rng(0)
    quantiles = initial(SHAPE, rng).forward(examples(rng).features).quantiles
    np.testing.assert_allclose(quantiles, np.broadcast_to(LEVEL_SCORES, quantiles.shape), atol=1e-6)
