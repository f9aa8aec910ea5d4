import numpy as np
import pytest

import quorumcast
from plants import MIXER, REACTOR
from quorumcast import QuorumcastError
from quorumcast.control.plant import response

EVERY_KIND = pytest.mark.parametrize(
    "model", ["reactor", "mixer", "heater", "published", "sales"], indirect=True
)


def codes(result):
    return {notice.code for notice in result.notices}


def test_a_coupled_plant_is_followed_on_a_new_experiment(mixer):
    log = MIXER.log(350, seed=9, noise=0)
    run = mixer.simulate(
        {name: log[name][50:] for name in MIXER.bounds},
        history={name: values[:50] for name, values in log.items()},
    )
    truth = np.array([log[name][50:] for name in MIXER.targets])
    assert run.table["target"] == ["level"] * 300 + ["warmth"] * 300
    errors = np.reshape(run.table["yhat"], truth.shape) - truth
    assert (np.sqrt((errors**2).mean(axis=1)) < 0.1 * truth.std(axis=1)).all()


@EVERY_KIND
def test_it_is_the_forecast(model, wander):
    future = wander(model, 6)
    run, forecast = model.simulate(future), model.forecast(6, future=future)
    assert run.table["yhat"] == pytest.approx(forecast.table["yhat"], rel=1e-12)


@EVERY_KIND
@pytest.mark.parametrize("unmeasured", [0, 2])
def test_the_jacobian_meets_finite_differences(model, wander, unmeasured):
    history, future, steps = model.history(), wander(model, 16), 16
    for target in model.layout.roles.targets:
        history[target][len(history[target]) - unmeasured :] = [None] * unmeasured
    jacobian = model.simulate(future, history=history, jacobian=True).jacobian
    for name, values in future.items():
        nudges = 1e-5 * np.vstack([np.eye(steps), -np.eye(steps)])
        candidates = [future | {name: values + nudge} for nudge in nudges]
        runs = model.simulate(candidates=candidates, history=history).table["yhat"]
        up, down = np.reshape(runs, (2, steps, -1, steps))
        for index, blocks in enumerate(jacobian.values()):
            expected = (up - down)[:, index].T / 2e-5
            assert np.abs(expected).max() > 1e-4
            np.testing.assert_allclose(blocks[name], expected, atol=1e-5 * np.abs(expected).max())


def test_the_jacobian_shows_dead_time_and_when_each_role_acts(heater, wander):
    jacobian = heater.simulate(wander(heater, 8), jacobian=True).jacobian["y"]
    decay = 0.7 ** np.arange(8)
    np.testing.assert_allclose(jacobian["load"][:, 0], -0.5 * decay, atol=0.02)
    np.testing.assert_allclose(jacobian["u"][:, 0], [0, 0, 0, 0, *0.6 * decay[:4]], atol=0.02)
    assert not np.triu(jacobian["u"]).any()
    assert not np.triu(jacobian["load"], 1).any()


@pytest.mark.parametrize("model", ["mixer", "sales"], indirect=True)
@pytest.mark.parametrize("working_values", [1, response.WORKING_VALUES])
def test_candidates_are_their_own_runs(model, wander, working_values, monkeypatch):
    candidates = [wander(model, 5, seed) for seed in range(3)]
    runs = [model.simulate(future, jacobian=True) for future in candidates]
    monkeypatch.setattr(response, "WORKING_VALUES", working_values)
    batch = model.simulate(candidates=candidates, jacobian=True)
    for index, run in enumerate(runs):
        own = np.equal(batch.table["candidate"], index)
        np.testing.assert_allclose(np.array(batch.table["yhat"])[own], run.table["yhat"])
        for target, blocks in run.jacobian.items():
            for name, block in blocks.items():
                np.testing.assert_allclose(batch.jacobian[target][name][index], block, atol=1e-12)


def test_a_hundred_thousand_steps_stay_on_the_plant(reactor):
    feed = REACTOR.log(500, seed=3)["feed"]
    run = reactor.simulate({"feed": feed * 200})
    cycles = np.reshape(run.table["yhat"], (200, 500))
    np.testing.assert_allclose(cycles[-1], cycles[1], atol=1e-9)
    assert not run.notices


def test_it_says_what_it_assumed_and_what_is_out_of_range(reactor):
    history = reactor.history(last=50)
    history["feed"][-1] = None
    run = reactor.simulate(candidates=[{"feed": [10, 10]}, {"feed": [10, 500]}], history=history)
    assert codes(run) == {"control_held", "out_of_range"}
    assert any("'feed' reaches 500" in notice.message for notice in run.notices)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "`future` must give 'feed'"),
        ({"future": {"fed": [1]}}, "no column 'feed'"),
        ({"future": {"feed": [1, None]}}, "row 2"),
        ({"future": {"feed": [1]}, "history": {"product": [1], "feed": [9]}}, "have 1, need"),
        ({"future": {"feed": [1]}, "candidates": [{"feed": [1]}]}, "not both"),
        ({"candidates": []}, "give 1 to 1,000"),
        ({"candidates": [{"feed": [1]}, {"feed": [1, 2]}]}, "candidate 1 has 2 rows"),
        ({"candidates": [{"feed": [1]}, {"feed": ["x"]}]}, "candidate 1: column 'feed'"),
        ({"candidates": [{"feed": [1] * 300}] * 1000}, "the limit is 200,000"),
        ({"future": {"feed": [1] * 2001}, "jacobian": True}, "at most 2,000 steps"),
    ],
)
def test_refusals_name_the_cause(reactor, asked, message):
    with pytest.raises(QuorumcastError, match=message):
        reactor.simulate(**asked)


def test_a_model_without_drivers_has_nothing_to_simulate():
    model = quorumcast.fit({"y": [1, 3, 2, 4, 3, 5, 4, 6]}, 2, preset="fast")
    with pytest.raises(QuorumcastError, match="use `forecast`"):
        model.simulate({"u": [1]})
    assert model.describe()["series"][0]["readiness"] is None
