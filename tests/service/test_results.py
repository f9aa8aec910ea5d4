"""What comes with a backtest's result, and with a table that is sent as a file."""

import json

from deployments import monthly


def test_a_backtest_names_its_version_and_can_be_read_for_some_series(api, name, refused):
    for _ in range(2):
        api.train(name, monthly(3))
    job = api.wait(api.call("POST", f"/v1/models/{name}/backtest", {"version": 1, "n_windows": 2}))
    path = f"/v1/jobs/{job['id']}/result"
    whole = api.call("GET", path, params={"rows": False})
    assert (job["version"], whole["version"], "rows" in whole) == (1, 1, False)
    own = api.call("GET", path, params={"unique_id": "s1"})
    place = whole["by_series"]["unique_id"].index("s1")
    assert own["metrics"] == {key: whole["by_series"][key][place] for key in own["metrics"]}
    assert own["rows"]["unique_id"] == ["s1"] * 8
    refused(api.get(path, params={"unique_id": "absent"}), 422, "no series 'absent'")


def test_a_file_carries_its_notices_in_a_header_of_bounded_size(api, name):
    data = monthly(40) | {"price": [1.0, 2.0, 4.0] * 800}
    data["unique_id"] = [f"café\n{each}" for each in data["unique_id"]]
    api.train(name, data, inputs=["price"], shared=False)
    future = {"unique_id": ["café\ns0"] * 4, "price": [1, 2, 1, 2]}
    reply = api.post(f"/v1/models/{name}/forecast?format=csv", json={"future": future})
    header = reply.headers["quorumcast-notices"]
    first, *_, last = json.loads(header)
    assert (first["code"], first["unique_id"]) == ("series_skipped", "café\ns1")
    assert "39 series were left out" in last["message"]
    assert len(header) < 3500
