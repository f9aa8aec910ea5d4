"""Fitted plants, one of each kind that the code treats differently."""

import numpy as np
import pytest
from scipy.signal import lfilter

import lag_plant
import quorumcast
from plants import MIXER, REACTOR


@pytest.fixture(scope="session")
def lag():
    return lag_plant.fit()


@pytest.fixture(scope="session")
def reactor():
    return quorumcast.fit(REACTOR.log(700), 12, preset="fast", **REACTOR.roles)


@pytest.fixture(scope="session")
def mixer():
    """Two controls and two coupled outputs, from three separate experiments."""
    logs = [MIXER.log(300, seed) | {"run": [seed] * 300} for seed in range(3)]
    data = {name: [value for log in logs for value in log[name]] for name in logs[0]}
    return quorumcast.fit(data, 12, preset="fast", experiment_col="run", **MIXER.roles)


@pytest.fixture(scope="session")
def heater():
    """y[k] = 0.7·y[k−1] + 0.6·u[k−4] − 0.5·load[k] + 0.3·draught[k−1], with every role in use."""
    rng = np.random.default_rng(0)
    u, load = rng.uniform(1, 3, 600), rng.uniform(4, 6, 600)
    draught = lfilter([0.04], [1, -0.8], rng.standard_normal(600))
    y = np.full(600, -4.3)
    for k in range(4, 600):
        y[k] = 0.7 * y[k - 1] + 0.6 * u[k - 4] - 0.5 * load[k] + 0.3 * draught[k - 1]
    data = {"y": y + 0.002 * rng.standard_normal(600), "u": u, "load": load, "draught": draught}
    roles = {"controls": "u", "inputs": "load", "past_inputs": "draught"}
    return quorumcast.fit(data, 8, preset="fast", **roles)


@pytest.fixture(scope="session")
def published():
    """Sigmoid layers without a skip path."""
    return quorumcast.fit(REACTOR.log(120), 3, preset="paper", pruning="none", **REACTOR.roles)


@pytest.fixture(scope="session")
def sales():
    """Seasonal growth with an input: smoothers, transforms and weights that vary by step."""
    rng, t = np.random.default_rng(1), np.arange(240)
    price = rng.uniform(1, 2, 240)
    noise = 0.03 * rng.standard_normal(240)
    y = np.exp(3 + 0.01 * t + 0.3 * np.sin(2 * np.pi * t / 12) - 0.4 * price + noise)
    return quorumcast.fit(
        {"y": y, "price": price}, 6, preset="fast", inputs="price", season_length=12
    )


@pytest.fixture
def model(request):
    """The fixture that the test is parametrised with, by name."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def wander():
    """Random values of a model's inputs and controls, within those it was trained on."""

    def table(model, steps, seed=0):
        rng, history = np.random.default_rng(seed), model.history()
        return {name: rng.choice(history[name], steps) for name in model.layout.roles.known}

    return table
