import io

import numpy as np
import pandas as pd
import pytest

from deployments import monthly


@pytest.fixture(scope="module")
def shop(server):
    with server.client() as api:
        return api.train("forecast-shop", monthly(3))["model"]


def test_an_empty_request_gives_the_trained_horizon_and_two_intervals(api, shop):
    reply = api.call("POST", f"/v1/models/{shop}/forecast")
    table = pd.DataFrame(reply["forecast"])
    assert (reply["version"], reply["notices"], len(table)) == (1, [], 12)
    assert list(table.ds[:2]) == ["2005-01-01", "2005-02-01"]
    assert (np.diff(table[["lo-95", "lo-80", "yhat", "hi-80", "hi-95"]]) > 0).all()


def test_options_choose_series_steps_columns_and_paths(api, shop):
    options = {"level": [], "quantiles": [0.025], "mean": True, "paths": 5, "version": "latest"}
    reply = api.forecast(shop, unique_id=["s1"], horizon=30, **options)
    assert list(reply["forecast"]) == ["unique_id", "ds", "step", "yhat", "mean", "q-0.025"]
    assert np.shape(reply["paths"]) == (5, 30)


def test_a_history_is_used_and_not_stored(api, shop):
    before = api.forecast(shop)
    longer = api.forecast(shop, history=monthly(1, 66))["forecast"]
    assert (longer["unique_id"], longer["ds"][0]) == (["s0"] * 4, "2005-07-01")
    assert api.forecast(shop) == before


@pytest.mark.parametrize(("kind", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_files_hold_the_same_forecast(api, shop, kind, read):
    table = read(io.BytesIO(api.post(f"/v1/models/{shop}/forecast?format={kind}").content))
    assert list(table.yhat) == pytest.approx(api.forecast(shop)["forecast"]["yhat"], rel=1e-12)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"unique_id": "s9"}', 422, ["'s9'"]),
        ('{"version": 9}', 404, ["no version 9"]),
        ('{"version": "staging"}', 404, ["no alias staging"]),
        ('{"version": true}', 422, ["version"]),
        ('{"level": [NaN]}', 422, ["level"]),
        ('{"horizon": 10000, "paths": 10000}', 413, ["limit"]),
        ('{"history": {"unique_id": [[1]], "y": [1]}}', 422, ["[1]"]),
        ('{"horizon": ', 422, ["not JSON"]),
        ("[]", 422, ["object"]),
        ('{"history": ' + "[" * 5000, 422, ["nested"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_name_their_cause(api, shop, refused, body, status, words):
    refused(api.post(f"/v1/models/{shop}/forecast", content=body), status, *words)


def test_unknown_paths_and_methods_are_problems_too(api, refused):
    refused(api.get("/v2/nothing"), 404, "/v2/nothing")
    refused(api.put("/healthz"), 405)


def test_a_form_gives_the_future_as_a_file(api, name):
    data = monthly() | {"[x] price": [i % 5 for i in range(60)]}
    api.train(name, data, inputs=["[x] price"])
    file = {"file": ("future.csv", b"[x] price\n1\n4\n")}
    sent = api.call("POST", f"/v1/models/{name}/forecast", data={"horizon": "2"}, files=file)
    assert (
        sent["forecast"] == api.forecast(name, horizon=2, future={"[x] price": [1, 4]})["forecast"]
    )


def test_a_helper_gives_the_same_replies_as_the_api_itself(api, name):
    api.train(name, monthly(30))
    api.append(name, {"unique_id": ["s0", "new"], "ds": ["2005-01-01"] * 2, "y": [90, 90]})
    whole = pd.DataFrame(api.forecast(name)["forecast"])
    few = pd.DataFrame(api.forecast(name, unique_id=["s0", "s29", "new"])["forecast"])
    pd.testing.assert_frame_equal(
        whole[whole.unique_id.isin(few.unique_id)].reset_index(drop=True), few
    )
