"""The nightly loop through the API, on both databases."""

import pandas as pd
import pytest
from sqlalchemy import func, select

import quorumcast
from deployments import monthly
from quorumcast_worker import training
from quorumcast_worker.store.schema import changes

WHOLE = pd.DataFrame(monthly(3, 96))


def months(first, end, ids=("s0", "s1")):
    chosen = WHOLE.groupby("unique_id").cumcount().between(first, end - 1)
    return WHOLE[chosen & WHOLE.unique_id.isin(ids)].to_dict("list")


def history(api, **query):
    return api.call("GET", "/v1/models/m/history", params=query)["history"]


def retrain(api, **request):
    return api.call("POST", "/v1/models/m/retrain", request)


def logged(api):
    with api.database.reading() as connection:
        return connection.scalars(select(func.length(changes.c.content))).all()


@pytest.fixture
def api(local):
    local.train("m", months(0, 60))
    return local


def test_the_server_follows_changes_exactly_as_the_library_does(api):
    model = quorumcast.fit(months(0, 60), 4, preset="fast")
    for rows in (months(58, 61, ("s0", "s2")), months(61, 80, ("s0", "s2"))):
        api.append("m", rows)
        model = model.append(rows)
        assert api.forecast("m")["forecast"] == model.forecast().table
    query = {"unique_id": ["s0", "s2"], "from": "2006-07-01"}
    assert api.call("DELETE", "/v1/models/m/observations", params=query)["removed"] == 4
    api.call("DELETE", "/v1/models/m/series", params={"unique_id": "s1"})
    model = model.remove(["s0", "s2"], start="2006-07-01").retire("s1")
    assert api.forecast("m")["forecast"] == model.forecast().table
    assert api.call("GET", "/v1/models/m/series")["items"] == ["s0", "s2"]
    api.wait(retrain(api))
    fresh = quorumcast.fit(model.history(), 4, preset="fast")
    assert api.forecast("m")["forecast"] == fresh.forecast().table


def test_a_far_row_needs_confirming(api):
    typo = {"unique_id": ["s0"], "ds": ["2006-01-01"], "y": [5]}
    reply = api.post("/v1/models/m/observations", json={"data": typo})
    assert (reply.status_code, "allow_gap" in reply.text) == (422, True)
    assert api.append("m", typo, allow_gap=True)["added"] == 1


def test_the_log_holds_few_and_small_changes_and_only_while_they_are_needed(api, monkeypatch):
    monkeypatch.setattr("quorumcast_worker.store.undoing._UNDOABLE", 2)
    for month in range(60, 90):
        api.append("m", months(0, month + 2))
        last = {"unique_id": ["s0", "s1"], "from": WHOLE.ds[month + 1]}
        api.call("DELETE", "/v1/models/m/observations", params=last)
    assert history(api) == months(0, 90)
    assert len(logged(api)) <= 8
    assert sum(logged(api)) < 12_000
    api.wait(retrain(api))
    api.call("DELETE", "/v1/models/m/versions/1")
    assert (logged(api), history(api)) == ([], months(0, 90))


def test_a_slow_retraining_does_not_undo_a_corrected_upload(api):
    slow = retrain(api)
    api.train("m", months(10, 60))
    api.append("m", months(60, 61))
    ended = api.wait(slow)
    assert (ended["promoted"], ended["notices"][-1]["code"]) == (False, "not_promoted")
    assert history(api) == months(10, 61)
    assert history(api, version=ended["version"]) == months(0, 60)


def test_rows_appended_while_an_upload_trains_are_carried_into_its_columns(api):
    def with_kinds(rows, *kinds):
        return rows | {"kind": [kinds[i % len(kinds)] for i in range(len(rows["y"]))]}

    api.train("m", with_kinds(months(0, 60), "b", "c"), inputs=["kind"])
    upload = api.submit("m", with_kinds(months(0, 58), "a", "b", "c"), inputs=["kind"])
    api.append("m", with_kinds(months(60, 62), "b", "c"))
    api.wait(upload)
    found = history(api, unique_id="s0", last=3)
    assert (found["y"], found["kind"][1:]) == ([None, *months(60, 62)["y"][:2]], ["b", "c"])


def test_an_upload_of_other_data_says_what_it_could_not_carry(api):
    upload = api.submit("m", {"ds": list(range(30)), "y": list(range(30))})
    api.append("m", months(60, 62))
    assert api.wait(upload)["notices"][-1]["code"] == "changes_not_carried"
    api.call("POST", "/v1/models/m/rollback")
    assert history(api) == months(0, 62)


def test_an_upload_with_another_time_step_says_so_too(api):
    years = [f"{1990 + i}-01-01" for i in range(20)]
    upload = api.submit("m", {"unique_id": ["s0"] * 20, "ds": years, "y": list(range(20))})
    api.append("m", months(60, 62))
    assert api.wait(upload)["notices"][-1]["code"] == "changes_not_carried"


def test_a_label_that_training_never_saw_is_kept(api):
    def with_kind(rows, *kinds):
        return rows | {"kind": [kinds[i % len(kinds)] for i in range(len(rows["y"]))]}

    api.train("m", with_kind(months(0, 60), "b", "c"), inputs=["kind"])
    upload = api.submit("m", with_kind(months(0, 60), "a", "b"), inputs=["kind"])
    api.append("m", with_kind(months(60, 61), "a"))
    api.append("m", with_kind(months(61, 63), "c", "new"))
    assert history(api, unique_id="s0", last=3)["kind"] == ["a", "c", "new"]
    api.wait(upload)
    api.wait(retrain(api))
    assert history(api, unique_id="s0", last=3)["kind"] == ["a", "c", "new"]


def test_deleting_the_source_of_a_retraining_loses_no_row(api):
    api.train("m", months(0, 50))
    job = retrain(api, version=1, promote="never")
    api.append("m", months(60, 62), version=1)
    api.call("DELETE", "/v1/models/m/versions/1")
    assert history(api, version=api.wait(job)["version"]) == months(0, 62)


def test_a_series_that_fails_in_a_retraining_keeps_its_rows_and_committee(api, monkeypatch):
    api.append("m", months(60, 72))
    before, fit = api.forecast("m", unique_id="s0")["forecast"], training.fit_batch
    with monkeypatch.context() as patch:
        patch.setattr(training, "fit_batch", lambda s, *a: 1 / 0 if s[0].id == "s0" else fit(s, *a))
        job = api.wait(retrain(api))
    assert [n["unique_id"] for n in job["notices"] if n["code"] == "series_not_retrained"] == ["s0"]
    assert (api.forecast("m", unique_id="s0")["forecast"], job["promoted"]) == (before, True)
    assert history(api) == months(0, 72)
    api.wait(retrain(api))
    assert api.forecast("m", unique_id="s0")["forecast"] != before


def test_if_better_reports_both_scores(api):
    api.append("m", months(60, 72))
    job = api.wait(retrain(api, promote="if_better"))
    scores = job["scores"]
    assert job["promoted"] == (scores["challenger"] < scores["current"])
    assert all(f"{score:.4g}" in job["notices"][-1]["message"] for score in scores.values())


def test_the_list_of_models_counts_added_and_retired_series(api):
    def counted():
        return api.call("GET", "/v1/models")["items"][0]["series"]

    api.append("m", months(0, 60, ("s2",)))
    assert counted() == 3
    api.call("DELETE", "/v1/models/m/series", params={"unique_id": ["s0", "s1"]})
    assert counted() == 1


def test_a_carried_series_that_cannot_be_forecast_is_named_and_keeps_its_rows(api, tmp_path):
    def with_control(rows):
        return rows | {"u": [index % 5 for index in range(len(rows["y"]))]}

    def named(notices):
        return [n["unique_id"] for n in notices if "cannot be forecast" in n["message"]]

    def forecast():
        return api.forecast("m", horizon=1, future={"u": [1]})

    upload = api.submit("m", with_control(months(0, 60, ("s0",))), controls=["u"])
    api.append("m", months(0, 3, ("s2",)))
    api.wait(upload)
    for _ in range(2):
        assert named(forecast()["notices"]) == ["s2"]
        assert (
            history(api, unique_id="s2")["y"]
            == months(0, 3, ("s2",))["y"]
            == history(api)["y"][60:]
        )
        assert len(api.call("GET", "/v1/models/m")["series"]) == 1
        assert named(api.wait(retrain(api))["notices"]) == ["s2"]
    (tmp_path / "m.qcm").write_bytes(api.get("/v1/models/m/file").content)
    assert quorumcast.load(tmp_path / "m.qcm").notices[-1].unique_id == "s2"
    api.append("m", with_control(months(3, 60, ("s2",))))
    assert not named(api.wait(retrain(api))["notices"])
    assert forecast()["forecast"]["unique_id"] == ["s0", "s2"]
    assert history(api, unique_id="s2")["y"] == months(0, 60, ("s2",))["y"]


def test_a_stored_model_refuses_a_part_of_a_summed_step(local):
    days = pd.date_range("2024-01-01", periods=143).strftime("%F").tolist()
    local.train("m", {"ds": days[:140], "y": [10] * 140}, freq="W", resample="sum")
    part = {"data": {"ds": days[140:], "y": [10] * 3}}
    reply = local.post("/v1/models/m/observations", json=part)
    assert (reply.status_code, "only a part" in reply.text) == (422, True)


def test_a_provisional_committee_is_fitted_again_as_its_series_grows(local, tmp_path):
    model = quorumcast.fit(months(0, 60), 4, preset="fast").append(months(58, 60, ("s2",)))
    model.save(tmp_path / "m.qcm")
    local.call("POST", "/v1/models/m/file", content=(tmp_path / "m.qcm").read_bytes())
    local.append("m", later := months(60, 96, ("s0", "s1", "s2")))
    expected = model.append(later).forecast()
    assert local.forecast("m")["forecast"] == expected.table
    assert local.forecast("m", unique_id="s2")["forecast"]["yhat"] == expected.table["yhat"][8:]
