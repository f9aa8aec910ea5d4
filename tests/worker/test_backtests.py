"""A backtest that the server runs after a training, with as many windows as fit."""

from deployments import monthly


def test_a_training_is_backtested_and_a_cancelled_backtest_does_not_hide_that(local):
    job = local.submit("m", monthly(2, 36), horizon=12, backtest=True)
    assert not local.step({"id": job["backtest"]})
    local.wait(job)
    tested = local.wait({"id": job["backtest"]})
    assert (tested["status"], tested["model"], tested["version"]) == ("succeeded", "m", 1)
    assert "fewer_windows" in [notice["code"] for notice in tested["notices"]]
    assert len(local.call("GET", f"/v1/jobs/{tested['id']}/result")["windows"]["cutoff"]) == 2
    again = local.call("POST", "/v1/models/m/backtest", {})
    local.call("POST", f"/v1/jobs/{again['id']}/cancel")
    query = {"model": "m", "kind": "backtest", "version": 1, "status": "succeeded"}
    assert local.call("GET", "/v1/jobs", params=query)["items"] == [tested]
    assert local.post("/v1/models/m/backtest", json={"n_windows": 3}).status_code == 422


def test_the_backtest_goes_with_its_training_and_never_stands_in_its_way(local):
    job = local.submit("m", monthly(2, 36), backtest=True)
    local.call("POST", f"/v1/jobs/{job['id']}/cancel")
    assert local.call("GET", f"/v1/jobs/{job['backtest']}")["status"] == "cancelled"
    short = local.wait(local.submit("m", monthly(2, 12), horizon=12, backtest=True))
    assert (short["status"], short["backtest"]) == ("succeeded", None)
    assert "backtest_skipped" in [notice["code"] for notice in short["notices"]]
