"""Heavy requests run apart from the API's process, in turn, and only while someone waits."""

import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from deployments import Quorumcast, frozen, is_alive, monthly, wait_until

HEAVY = {"horizon": 100, "paths": 4000}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server with one helper for each weight, and a client of it."""
    settings = {"helpers": 1, "workers": 1, "worker_nice": 0}
    server = Quorumcast("serve", tmp_path_factory.mktemp("helpers"), **settings)
    with server, server.client() as api:
        api.train("m", monthly(3))
        yield server, api


@contextmanager
def stuck_helper(server, api):
    """The only idle helper, frozen, so that the next request to reach one stays in it."""
    for helper in server.helpers():
        helper.kill()
    wait_until(lambda: not server.helpers(), "the helpers to go")
    wait_until(lambda: api.get("/v1/models/m/history").is_success, "a new helper")
    with frozen(helpers := server.helpers()):
        yield helpers[0]


def send_heavy(server):
    """A connection with a heavy request on it."""
    body = json.dumps(HEAVY)
    head = f"POST /v1/models/m/forecast HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))
    connection.sendall(f"{head}\r\n\r\n{body}".encode())
    return connection


def test_heavy_requests_hold_up_no_others_and_end_when_their_clients_leave(own):
    server, api = own
    with stuck_helper(server, api) as helper:
        with ExitStack() as stack:
            for _ in range(45):
                stack.enter_context(send_heavy(server))
            api.forecast("m")
            packed = {"content": gzip.compress(b"{}"), "headers": {"Content-Encoding": "gzip"}}
            assert api.call("POST", "/v1/models/m/forecast", **packed) == api.forecast("m")
            assert api.append("m", monthly(3, 61))["added"] == 3
            assert api.get("/v1/models/m/history").is_success
        wait_until(lambda: not is_alive(helper), "the abandoned work to end")
    wait_until(
        lambda: sum(line["status"] == 499 for line in server.events("request")) == 45,
        "every abandoned request to end",
    )
    assert len(api.forecast("m", **HEAVY)["paths"]) == 4000


def test_a_helper_that_dies_costs_only_its_request(own):
    server, api = own
    with stuck_helper(server, api) as helper, send_heavy(server) as connection:
        api.forecast("m")  # The heavy request has its helper by the time that this is answered.
        helper.kill()
        assert connection.recv(1000).startswith(b"HTTP/1.1 503")
    assert api.get("/v1/models/m/history").is_success


def test_the_process_that_starts_helpers_is_restarted_and_readyz_tells(own):
    server, api = own
    for _ in range(2):
        wait_until(lambda: api.get("/v1/models/m/history").is_success, "a helper")
        helpers = server.helpers()
        helpers[0].parent().kill()
        wait_until(lambda: api.get("/readyz").status_code == 503, "the API to notice")
        api.forecast("m")
        wait_until(lambda orphans=helpers: not any(map(is_alive, orphans)), "the orphans to end")
        assert api.get("/v1/models/m/history").is_success
        assert api.get("/readyz").is_success


def test_small_files_that_unpack_past_the_limit_are_refused_side_by_side(own, refused):
    _, api = own
    file = {"file": gzip.compress(b"y\n") + gzip.compress(b"1\n" * 2**23) * 33}
    with ThreadPoolExecutor(2) as pool:
        for reply in pool.map(lambda _: api.post("/v1/preview", files=file), range(2)):
            refused(reply, 413, "limit")


def test_a_small_body_that_proves_heavy_moves_on_to_the_heavy_turn(own):
    _, api = own
    packed = gzip.compress(json.dumps(HEAVY).encode() + b" " * 300_000)
    sent = {"content": packed, "headers": {"Content-Encoding": "gzip"}}
    assert len(api.call("POST", "/v1/models/m/forecast", **sent)["paths"]) == 4000


def test_a_catalogue_is_forecast_in_parts_as_it_is_whole(own):
    _, api = own
    api.train("many", monthly(2001, 16), shared=False, season_length=1)
    ids = [f"s{number}" for number in range(2001)]
    whole = api.forecast("many", unique_id=ids, future={"x": [1]})
    parts = api.forecast("many", future={"x": [1]}, publish=True)
    assert parts["forecast"] == whole["forecast"]
    assert parts["notices"] == whole["notices"]
