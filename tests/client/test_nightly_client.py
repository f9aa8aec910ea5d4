"""The nightly loop through the client and the command line."""

import subprocess
import sys

import httpx
import pandas as pd
import pytest

import quorumcast
from deployments import monthly
from quorumcast.errors import InvalidData

TYPO = {"unique_id": ["s0"], "ds": ["2006-01-01"], "y": [90.0]}


def test_the_client_changes_a_model_as_the_library_does(server, name):
    data = monthly(3)
    data["y"][40] += 500
    local = quorumcast.fit(data, 4, preset="fast")
    with quorumcast.Client(server.url) as client:
        remote = client.fit(data, 4, name=name, preset="fast")
        with pytest.raises(InvalidData, match="allow_gap"):
            remote.append(pd.DataFrame(TYPO))
        local, remote = (
            model.append(pd.DataFrame(TYPO), allow_gap=True)
            .remove(["s0", "s1"], start=pd.Timestamp("2004-11-01"))
            .retire("s2")
            for model in (local, remote)
        )
        assert remote.history() == local.history()
        assert remote.history(last=1)["ds"] == ["2004-10-01"] * 2
        assert remote.anomalies() == local.anomalies()
        assert "2003-05-01" in remote.anomalies("s0").table["ds"]


def test_the_command_line_appends_removes_and_retires(server, api, name, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "quorumcast_service", *arguments, "--url", server.url]
        return subprocess.run(command, capture_output=True, text=True)

    api.train(name, monthly(2))
    pd.DataFrame(TYPO).to_csv(tmp_path / "typo.csv", index=False)
    assert "--allow-gap" in run("append", name, tmp_path / "typo.csv").stderr
    assert run("append", name, tmp_path / "typo.csv", "--allow-gap").returncode == 0
    assert run("remove", name, "s0", "--from", "2004-12-01").returncode == 0
    assert run("retire", name, "s1").returncode == 0
    assert api.forecast(name, horizon=1)["forecast"]["ds"] == ["2004-12-01"]


def test_a_short_timeout_allows_for_the_wait_that_the_client_asks_for():
    def answer(request):
        wait = float(request.url.params.get("wait", 0))
        assert request.extensions["timeout"]["read"] == 10 + wait
        job = dict.fromkeys(("model", "version", "promoted", "scores", "error", "created_at"))
        job |= {"id": "j", "kind": "train", "progress": 0, "notices": []}
        return httpx.Response(200, json=job | {"status": "succeeded" if wait else "running"})

    with quorumcast.Client(timeout=10, transport=httpx.MockTransport(answer)) as client:
        assert client.job("j").wait().status == "succeeded"
