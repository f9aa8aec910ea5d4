"""The nightly loop, trials and exports through the client and the command line."""

import json
import subprocess
import sys

import httpx
import pandas as pd
import pytest

import quorumcast
from deployments import monthly, plant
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


@pytest.fixture
def run(server):
    def run(*arguments):
        command = [sys.executable, "-m", "quorumcast_service", *arguments, "--url", server.url]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def test_the_command_line_tries_and_exports_a_controller(run, api, name, tmp_path):
    pd.DataFrame(plant(300)).to_csv(tmp_path / "log.csv", index=False)
    roles = ["--target", "y", "--controls", "u", "--dead-time", "u=0", "--preset", "fast"]
    trained = run("train", tmp_path / "log.csv", "--name", name, "--horizon", "10", *roles)
    assert trained.returncode == 0, trained.stderr
    assert api.call("GET", f"/v1/models/{name}")["options"]["dead_time"] == {"u": 0}
    assert "end the name in" in run("export", name, "-o", tmp_path / "m.fmu").stderr
    options = {"move_penalty": {"u": 0.37}}
    given = ["--controller", json.dumps(options)]
    assert json.loads(run("trial", name, *given).stdout)["tuning"]["move_penalty"] == {"u": 0.37}
    assert run("export", name, "-o", tmp_path / "remote.c", *given).returncode == 0
    (tmp_path / "m.qcm").write_bytes(api.get(f"/v1/models/{name}/file").content)
    quorumcast.load(tmp_path / "m.qcm").export(tmp_path / "local.c", **options)
    assert (tmp_path / "remote.c").read_text() == (tmp_path / "local.c").read_text()


def test_the_command_line_appends_removes_and_retires(run, api, name, tmp_path):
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


def test_a_file_that_is_read_here_takes_the_training_file_s_encoding(server, name):
    rows = pd.DataFrame(monthly(2)).replace({"s0": "чай", "s1": "мёд"})
    content = rows.to_csv(index=False).encode("cp1251")
    local = quorumcast.fit(quorumcast.read_table(content, encoding="cp1251"), 2, preset="fast")
    with quorumcast.Client(server.url) as client:
        remote, later = client.upload(local, name=name), quorumcast.read_table(content)
        assert remote.forecast(history=later).table == local.forecast().table
        assert remote.append(later).history() == local.history()


def test_the_holidays_of_a_local_and_a_remote_model(server, name):
    rows = {"ds": pd.date_range("2024-11-01", periods=53), "y": [5, 6, 7] * 17 + [5, 6]}
    local = quorumcast.fit(rows, 2, preset="fast", holidays="DE")
    with quorumcast.Client(server.url) as client:
        for model in (local, client.upload(local, name=name)):
            assert model.holidays(horizon=2) == {"ds": ["2024-12-25"], "name": ["Christmas Day"]}
