import gzip
import stat

import pytest

from deployments import Api, Quorumcast, monthly

LIMITS = {
    "max_body_bytes": 50_000,
    "max_model_file_bytes": 1000,
    "max_request_values": 5000,
    "max_rows": 400,
    "max_series": 3,
    "max_work": 10_000,
    "max_queued_jobs": 2,
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """An API with keys, tight limits and no worker."""
    folder = tmp_path_factory.mktemp("guarded")
    with Quorumcast("api", folder, api_keys="first-key, second-key", **LIMITS) as running:
        yield running


@pytest.fixture
def keyed(guarded):
    with guarded.client() as client:
        yield client


def test_keys_guard_every_route_but_the_probes(guarded, keyed, refused):
    paths = keyed.call("GET", "/openapi.json")["paths"] | {"/openapi.json": ["get"]}
    with Api(guarded.url) as stranger, Api(guarded.url, "first-ke") as guesser:
        for path in ("/healthz", "/readyz"):
            assert stranger.call("GET", path) == {"status": "ok"}
            del paths[path]
        for path, methods in paths.items():
            for method in methods:
                refused(stranger.request(method, path), 401, "Authorization")
                refused(guesser.request(method, path), 401, "wrong")
    with Api(guarded.url, "second-key") as holder:
        assert holder.get("/v1/models", headers={"Host": "forecasts.example"}).status_code == 200
    assert "-key" not in guarded.log.read_text()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"X-Forwarded-For": "203.0.113.9"},
        {"X-Forwarded-Proto": "https"},
        {"Forwarded": "for=203.0.113.9"},
        {"X-Real-IP": "203.0.113.9"},
        {"Via": "1.1 proxy"},
    ],
)
def test_without_keys_other_sites_pages_and_proxies_are_refused(api, refused, headers):
    refused(api.get("/v1/models", headers=headers), 403, "QUORUMCAST_API_KEYS")


def test_without_keys_the_servers_own_page_is_served(api):
    own = {"Host": "localhost:8000", "Origin": "http://localhost:8000"}
    assert api.get("/v1/models", headers=own | {"Sec-Fetch-Site": "same-origin"}).is_success


def test_beyond_loopback_the_server_makes_a_private_key(launch, refused):
    server = launch("api", host="0.0.0.0")
    file = server.data_dir / "api-key"
    key = file.read_text().strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert len(key) > 40
    assert key not in server.log.read_text()
    with Api(server.url) as stranger, Api(server.url, key) as holder:
        refused(stranger.get("/v1/models"), 401)
        assert holder.get("/v1/models").is_success


@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [
        ({"content": b" " * 50_001}, 413, ["50,000 bytes"]),
        ({"content": [b" " * 30_000] * 2}, 413, ["50,000 bytes"]),
        ({"files": {"file": b" " * 50_001}}, 413, ["50,000 bytes"]),
        ({"content": gzip.compress(b" " * 10**7), "encoding": "gzip"}, 413, ["decompressed"]),
        ({"content": b"plain", "encoding": "gzip"}, 400, ["not gzip"]),
        ({"content": b"{}", "encoding": "br"}, 415, ["gzip"]),
        ({"json": {"data": {"y": [0] * 5001}}}, 413, ["5,000 values"]),
        ({"files": {"table": b"y\n1\n"}}, 422, ["`file`"]),
    ],
)
def test_bodies_past_a_limit_or_unreadable_are_refused(keyed, refused, sent, status, words):
    body = {name: value for name, value in sent.items() if name != "encoding"}
    headers = {"Content-Encoding": sent.get("encoding", "identity")}
    refused(keyed.post("/v1/models", headers=headers, **body), status, *words)


@pytest.mark.parametrize(
    ("data", "preset", "setting"),
    [
        (monthly(1, 401), "fast", "ROWS"),
        (monthly(4), "fast", "SERIES"),
        (monthly(), "best", "WORK"),
    ],
)
def test_too_much_work_is_refused_naming_the_setting(keyed, refused, data, preset, setting):
    request = {"name": "m", "data": data, "horizon": 4, "preset": preset}
    refused(keyed.post("/v1/models", json=request), 422, f"QUORUMCAST_MAX_{setting}")


def test_a_model_file_has_a_limit_of_its_own(keyed, refused):
    refused(keyed.post("/v1/models/m/file", content=b" " * 1001), 413, "1,000 bytes")


def test_a_full_queue_says_when_to_return_and_shows_in_the_metrics(keyed, refused):
    jobs = [keyed.submit("m", monthly()) for _ in range(2)]
    reply = keyed.post("/v1/models", json={"name": "m", "data": monthly(), "horizon": 4})
    refused(reply, 429, "limit of 2 jobs")
    assert int(reply.headers["retry-after"]) > 0
    assert keyed.wait(jobs[0], 0.05)["status"] == "pending"
    keyed.call("POST", f"/v1/jobs/{jobs[0]['id']}/cancel")
    metrics = keyed.get("/metrics").text
    assert 'quorumcast_queue_jobs{status="pending"} 1.0' in metrics
    assert 'quorumcast_jobs_total{status="cancelled"} 1.0' in metrics
    assert '_count{method="POST",route="/v1/jobs/{job_id}/cancel",status="200"} 1.0' in metrics
