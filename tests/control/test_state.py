"""The `state` that carries a controller from one call to the next."""

import base64
import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quorumcast
from lag_plant import respond
from quorumcast import QuorumcastError
from quorumcast.control.memory import _checksum

RNG = np.random.default_rng(3)
U = RNG.uniform(-1, 1, 200)
Y = respond(U) + 0.01 * RNG.standard_normal(200)
TIMES = pd.date_range("2026-01-05", periods=200, freq="min")
ASKED = {"setpoint": {"y": 0.5}}


def rows(first, end, **more):
    return {"y": Y[first:end].tolist(), "u": [*U[first : end - 1], None], **more}


@pytest.fixture(scope="module")
def state(lag):
    return lag.control(rows(0, 100), **ASKED).state


@pytest.mark.parametrize("first", [99, 95, 0])
def test_the_rows_since_give_the_plan_of_the_whole_history(lag, state, first):
    whole, carried = (
        lag.control(rows(0, 105), **ASKED),
        lag.control(rows(first, 105), state=state, **ASKED),
    )
    assert carried.moves["u"] == pytest.approx(whole.moves["u"], abs=2e-3)
    assert carried.table["offset"] == pytest.approx(whole.table["offset"], abs=2e-3)
    assert carried == lag.control(rows(99, 105), state=state, **ASKED)


def test_a_single_row_means_that_the_planned_move_was_applied(lag):
    plan = lag.control(rows(0, 100), **ASKED)
    told = {"y": Y[99:101], "u": [plan.moves["u"][0], None]}
    alone = lag.control(rows(100, 101), state=plan.state, **ASKED, level=80)
    assert alone == lag.control(told, state=plan.state, **ASKED, level=80)


def test_times_place_the_rows_and_show_those_that_are_missing():
    model = quorumcast.fit({"ds": TIMES, "y": Y, "u": U}, 20, controls="u", preset="fast")

    def call(first, end, state=None):
        return model.control(rows(first, end, ds=TIMES[first:end]), state=state, **ASKED)

    plan = call(0, 100)
    assert call(99, 100, plan.state).moves["u"] == pytest.approx(plan.moves["u"])
    assert "sensor_lost" in {notice.code for notice in call(110, 111, plan.state).notices}
    with pytest.raises(QuorumcastError, match="ends 5 rows before"):
        call(90, 95, plan.state)


def test_it_survives_the_models_file_and_other_options(lag, state, tmp_path):
    lag.save(tmp_path / "lag.qcm")
    asked = {"state": state, "setpoint": {"y": 1}, "horizon": 7, "offset_window": 30}
    loaded = quorumcast.load(tmp_path / "lag.qcm")
    assert loaded.control(rows(99, 101), **asked) == lag.control(rows(99, 101), **asked)


def test_a_damaged_or_foreign_one_is_refused(lag, reactor, state):
    flipped = state[:50] + "AB"[state[50] == "A"] + state[51:]
    for damaged in (flipped, state[:-8], "", "no state"):
        with pytest.raises(QuorumcastError, match="state: it is damaged"):
            lag.control(rows(99, 101), state=damaged, **ASKED)
    with pytest.raises(QuorumcastError, match="another model"):
        reactor.control({"product": [1], "feed": [None]}, state=state, setpoint={"product": 1})


@settings(max_examples=100, deadline=None, derandomize=True)
@given(place=st.integers(0, 10_000), value=st.floats())
def test_any_numbers_under_a_valid_checksum_are_refused_or_keep_the_bounds(
    lag, state, place, value
):
    content = base64.urlsafe_b64decode(state)[:-8]
    numbers = np.frombuffer(content, "<f8", offset=9).copy()
    numbers[place % len(numbers)] = value
    content = content[:9] + numbers.tobytes()
    altered = base64.urlsafe_b64encode(content + _checksum(content)).decode()
    with contextlib.suppress(QuorumcastError), np.errstate(all="ignore"):
        plan = lag.control(rows(99, 101), state=altered, bounds={"u": [-1, 1]}, **ASKED)
        assert np.abs(plan.moves["u"]).max() <= 1
        assert np.isfinite([plan.cost, *plan.table["yhat"]]).all()
