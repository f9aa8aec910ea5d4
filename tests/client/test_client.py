"""The client against a real server: it gives what the local library gives."""

import socket

import httpx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import quorumcast
from quorumcast.client import JobFailed, ServerError, Unreachable
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.samples import SUNSPOTS_CSV

FAST = {"horizon": 3, "preset": "fast"}


@pytest.fixture
def client(server):
    with quorumcast.Client(server.url) as session:
        yield session


@pytest.fixture(scope="module")
def shops():
    days = pd.date_range("2024-02-01", periods=70, tz="Europe/Berlin")
    rng = np.random.default_rng(0)
    frames = [
        pd.DataFrame({"shop": n, "ds": days, "y": 20 + rng.normal(size=70)}) for n in ("007", "b")
    ]
    return pd.concat(frames).assign(y=lambda rows: rows.y.where(rows.index != 5))


def test_a_remote_model_behaves_as_a_local_one(client, name, shops):
    past, new, heard = shops[shops.index < 60], shops[shops.index >= 60], []
    local = quorumcast.fit(past, id_col="shop", season_length=[7], **FAST)
    remote = client.fit(
        past, name=name, id_col="shop", season_length=[7], progress=heard.append, **FAST
    )
    assert (remote.version, heard[-1]) == (1, 1)
    assert set(remote.notices) == set(local.notices)
    for asked in (
        {},
        {"unique_id": "007", "paths": 2, "level": np.array([50])},
        {"history": shops},
    ):
        got, expected = remote.forecast(**asked), local.forecast(**asked)
        # Arrays that were read from a store lie otherwise in memory, which moves the last digit.
        pd.testing.assert_frame_equal(got.to_pandas(), expected.to_pandas(), rtol=1e-9, atol=0)
        np.testing.assert_allclose(got.paths or [], expected.paths or [], rtol=1e-9)
        assert got.notices == expected.notices
    remote, local = remote.append(new), local.append(new)
    assert remote.history(last=3) == local.history(last=3)
    assert remote.live_report() == local.live_report()
    assert remote.describe("b")["series"] == local.describe("b")["series"]


def test_backtests_of_a_file_a_dict_and_a_stored_model(client, name):
    table = quorumcast.sunspots()
    local = quorumcast.backtest(table, n_windows=2, **FAST)
    stored = client.fit({"ds": np.array(table["ds"]), "y": table["y"]}, name=name, **FAST)
    for remote in (
        client.backtest(SUNSPOTS_CSV, n_windows=2, **FAST),
        stored.backtest(n_windows=2),
    ):
        assert (remote.table, remote.metrics) == (local.table, local.metrics)


def test_versions_files_and_deletion(client, name, tmp_path):
    local = quorumcast.fit(quorumcast.sunspots(), **FAST)
    first = client.upload(local, name=name)
    first.set_alias("stable")
    assert first.retrain(seed=1).version == client.model(name).describe()["version"] == 2
    assert [each["version"] for each in first.versions()] == [2, 1]
    assert first.rollback() == 1
    client.model(name, "stable").save(tmp_path / "m.qcm")
    assert quorumcast.load(tmp_path / "m.qcm").forecast() == local.forecast()
    assert name in [each["name"] for each in client.models()]
    client.delete(name)
    with pytest.raises(ServerError, match=name) as refusal:
        first.forecast()
    assert (refusal.value.status, refusal.value.code) == (404, "not_found")


def test_a_plant_is_simulated_controlled_and_exported(client, name, tmp_path):
    rng = np.random.default_rng(0)
    u = rng.uniform(size=150)
    log = pd.DataFrame({"u": u, "y": lfilter([0, 0.4], [1, -0.6], u) + 0.01 * rng.normal(size=150)})
    local = quorumcast.fit(log, controls="u", **FAST)
    remote = client.upload(local, name=name)
    now = log.assign(u=log.u[:-1])
    results = []
    for model, path in ((local, tmp_path / "local.onnx"), (remote, tmp_path / "remote.onnx")):
        model.export(path)
        runs = model.simulate(candidates=[log[["u"]][:3], {"u": [1, 1, 1]}])
        plan = model.control(now, setpoint={"y": 0.5}, bounds={"u": [0, 1]})
        results.append((runs.table, plan.moves, model.linearize(log).A.tolist(), path.read_bytes()))
    assert results[0] == results[1]


def test_refusals_are_the_library_s_exceptions_with_the_server_s_words(client, name):
    for data in ({"y": [1.0, float("inf")]}, pd.DataFrame({"y": [1.0, "many"]})):
        with pytest.raises(InvalidData, match="column 'y', row 2"):
            client.fit(data, name=name, **FAST)
    with pytest.raises(InvalidOption, match="sesaon") as refusal:
        client.fit({"y": [1]}, name=name, sesaon=2, **FAST)
    assert refusal.value.status == 422


def test_a_lost_reply_is_retried_and_trains_once(server, name, shops):
    class LosesTheFirstReply(httpx.HTTPTransport):
        lost = False

        def handle_request(self, request):
            reply = super().handle_request(request)
            if self.lost:
                return reply
            self.lost = True
            reply.close()
            raise httpx.ReadError("the connection was reset")

    with quorumcast.Client(server.url, transport=LosesTheFirstReply()) as client:
        assert client.fit(shops, name=name, id_col="shop", **FAST).version == 1
        assert len(list(client.jobs(model=name))) == 1


def test_waiting_ends_at_a_timeout_or_a_cancellation(client, name):
    job = client.submit(quorumcast.sunspots(), 12, name=name, preset="best")
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.01)
    client.job(job.id).cancel()
    with pytest.raises(JobFailed, match="cancelled"):
        job.wait()


def test_a_key_is_sent(launch):
    key = "a-key-of-good-length-0123456789"
    server = launch("serve", api_keys=key, workers=1)
    with quorumcast.Client(server.url, key) as client:
        assert client.models() == []
    with quorumcast.Client(server.url) as client, pytest.raises(ServerError) as refusal:
        client.models()
    assert refusal.value.status == 401


def test_no_server_is_said_plainly():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with quorumcast.Client(url, retries=1) as client, pytest.raises(Unreachable, match=url):
            client.models()
