"""The Update tab: a look before appending, undo, promotion and published forecasts."""

import pandas as pd
from gestures import button, cells, choose_file, drawn
from playwright.sync_api import expect

from deployments import monthly

WHOLE = pd.DataFrame(monthly(3, 64))


def months(first, end, ids=("s0", "s1")):
    chosen = WHOLE.groupby("unique_id").cumcount().between(first, end - 1)
    return WHOLE[chosen & WHOLE.unique_id.isin(ids)]


def test_a_file_is_looked_at_then_appended_then_undone(visit, server, api, name):
    api.train(name, months(0, 60).to_dict("list"))
    path = f"/v1/models/{name}"
    before, page = api.call("GET", f"{path}/history"), visit(server, f"#/models/{name}?tab=update")
    sent = months(60, 62, ("s0", "s1", "s2")).reset_index(drop=True)
    sent.loc[1, "ds"] = "2006-02-01"
    choose_file(page, "file to append", "new.csv", sent.to_csv(index=False))
    expect(page.get_by_text("New series: s2.")).to_be_visible()
    expect(page.get_by_label("Notices")).to_contain_text("2006-02-01")
    button(page, "Append despite the gap").click()
    expect(button(page, "Append despite the gap")).to_be_hidden()
    assert api.call("GET", f"{path}/history") == before
    button(page, "Append these rows").click()
    expect(page.get_by_text("new.csv: 6 rows added and 0 rows corrected")).to_be_visible()
    assert "6 rows added in 3 series" in cells(page, "Changes")[1][2]
    button(page, "Undo: change 1").click()
    expect(page.get_by_text("Change 1 was undone")).to_be_visible()
    assert api.call("GET", f"{path}/history") == before


def test_a_version_of_another_upload_says_so_and_is_made_current(visit, server, api, name):
    for end in (60, 58):
        api.train(name, months(0, end).to_dict("list"))
    page = visit(server, f"#/models/{name}?tab=update&version=1")
    choose_file(page, "file to append", "new.csv", months(60, 61).to_csv(index=False))
    expect(page.get_by_label("Notices")).to_contain_text("does not get this change")
    button(page, "Make this version current").click()
    expect(page.get_by_text("Version 1 is now the current one")).to_be_visible()
    assert api.forecast(name)["version"] == 1


def test_published_forecasts_are_drawn_against_what_happened(visit, server, api, name):
    api.train(name, months(0, 60).to_dict("list"))
    page = visit(server, f"#/models/{name}")
    button(page, "Publish this forecast").click()
    expect(page.get_by_text("The forecast of 2 series is published")).to_be_visible()
    said = api.forecast(name, unique_id="s0")["forecast"]["yhat"]
    api.append(name, months(60, 63).to_dict("list"))
    page.get_by_role("link", name="See the published forecasts").click()
    traces = drawn(page, "Published forecasts beside what happened")
    assert traces["Forecast 1"]["y"] == said
    assert traces["Observed"]["y"][-3:] == months(60, 63).y[:3].tolist()
    expect(page.get_by_text("1 published forecast against 6 rows")).to_be_visible()
