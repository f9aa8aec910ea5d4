from types import SimpleNamespace

import numpy as np
import pytest
from scipy import signal

from quorumcast.fitting.holdout import SCORED, Forecasts
from quorumcast.fitting.persistence import persistence_ratio


@pytest.mark.parametrize(("weights", "expected"), [([1, 0], 1), ([0, 1], 0.1 / 0.5)])
def test_a_blend_that_foresees_the_lasting_errors_has_less_persistence(weights, expected):
    noise, shocks = np.random.default_rng(0).normal(size=(2, 1000, 20))
    lasting = signal.lfilter([0.6], [1, -0.8], shocks)  # with the same variance as the noise
    quantiles = np.array([0 * lasting[..., None] + 2**0.5 * SCORED, lasting[..., None] + SCORED])
    everywhere, rare = np.ones((2, 1000, 20)), np.zeros(1000, dtype=bool)
    forecasts = Forecasts(quantiles, everywhere, np.full(1000, -np.inf), rare)
    holdout = SimpleNamespace(truth=lasting + noise, weights=everywhere[0])
    ratio = persistence_ratio(holdout, forecasts, np.array(weights, float))
    assert ratio == pytest.approx(expected, abs=0.05)
