"""No route ignores a part of its request."""

import re

import pytest

from deployments import monthly


@pytest.fixture
def api(local):
    local.train("m", monthly(2, 40))
    return local


def test_every_route_refuses_an_unknown_query_parameter(api):
    for path, methods in api.call("GET", "/openapi.json")["paths"].items():
        address = re.sub(r"\{\w+\}", "1", path.replace("{name}", "m"))
        for method in methods:
            reply = api.request(method, address, params={"verison": 2})
            assert (reply.status_code, "'verison'" in reply.text) == (422, True), (method, path)


@pytest.mark.parametrize(
    ("tail", "body", "words"),
    [
        ("?version=2", None, "takes none"),
        ("", {"version": 2}, "takes no body"),
        ("/observations?unique_id=s0&start=2002-01-01&to=2002-02-01", None, "'from'"),
        ("/observations?unique_id=s0&from=&to=2002-02-01", None, "from: is empty"),
        ("/observations?unique_id=s0&to=2002-02-01&to=2003-01-01", None, "2 times"),
    ],
)
def test_a_slip_in_a_deletion_deletes_nothing(api, tail, body, words):
    before = api.call("GET", "/v1/models/m/history")
    reply = api.request("DELETE", f"/v1/models/m{tail}", json=body)
    assert (reply.status_code, words in reply.json()["detail"]) == (422, True)
    assert api.call("GET", "/v1/models/m/history") == before


def test_a_file_refuses_paths_that_it_cannot_hold(api):
    reply = api.post("/v1/models/m/forecast?format=csv", json={"paths": 2})
    assert (reply.status_code, "`paths`" in reply.text) == (422, True)
