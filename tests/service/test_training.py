import gzip
import io
import json

import pandas as pd
import pytest

import quorumcast
from deployments import monthly, wait_until


def as_file(data, **options):
    return {"file": ("sales.csv", pd.DataFrame(data).to_csv(index=False, **options).encode())}


def test_the_server_forecasts_exactly_what_the_library_does(api, name):
    data = monthly(3)
    reply = api.post("/v1/models", json={"name": name, "data": data, "horizon": 4})
    job = reply.json()
    assert (reply.status_code, reply.headers["location"]) == (202, f"/v1/jobs/{job['id']}")
    assert (job["status"], job["model"], job["series"]) == ("pending", name, 3)
    job = api.wait(job)
    assert (job["status"], job["progress"], job["version"]) == ("succeeded", 1, 1)
    assert api.forecast(name)["forecast"] == quorumcast.fit(data, horizon=4).forecast().table


def test_forms_and_gzip_train_the_same_model_as_json(api, name):
    data = monthly(2)
    api.train(name, data, season_length=[12])
    fields = {"name": name, "horizon": "4", "preset": "fast", "season_length": "[12]", "cap": ""}
    file = as_file(data, sep=";", decimal=",")
    api.wait(api.call("POST", "/v1/models", data=fields | {"delimiter": ";"}, files=file))
    request = {"name": name, "data": data, "horizon": 4, "preset": "fast", "season_length": 12}
    packed = gzip.compress(json.dumps(request).encode())
    api.wait(api.call("POST", "/v1/models", content=packed, headers={"Content-Encoding": "gzip"}))
    first, *others = (api.forecast(name, version=version)["forecast"] for version in (1, 2, 3))
    assert others == [first, first]


def test_a_preview_shows_how_a_file_was_understood(api):
    seen = api.call("POST", "/v1/preview", files=as_file(monthly(2, 24)))
    assert (seen["n_rows"], seen["n_series"], seen["problem"]) == (48, 2, None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data": {"y": [1, 2]}}, ["have 2"]),
        ({"data": {"y": [1, "many", *range(30)]}}, ["'y'", "many"]),
        ({"data": {"y": [1, True, *range(30)]}}, ["'y'"]),
        ({"data": {"ds": [1, 2], "y": list(range(30))}}, ["30"]),
        ({"data": {"y": 3}}, ["'y'", "list"]),
        ({"data": [1, 2]}, ["object of columns"]),
        ({"horizont": 3}, ["horizont", "unknown option"]),
        ({"horizon": 10**6}, ["horizon"]),
        ({"preset": "turbo"}, ["preset", "'paper'"]),
        ({"name": "../../etc/passwd"}, ["name", "letters"]),
        ({"name": "a\n"}, ["name"]),
    ],
)
def test_bad_input_is_refused_before_a_job_is_made(api, name, refused, change, words):
    request = {"name": name, "data": monthly(), "horizon": 4} | change
    refused(api.post("/v1/models", json=request), 422, *words)
    assert api.call("GET", "/v1/jobs", params={"model": name})["items"] == []


def test_one_short_series_is_named_and_the_others_are_served(api, name):
    data = {column: cells[:123] for column, cells in monthly(3).items()}
    job = api.train(name, data)
    assert [n["unique_id"] for n in job["notices"] if n["code"] == "series_skipped"] == ["s2"]
    assert set(api.forecast(name)["forecast"]["unique_id"]) == {"s0", "s1"}


def test_a_key_makes_one_job_however_often_a_form_is_sent(api, name, refused):
    def send(horizon):
        fields = {"name": name, "horizon": horizon, "preset": "fast"}
        key = {"Idempotency-Key": name}
        return api.post("/v1/models", data=fields, files=as_file(monthly()), headers=key)

    first = api.wait(send("4").json())
    assert send("4").json() == first
    refused(send("5"), 422, "different request")


def test_a_small_job_overtakes_a_huge_one_which_can_be_cancelled(api, name, slow, refused):
    huge = api.submit(f"{name}-huge", **slow)
    wait_until(lambda: api.wait(huge, 0.05)["progress"] > 0, "progress")
    api.train(name, monthly())
    refused(api.post(f"/v1/models/{name}-huge/forecast"), 404, "not trained yet", huge["id"])
    cancelled = api.call("POST", f"/v1/jobs/{huge['id']}/cancel")
    assert cancelled["status"] == "cancelled"
    assert 0 < cancelled["progress"] < 0.5
    refused(api.get(f"/v1/models/{name}-huge"), 404, "no model")


def test_jobs_are_paged_newest_first(api, name, refused):
    ids = [api.train(name, monthly())["id"] for _ in range(3)]
    query = {"model": name, "status": "succeeded", "limit": 2}
    first = api.call("GET", "/v1/jobs", params=query)
    last = api.call("GET", "/v1/jobs", params=query | {"cursor": first["next_cursor"]})
    assert [job["id"] for job in first["items"] + last["items"]] == ids[::-1]
    assert last["next_cursor"] is None
    refused(api.get("/v1/jobs/nothing?wait=30"), 404, "no job")


def test_backtests_of_sent_and_of_stored_data_match_the_library(api, name, refused):
    data, windows = monthly(2), {"horizon": 4, "n_windows": 2, "step_size": 3}
    trained = api.train(name, data)
    expected = quorumcast.backtest(data, preset="fast", **windows)
    for job in (
        api.call("POST", "/v1/backtests", {"data": data, "preset": "fast", **windows}),
        api.call("POST", f"/v1/models/{name}/backtest", windows),
    ):
        assert api.wait(job)["status"] == "succeeded"
        result = api.call("GET", f"/v1/jobs/{job['id']}/result")
        assert (result["rows"], result["metrics"]) == (expected.table, expected.metrics)
    csv = api.get(f"/v1/jobs/{job['id']}/result?format=csv").content
    assert pd.read_csv(io.BytesIO(csv)).shape == (16, len(expected.table))
    refused(api.get(f"/v1/jobs/{trained['id']}/result"), 409, "no backtest")
    refused(api.post(f"/v1/models/{name}/backtest", json={"n_windows": 500}), 422, "have")
