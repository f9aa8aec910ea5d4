"""Ordinary slips spoil nothing that is stored, and can be taken back."""

import numpy as np
import pandas as pd
import pytest

import quorumcast
from deployments import monthly

PATH = "/v1/models/m"


def days(first, end, freq="D", start="2024-01-01"):
    return pd.date_range(start, periods=end, freq=freq)[first:].strftime("%F").tolist()


def rows(ids, times, y=None):
    values = [5 + index % 3 if y is None else y for index in range(len(times))]
    ids = [each for each in ids for _ in times]
    return {"unique_id": ids, "ds": times * len(set(ids)), "y": values * len(set(ids))}


def history(api, **query):
    return api.call("GET", f"{PATH}/history", params=query)["history"]


def state(api):
    return history(api), api.forecast("m")


def undo(api, change):
    return api.post(f"{PATH}/changes/{change['change_id']}/undo")


def codes(reply):
    return [notice["code"] for notice in reply["notices"]]


@pytest.fixture
def sales(local):
    local.train("m", rows("abc", days(0, 60)), absent="zero")
    return local


@pytest.mark.parametrize("retrains", [False, True])
def test_a_mistyped_day_in_a_list_of_sales_needs_confirming_and_leaves_no_trace(sales, retrains):
    before, typo = state(sales), rows("a", days(80, 81))
    assert "allow_gap" in sales.post(f"{PATH}/observations", json={"data": typo}).text
    assert sales.append("m", typo, allow_gap=True)["added"] == 1
    assert history(sales, unique_id="b", last=22)["y"] == [7] + [0] * 21
    if retrains:
        sales.wait(sales.call("POST", f"{PATH}/retrain", {}))
    span = {"unique_id": "a", "from": typo["ds"][0], "to": typo["ds"][0]}
    assert sales.call("DELETE", f"{PATH}/observations", params=span)["removed"] == 1
    assert history(sales) == before[0]
    assert retrains or sales.forecast("m") == before[1]


def test_a_change_to_a_list_of_sales_touches_only_the_series_that_it_names(sales):
    upload = sales.submit("m", rows("ab", days(0, 60)), absent="zero")
    sales.append("m", rows("a", days(60, 61)))
    sales.append("m", rows("b", days(60, 61), y=np.nan) | {"y": [None]})
    assert history(sales, last=1)["y"] == [5, None, 0]
    sales.wait(upload)
    assert history(sales, last=1) == {
        "unique_id": ["a", "b"],
        "ds": days(60, 61) * 2,
        "y": [5, None],
    }


def test_days_that_only_another_upload_had_are_unknown_after_a_rollback(sales):
    sales.train("m", rows("abc", days(0, 120)), absent="zero")
    sales.append("m", rows("a", days(121, 122)))
    sales.call("POST", f"{PATH}/rollback")
    assert history(sales, unique_id="b", last=63)["y"] == [7, *[None] * 60, 0, 0]
    sales.append("m", rows("a", days(60, 120)[::59]))
    assert history(sales, unique_id="b", last=63)["y"] == [7, *[0] * 62]


def test_the_limit_on_added_cells_counts_every_series(local):
    hours = pd.date_range("2024-01-01", periods=30, freq="h").strftime("%FT%T").tolist()
    local.train("m", rows([f"s{i}" for i in range(200)], hours), absent="zero", shared=False)
    far = {"data": rows(["s0"], ["2124-01-01T00:00:00"]), "allow_gap": True}
    assert local.post(f"{PATH}/observations", json=far).status_code == 413


def test_the_limit_on_added_cells_counts_earlier_appends(local, monkeypatch):
    monkeypatch.setattr("quorumcast.data.grid.MAX_FILLED_CELLS", 1_000)
    local.train("m", rows("ab", days(0, 40)), absent="zero")
    far = ({"data": rows("a", days(day, day + 1)), "allow_gap": True} for day in (400, 800))
    assert [local.post(f"{PATH}/observations", json=each).status_code for each in far] == [200, 413]


@pytest.mark.parametrize(
    ("first", "second", "sent"),
    [
        ({"freq": "W", "resample": "sum"}, {"freq": "W", "resample": "mean"}, days(140, 147)),
        ({"start": "2024-01-01"}, {"start": "2024-01-07"}, days(20, 21, "7D")),
    ],
)
def test_changes_stay_behind_with_a_word_where_rows_are_read_otherwise(local, first, second, sent):
    for options in (first, second):
        times = days(0, 20, "7D", options["start"]) if "start" in options else days(0, 140)
        local.train("m", rows("ab", times), **{k: v for k, v in options.items() if k != "start"})
    before = history(local)
    local.call("POST", f"{PATH}/rollback")
    assert local.append("m", rows("ac", sent))["added"] == 2
    moved = local.call("PUT", f"{PATH}/aliases/current", {"version": 2})
    assert moved["notices"][0]["message"].startswith("1 of the changes")
    assert history(local) == before


def test_the_value_that_was_acknowledged_last_wins(local):
    for _ in range(2):
        local.train("m", rows("ab", days(0, 30)))
    local.append("m", rows("a", days(30, 31), y=1))
    late = local.append("m", rows("a", days(30, 31), y=2), version=1)
    assert (late["reaches_current"], codes(late)) == (False, ["not_current"])
    local.wait(local.call("POST", f"{PATH}/retrain", {"version": 1}))
    assert history(local, unique_id="a", last=1)["y"] == [2]


def test_no_order_of_changes_leaves_the_current_version_without_series(local):
    local.train("m", rows("a", days(0, 30)))
    local.train("m", rows("ab", days(0, 30)))
    local.call("DELETE", f"{PATH}/series", params={"unique_id": "a"})
    assert codes(local.call("POST", f"{PATH}/rollback")) == ["changes_not_carried"]
    new = local.append("m", rows("c", days(0, 30)))
    local.call("DELETE", f"{PATH}/series", params={"unique_id": "a"})
    assert undo(local, new).status_code == 409
    assert set(local.forecast("m")["forecast"]["unique_id"]) == {"c"}


def test_another_version_that_is_left_without_series_says_so(local):
    for _ in range(2):
        local.train("m", rows("a", days(0, 30)))
    new = local.append("m", rows("c", days(0, 30)), version=1)
    local.call("DELETE", f"{PATH}/series", params={"unique_id": "a", "version": 1})
    assert undo(local, new).is_success
    for route in ("", "/history", "/accuracy", "/file"):
        assert local.get(f"{PATH}{route}?version=1").status_code == 409, route
    for route, body in (
        ("forecast", {}),
        ("retrain", {}),
        ("observations", {"data": rows("c", days(0, 9))}),
    ):
        assert local.post(f"{PATH}/{route}", json=body | {"version": 1}).status_code == 409, route


def test_a_dry_run_tells_what_would_change_and_stores_nothing(local):
    local.train("m", rows("ab", days(0, 30)))
    before = state(local)
    tried = local.append("m", rows("an", days(29, 32), y=9), dry_run=True)
    told = [
        tried[name] for name in ("change_id", "added", "corrected", "new_series", "start", "end")
    ]
    assert told == [None, 5, 1, ["n"], "2024-01-30", "2024-02-01"]
    query = {"unique_id": "a", "dry_run": True}
    assert local.call("DELETE", f"{PATH}/series", params=query)["removed"] == 1
    query["to"] = "2024-01-05"
    assert local.call("DELETE", f"{PATH}/observations", params=query)["removed"] == 5
    assert (state(local), local.call("GET", f"{PATH}/changes")["items"]) == (before, [])


def test_an_earlier_change_is_undone_and_later_ones_stay(local):
    local.train("m", rows("ab", days(0, 30)))
    retired = local.call("DELETE", f"{PATH}/series", params={"unique_id": "b"})
    wrong = local.append("m", rows("a", days(29, 30), y=900))
    local.append("m", rows("a", days(30, 31), y=8))
    assert undo(local, wrong).is_success and undo(local, retired).is_success
    assert history(local, last=2)["y"] == [7, 8, 6, 7]
    assert (undo(local, wrong).status_code, undo(local, {"change_id": 99}).status_code) == (
        409,
        404,
    )
    listed = local.call("GET", f"{PATH}/changes")["items"]
    assert [(each["kind"], each["undone"]) for each in listed] == [
        ("append", False),
        ("append", True),
        ("retire", True),
    ]


def test_a_change_that_a_version_was_trained_on_is_undone_once_that_is_gone(local):
    local.train("m", rows("ab", days(0, 30)))
    before, wrong = state(local), local.append("m", rows("a", days(29, 30), y=900))
    job = local.call("POST", f"{PATH}/retrain", {})
    assert f"job {job['id']} is training on it" in undo(local, wrong).text
    local.wait(job)
    assert "version 2 was trained on it" in undo(local, wrong).text
    local.call("POST", f"{PATH}/rollback")
    local.call("DELETE", f"{PATH}/versions/2")
    assert undo(local, wrong).is_success
    assert state(local) == before


def test_a_series_that_has_stopped_is_forecast_from_the_end_of_the_table(local):
    local.train("m", monthly(3, 48))
    later = pd.DataFrame(monthly(2, 56))
    change = local.append("m", later.to_dict("list"))
    alone = local.forecast("m", unique_id="s2")
    assert alone["forecast"]["ds"] == local.forecast("m", unique_id="s0")["forecast"]["ds"]
    assert "series_stopped" in codes(alone)
    undo(local, change)
    assert local.forecast("m", unique_id="s2")["forecast"]["ds"][0] == "2004-01-01"


def test_our_own_history_file_can_be_appended(local):
    local.train("m", rows(["-x", "=1+1", "'-y", "a;-b"], days(0, 30)))
    file = {"file": local.get(f"{PATH}/history?format=csv").content}
    reply = local.call("POST", f"{PATH}/observations", files=file)
    assert (reply["added"], reply["corrected"], reply["new_series"]) == (0, 0, [])


@pytest.mark.parametrize("absent", ["zero", "missing"])
@pytest.mark.parametrize("seed", [12, 32])
def test_the_server_and_the_library_agree_through_random_changes(local, monkeypatch, absent, seed):
    """The server folds its log and keeps only where series end. The library keeps whole series."""
    monkeypatch.setattr("quorumcast_worker.store.undoing._UNDOABLE", 2)
    rng, times = np.random.default_rng(seed), days(0, 60)
    local.train("m", rows("abc", times[:20]), absent=absent)
    model = quorumcast.fit(rows("abc", times[:20]), 4, preset="fast", absent=absent)
    for turn in range(30):
        key, first = str(rng.choice(list("abcn"))), int(rng.integers(0, 25 + turn))
        span = times[first : first + rng.integers(1, 4)]
        try:
            if rng.random() < 0.6:
                sent = rows([key], span, y=turn + 1)
                model = model.append(sent, allow_gap=True)
                reply = local.append("m", sent, allow_gap=True)
            else:
                start, end = [(span[0], span[-1]), (span[0], None), (None, span[-1])][turn % 3]
                model = model.remove(key, start=start, end=end)
                query = {k: v for k, v in {"unique_id": key, "from": start, "to": end}.items() if v}
                reply = local.call("DELETE", f"{PATH}/observations", params=query)
        except quorumcast.QuorumcastError:
            continue
        assert vars(model.change) == {name: reply.get(name) for name in vars(model.change)}
        assert history(local) == model.history()
    assert local.forecast("m")["forecast"] == model.forecast().table
