"""Smoothers against textbook recursions, and the search for seasons."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import quorumcast
from quorumcast.basics.records import Record, Roles
from quorumcast.committee.batch import Aligned, padded_width
from quorumcast.committee.members.smoothers.filters import impulse_response
from quorumcast.committee.members.smoothers.smoothers import Smoothers
from quorumcast.committee.transforms import RAW, Transform
from quorumcast.fitting.prepare.seasons import find_seasons
from quorumcast.fitting.prepare.training_batch import TrainingBatch
from quorumcast.fitting.prepare.training_set import gather

PLAIN = Smoothers(
    names=("plain",),
    transform=RAW,
    scales=np.zeros(1, dtype=int),
    seasons=(),
    zeros=np.array([[[1.0, 0, 0]]]),
    poles=np.array([[[0.7, 0, 0]]]),
    gains=(),
    memory=np.ones(1),
    drift=np.zeros((1, 2)),
    effects=np.zeros((1, 1, 0)),
    span=500,
)


def forecast(smoothers, y, steps):
    return smoothers.forecast(
        Aligned.whole(y[:, None], len(y)), np.array([[len(y)]]), steps
    ).ravel()


def test_the_impulse_response_meets_scipy():
    zeros, poles, periods = [1, 0.9, 0.4, 0.8], [0.6, 0.7, 0, -0.5], (1, 1, 1, 5)
    expected = signal.unit_impulse(60)
    for zero, pole, period in zip(zeros, poles, periods, strict=True):
        gap = [1] + [0] * (period - 1)
        expected = signal.lfilter([*gap, -zero], [*gap, -pole], expected)
    found = impulse_response(np.array([zeros], dtype=float), np.array([poles]), periods, 60)
    np.testing.assert_allclose(found[0], expected, atol=1e-12)


def test_a_smoother_is_holts_damped_trend():
    y = np.random.default_rng(0).normal(0.3, 1, 300).cumsum()
    damping, first, second = 0.9, 0.6, 0.8
    alpha = 1 - first * second / damping
    beta = (1 + damping - alpha - first - second) / damping
    level, trend = y[0], 0.0
    for value in y:
        error = value - level - damping * trend
        level, trend = level + damping * trend + alpha * error, damping * trend + beta * error
    holt = replace(
        PLAIN, zeros=np.array([[[1, damping, 0]]]), poles=np.array([[[first, second, 0]]])
    )
    np.testing.assert_allclose(
        forecast(holt, y, 60), level + trend * np.cumsum(damping ** np.arange(1, 61))
    )


@pytest.mark.parametrize("drift", [(1, 0), (0, 1)])
def test_drift_is_the_mean_change_or_the_least_squares_slope(drift):
    y = np.random.default_rng(1).normal(1, 3, 400).cumsum()
    slope = np.dot(drift, [np.diff(y).mean(), np.polyfit(np.arange(400), y, 1)[0]])
    ahead = forecast(replace(PLAIN, drift=np.array([drift], dtype=float)), y, 2)
    assert ahead[1] - ahead[0] == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("length", [5, 18, 31])
def test_a_profile_is_found_at_any_phase(length):
    y = np.tile([3.0, 9, 4, 1], 12)
    seasonal = replace(
        PLAIN,
        seasons=(4,),
        gains=(np.ones((1, 1, 3)),),
        zeros=np.array([[[1.0, 0, 0, 0]]]),
        poles=np.array([[[0.7, 0, 0, 0]]]),
    )
    np.testing.assert_allclose(forecast(seasonal, y[:length], 9), y[length : length + 9])


def test_many_origins_at_once_see_nothing_after_themselves():
    y = 50 + np.random.default_rng(2).normal(size=90).cumsum() + np.tile([5, 0, -5], 30)
    model = quorumcast.fit({"y": y.tolist()}, 4, season_length=3, preset="fast")
    (smoothers,) = model.series[""].committee.ensemble.groups
    together = smoothers.forecast(Aligned.whole(y[:, None], 90), np.array([[20, 41, 90]]), 30)[0]
    np.testing.assert_allclose(together[:, 0, 1].ravel(), forecast(smoothers, y[:41], 30))


@pytest.mark.parametrize("name", ["sqrt", "log"])
def test_a_transform_has_an_inverse_and_a_slope_everywhere(name):
    transform, at = Transform(name, (2.0,)), np.array([-50, -0.1, 0, 0.3, 7, 1e4])
    np.testing.assert_allclose(transform.undo(transform.apply(at)), at, atol=1e-12)
    change = (transform.apply(at + 1e-5) - transform.apply(at - 1e-5)) / 2e-5
    np.testing.assert_allclose(transform.slope(at), change, rtol=1e-4)


def seasons_of(y, x=None, hints=()):
    record = Record(y[:, None], np.empty((len(y), 0)) if x is None else x[:, None])
    training = gather([record], Roles(inputs=() if x is None else ("u",)))
    return find_seasons(TrainingBatch.of([training], padded_width(len(y))), hints)[0]


@pytest.mark.parametrize(
    ("periods", "rows"), [((12,), 60), ((7,), 200), ((30,), 400), ((24, 168), 2_000)]
)
def test_seasons_are_found(periods, rows):
    rng, t = np.random.default_rng(0), np.arange(rows)
    y = 0.05 * t + rng.normal(size=rows) + 8 * np.sin(2 * np.pi * t / periods[0])
    y += sum(rng.normal(0, 2, period)[t % period] for period in periods)
    assert seasons_of(y) == periods


def test_noise_walks_and_drifting_cycles_have_no_season():
    noise = np.random.default_rng(0).normal(size=(40, 150))
    assert sum(bool(seasons_of(y)) for y in [*noise[:20], *noise[20:].cumsum(axis=1)]) == 0
    assert seasons_of(np.array(quorumcast.sunspots()["y"])) == ()


def test_a_repeating_excitation_is_no_season():
    u = np.tile(np.random.default_rng(0).normal(size=100), 10)
    assert seasons_of(signal.lfilter([0, 1], [1, -0.8], u**3), u) == ()
