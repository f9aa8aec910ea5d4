from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from deployments import monthly

WHOLE = pd.DataFrame(monthly(2, 96))


def months(first, end, shift=0):
    rows = WHOLE[WHOLE.groupby("unique_id").cumcount().between(first, end - 1)]
    return rows.assign(y=rows.y + shift).to_dict("list")


def retrain(api, name, **request):
    return api.wait(api.call("POST", f"/v1/models/{name}/retrain", request))


@pytest.fixture
def model(api, name):
    return api.train(name, months(0, 60))["model"]


def test_forecasts_start_from_the_new_end_and_a_repeat_changes_nothing(api, model):
    expected = api.forecast(model, history=months(0, 63))
    first, again = (api.append(model, months(60, 63)) for _ in range(2))
    assert (first["added"], again["added"], again["corrected"]) == (6, 0, 0)
    assert first["revision"] == again["revision"] == 1
    assert api.forecast(model) == expected


def test_a_correction_sent_as_a_file_replaces_the_value(api, model):
    before = api.forecast(model)
    file = {"file": ("fix.csv", b"unique_id,ds,y\ns1,2004-12-01,99.5\n")}
    assert api.call("POST", f"/v1/models/{model}/observations", files=file)["corrected"] == 1
    seen = api.call("GET", f"/v1/models/{model}/history", params={"unique_id": "s1", "last": 1})
    assert seen["history"] == {"unique_id": ["s1"], "ds": ["2004-12-01"], "y": [99.5]}
    assert api.forecast(model) != before


def test_live_accuracy_reports_drift_only_after_a_shift(api, model):
    api.append(model, months(60, 66))
    calm = api.call("GET", f"/v1/models/{model}/accuracy")
    assert (calm["n_scored"], calm["drifted"]) == (12, [])
    wild = months(66, 76)
    wild["y"] = [y + 200 * (i % 2) for i, y in enumerate(wild["y"])]
    api.append(model, wild)
    assert api.call("GET", f"/v1/models/{model}/accuracy")["drifted"] == ["s0", "s1"]


def test_retraining_equals_training_on_all_the_rows(api, model):
    api.append(model, months(60, 72))
    assert retrain(api, model)["version"] == 2
    api.train(f"{model}-fresh", months(0, 72))
    assert api.forecast(model)["forecast"] == api.forecast(f"{model}-fresh")["forecast"]


def test_appended_rows_survive_a_rollback_but_never_override_a_new_upload(api, model):
    retrain(api, model)
    api.append(model, months(60, 62))
    api.call("POST", f"/v1/models/{model}/rollback")
    assert api.forecast(model)["forecast"]["ds"][0] == "2005-03-01"
    api.train(model, months(0, 48))
    assert api.forecast(model)["forecast"]["ds"][0] == "2004-01-01"


def test_if_better_promotes_only_on_evidence(api, name):
    api.train(name, months(0, 10))  # Too short to learn the season from.
    unproven = retrain(api, name, promote="if_better")
    assert (unproven["promoted"], unproven["notices"][-1]["code"]) == (False, "not_promoted")
    assert api.forecast(name)["version"] == 1
    api.append(name, months(10, 96))
    assert retrain(api, name, promote="if_better")["promoted"] is True
    assert api.forecast(name)["version"] == 3


def test_each_api_process_sees_the_others_changes_at_once(split, name):
    one, other = split
    one.train(name, months(0, 60))
    assert other.forecast(name)["forecast"]["ds"][0] == "2005-01-01"
    one.append(name, months(60, 61))
    assert other.forecast(name)["forecast"]["ds"][0] == "2005-02-01"
    retrain(one, name)
    assert other.forecast(name)["version"] == 2
    one.call("POST", f"/v1/models/{name}/rollback")
    assert other.forecast(name)["version"] == 1
    one.call("DELETE", f"/v1/models/{name}")
    assert other.post(f"/v1/models/{name}/forecast").status_code == 404


@pytest.mark.parametrize("deployment", ["serve", "split"])
def test_128_appends_at_the_same_moment_all_succeed(request, name, deployment):
    given = request.getfixturevalue("api" if deployment == "serve" else "split")
    clients = [given, given] if deployment == "serve" else given
    clients[0].train(name, monthly(16, 40))
    whole = pd.DataFrame(monthly(16, 48, seed=1))
    late = whole[whole.ds >= "2003-05"]
    rows = [late[i : i + 1].to_dict("list") for i in range(128)]
    with ThreadPoolExecutor(128) as pool:
        list(pool.map(lambda i: clients[i % 2].append(name, rows[i]), range(128)))
    stored = clients[0].call("GET", f"/v1/models/{name}/history", params={"last": 8})
    assert stored["history"] == late.to_dict("list")
