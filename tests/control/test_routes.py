"""The routes, the client and the examples, against a real server."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import quorumcast
from quorumcast.control.results import Trial
from quorumcast_service.control.schemas import TrialReply

EXAMPLES = Path(__file__).parents[2] / "examples"
LAST_ROW = {"level": [1], "warmth": [1], "hot": [None], "cold": [None]}


@pytest.fixture
def remote(server, mixer, name):
    with quorumcast.Client(server.url) as client:
        yield client.upload(mixer, name=name)


def test_the_server_answers_as_the_library_does(remote, mixer, wander, tmp_path):
    history = mixer.history(last=50)
    for asked in ({"future": wander(mixer, 4)}, {"candidates": [wander(mixer, 4)] * 2}):
        there, here = (m.simulate(**asked, history=history, jacobian=True) for m in (remote, mixer))
        assert there.table == here.table
        np.testing.assert_equal(there.jacobian, here.jacobian)

    there, here = (m.linearize(steady_state={"hot": 0.4, "cold": 0.3}) for m in (remote, mixer))
    np.testing.assert_equal(vars(there), vars(here))

    history["hot"][-1] = history["cold"][-1] = None
    asked = {"setpoint": {"level": np.linspace(0.5, 9, 6)}, "level": 90}
    plan = remote.control(history, **asked)
    assert plan == mixer.control(history, **asked)
    lost = {name: [None] for name in history}
    asked |= {"state": plan.state, "fail_safe": {"hot": 0.2}, "bounds": {"hot": [[0.1] * 6, None]}}
    assert remote.control(lost, **asked) == mixer.control(lost, **asked)

    remote.export(tmp_path / "there.onnx")
    mixer.export(tmp_path / "here.onnx")
    assert (tmp_path / "there.onnx").read_bytes() == (tmp_path / "here.onnx").read_bytes()
    assert remote.describe()["series"][0]["readiness"] == mixer.describe()["series"][0]["readiness"]


def test_the_trial_and_the_c_file_are_the_librarys(api, remote, mixer, tmp_path):
    asked, path = {"steps": 20, "gain_factors": [3]}, f"/v1/models/{remote.name}"
    reply = api.post(f"{path}/trial", json=asked).json()
    assert Trial.from_reply(TrialReply(**reply).model_dump(mode="json")) == mixer.trial(**asked)
    mixer.export(tmp_path / "here.c", horizon=5)
    there = api.get(f"{path}/export", params={"format": "c", "controller": '{"horizon": 5}'})
    assert there.content == (tmp_path / "here.c").read_bytes()
    remote.export(tmp_path / "named.c", prefix="mixer")
    assert "int mixer_plan(" in (tmp_path / "named.c").read_text()
    assert api.get(f"{path}/export?format=c&controller=5").status_code == 422
    assert api.get(f"{path}/export?format=fmu").status_code == 422


def test_a_simulation_comes_as_csv_too(api, remote):
    future = {"hot": [0.4], "cold": [0.4]}
    reply = api.post(f"/v1/models/{remote.name}/simulate?format=csv", json={"future": future})
    assert reply.text.splitlines()[0] == "target,step,yhat"


@pytest.mark.parametrize(
    ("route", "body", "detail"),
    [
        ("control", {"setpoint": {"depth": 1}}, "'depth'"),
        ("control", {"setpoint": {"level": 1}, "bounds": {"hot": [1, 0]}}, "'hot'"),
        ("control", {"setpoint": {"level": True}}, "setpoint"),
        ("control", {"setpoint": {"level": 1}, "state": "é", "history": LAST_ROW}, "damaged"),
        ("simulate", {"future": {"hot": [1]}}, "'cold'"),
        ("simulate", {"candidates": [[1]]}, "candidates"),
        (
            "linearize",
            {"history": {"level": [1], "warmth": [1], "hot": [1], "cold": [1]}},
            "have 1",
        ),
    ],
)
def test_refusals_are_problems_that_name_the_cause(api, remote, route, body, detail):
    reply = api.post(f"/v1/models/{remote.name}/{route}", json=body)
    assert reply.status_code == 422
    assert detail in reply.json()["detail"]


def test_both_examples_hold_the_reactor(server, tmp_path):
    def run(script):
        plot = tmp_path / f"{script}.png"
        options = ["--url", server.url, "--plot", plot, "--rows", "600", "--preset", "fast"]
        command = [sys.executable, EXAMPLES / script, *options]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert plot.read_bytes().startswith(b"\x89PNG")
        return [float(figure) for figure in re.findall(r"(\S+) mol/l", printed)]

    for error, offset in (run("reactor.py"), run("reactor_do_mpc.py")):
        assert error < 0.0045
        assert abs(offset) < 0.0005
