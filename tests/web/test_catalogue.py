"""A catalogue on the page, in Chromium and in Firefox."""

import re

import numpy as np
import pandas as pd
import pytest
from gestures import button, choose_file, drawn
from playwright.sync_api import expect

pytestmark = pytest.mark.parametrize("profile", ["chromium", "firefox"], indirect=True)

DAYS = pd.date_range("2024-02-05", periods=120).strftime("%Y-%m-%d")
STORED = 100  # up to 14 May; Whit Monday is 20 May
IDS = ["north", "north-east", "south", "west"]
SHOPS = "#/models/page-shops"


def sales():
    """`south` falls at the end of the stored days, and `north` has one spike."""
    rng = np.random.default_rng(0)
    promo = (rng.random((4, 120)) < 0.2).astype(int)
    y = 100 + 30 * (np.arange(120) % 7 == 5) + 25 * promo + rng.normal(0, 2, promo.shape)
    y[2, 93:] -= 50
    y[0, 88] += 90
    columns = {"unique_id": np.repeat(IDS, 120), "ds": np.tile(DAYS, 4), "promo": promo.ravel()}
    return pd.DataFrame(columns | {"y": y.ravel().round(1)})


SALES = sales()
PAST, LATER = SALES[SALES.ds < DAYS[STORED]], SALES[SALES.ds >= DAYS[STORED]]


def train(api, name, rows=PAST):
    return api.train(name, rows.to_dict("list"), inputs=["promo"], holidays="DE", horizon=7)


@pytest.fixture(scope="module")
def scores(server):
    """Each series' scores in a backtest of version 2. Version 1 lacks `west`."""
    with server.client() as api:
        train(api, "page-shops", PAST[PAST.unique_id != "west"])
        train(api, "page-shops")
        job = api.wait(api.call("POST", "/v1/models/page-shops/backtest", {"n_windows": 1}))
        result = api.call("GET", f"/v1/jobs/{job['id']}/result")
    return pd.DataFrame(result["by_series"]).set_index("unique_id")


def names(page):
    return page.get_by_role("region", name="Series").get_by_role("link")


def tile(page, title):
    return page.locator(".tiles div", has_text=title).locator("dd")


def test_the_table_leads_to_a_series_with_its_own_scores(visit, server, scores):
    page = visit(server, f"{SHOPS}?tab=series")
    expect(page.get_by_text("backtest of version 2, on 1 window from 2024-05-08")).to_be_visible()
    expect(page.get_by_text("true future values of 'promo'")).to_be_visible()
    expect(names(page)).to_have_text(list(scores.wape.sort_values(ascending=False).index))
    expect(button(page, "Find anomalies")).to_be_hidden()
    page.get_by_role("button", name="Series", exact=True).click()
    expect(names(page)).to_have_text(IDS)
    expect(page.locator("tbody tr").first.locator("td").last).to_have_text("1")
    page.get_by_label("Search").fill("OUT")
    expect(names(page)).to_have_text(["south"])
    names(page).click()

    own = scores.loc["south"]
    expect(page.get_by_text("Series south alone")).to_be_visible()
    expect(tile(page, "Bias")).to_contain_text(f"{own.bias:+.1%}")
    expect(tile(page, "against naive")).to_contain_text(f"{abs(1 - own.mase / own.naive_mase):.0%}")


@pytest.mark.usefixtures("scores")
def test_choices_outlast_the_series_the_tab_and_the_version(visit, server, api):
    plan = LATER[LATER.unique_id != "west"].drop(columns="y")
    page = visit(server, SHOPS)
    for key in ("ArrowUp", "ArrowUp", "Tab"):
        page.get_by_label("Steps ahead").press(key)
    choose_file(page, "file of future values", "plan.csv", plan.to_csv(index=False))
    traces = drawn(page, "Fan chart")
    assert traces["Holiday"]["x"] == ["2024-05-01", "2024-05-09", "2024-05-20"]
    assert traces["Anomaly"]["x"] == [DAYS[88]]
    asked = {"future": plan.to_dict("list"), "unique_id": ["north"], "horizon": 9}
    expected = api.forecast("page-shops", explain=True, **asked)["forecast"]
    assert drawn(page, "Effects on y")["Promo"]["y"] == expected["effect-promo"]
    page.get_by_text("The numbers").click()
    numbers = page.get_by_role("region", name="Forecast of y")
    assert numbers.evaluate("table => table.scrollHeight <= table.clientHeight")

    # On its way to one name, the typing passes another.
    page.get_by_label("Series", exact=True).click()
    page.keyboard.type("north-e")
    assert "series=" not in page.url
    page.keyboard.press("Enter")
    expect(page.get_by_text("Series north-east alone")).to_be_visible()
    page.get_by_role("link", name="Committee").click()
    expect(page.get_by_text("Who holds the weight")).to_be_visible()
    page.get_by_label("Version").select_option("1")
    expect(page.get_by_text("Version 1, not the current one")).to_be_visible()
    page.get_by_role("link", name="Forecast", exact=True).click()
    expected = api.forecast("page-shops", **asked | {"unique_id": ["north-east"], "version": 1})
    assert drawn(page, "Fan chart")["Forecast"]["y"] == expected["forecast"]["yhat"]

    page.get_by_label("Version").select_option("2")
    # Last, since Firefox gives the focus to its list of downloads.
    button(page, "Download all 4 series").click()
    expect(page.get_by_role("list", name="Notices").filter(has_text="'west'")).to_be_visible()


@pytest.mark.usefixtures("scores")
def test_a_series_that_a_version_lacks_leads_to_the_table(visit, server):
    page = visit(server, f"{SHOPS}?series=west&version=1")
    expect(page.get_by_role("alert")).to_contain_text("no series 'west'")
    expect(names(page)).to_have_text(IDS[:3])
    page.get_by_label("Series", exact=True).first.fill("nor")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(IDS[:2])


def test_a_file_is_appended_and_the_model_retrained(visit, server, api, name):
    train(api, name)
    later = LATER.assign(y=LATER.y + 60 * (LATER.unique_id == "west"))
    page = visit(server, f"#/models/{name}?tab=update")
    choose_file(page, "file to append", "wrong.csv", "a,b\n1,2\n")
    expect(page.get_by_role("alert")).to_be_visible()
    choose_file(page, "file to append", "new.csv", later.to_csv(index=False))
    button(page, "Append these rows").click()
    expect(page.get_by_text("80 rows added and 0 rows corrected")).to_be_visible()
    expect(page.get_by_text(f"to {DAYS[-1]}, daily")).to_be_visible()
    page.get_by_role("link", name="All series").click()
    expect(page.get_by_role("row", name="west")).to_contain_text("drifted")
    page.get_by_role("link", name="Update").click()
    page.get_by_label("Make it current").select_option("always")
    button(page, "Retrain").click()
    expect(page).to_have_url(re.compile(f"models/{name}.*version=2"))
    assert api.call("GET", f"/v1/models/{name}")["series"][0]["appended_rows"] == 0
