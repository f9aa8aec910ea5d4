import pytest

import quorumcast
from deployments import monthly


def test_a_description_holds_each_series_decisions(api, name):
    api.train(name, monthly(3))
    described = api.call("GET", f"/v1/models/{name}", params={"limit": 2})
    assert (described["aliases"], described["n_series"]) == (["current", "latest"], 3)
    assert [each["unique_id"] for each in described["series"]] == ["s0", "s1"]
    (named,) = api.call("GET", f"/v1/models/{name}", params={"unique_id": "s2"})["series"]
    assert named["unique_id"] == "s2"
    assert named["committee"]["members"]


@pytest.mark.parametrize("listing", ["", "/NAME/versions", "/NAME/series"])
def test_pages_make_up_the_whole_list(api, name, listing):
    for model in (name, name, name, f"{name}-b", f"{name}-c"):
        api.train(model, monthly(3, 24))
    path = "/v1/models" + listing.replace("NAME", name)
    pages = [api.call("GET", path, params={"limit": 2})]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(api.call("GET", path, params={"limit": 2, "cursor": cursor}))
    assert len(pages) > 1
    whole = api.call("GET", path, params={"limit": 1000})["items"]
    assert [item for page in pages for item in page["items"]] == whole


def test_aliases_and_rollback_decide_which_version_serves(api, name, refused):
    path = f"/v1/models/{name}"
    api.train(name, monthly())
    assert api.train(name, monthly(seed=1), promote="never")["promoted"] is False
    api.call("PUT", f"{path}/aliases/staging", {"version": "latest"})
    assert [api.forecast(name, version=v)["version"] for v in (None, "staging")] == [1, 2]
    api.call("PUT", f"{path}/aliases/current", {"version": 2})
    assert api.forecast(name)["version"] == 2
    assert api.call("POST", f"{path}/rollback")["version"] == api.forecast(name)["version"] == 1
    refused(api.delete(f"{path}/versions/2"), 409, "staging")
    api.call("DELETE", f"{path}/aliases/staging")
    api.call("DELETE", f"{path}/versions/2")
    refused(api.post(f"{path}/forecast", json={"version": 2}), 404, "no version 2")


def test_a_name_trained_again_after_deletion_serves_the_new_model(api, name, refused):
    api.train(name, monthly())
    old = api.forecast(name)
    api.call("DELETE", f"/v1/models/{name}")
    refused(api.post(f"/v1/models/{name}/forecast"), 404, name)
    refused(api.delete(f"/v1/models/{name}"), 404, name)
    api.train(name, monthly(seed=1))
    new = api.forecast(name)
    assert new["version"] == old["version"]
    assert new["forecast"] != old["forecast"]


def test_a_model_file_carries_appended_rows_to_a_server_or_the_library(api, name, tmp_path):
    api.train(name, monthly(2))
    api.call("POST", f"/v1/models/{name}/observations", {"data": monthly(2, 62)})
    content = api.get(f"/v1/models/{name}/file").content
    for _ in range(2):
        sent = {"content": content, "headers": {"Idempotency-Key": name}}
        assert api.call("POST", f"/v1/models/{name}-copy/file", **sent)["version"] == 1
    assert api.forecast(f"{name}-copy") == api.forecast(name)
    (tmp_path / "m.qcm").write_bytes(content)
    assert quorumcast.load(tmp_path / "m.qcm").forecast().table == api.forecast(name)["forecast"]


def test_a_damaged_model_file_is_refused_and_stores_nothing(api, name, refused):
    api.train(name, monthly())
    good = api.get(f"/v1/models/{name}/file").content
    for bad in (b"", b"cos\nsystem\n", good[:-50], good[:900] + b"\1\2\3" + good[903:]):
        refused(api.post(f"/v1/models/{name}/file", content=bad), 422, "model file")
    assert api.forecast(name, version="latest")["version"] == 1
