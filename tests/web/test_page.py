"""The page in a real browser, on a real server."""

import re

import numpy as np
import pandas as pd
import pytest
from gestures import button, choose_file, downloaded, drawn, drop_file, tab_to, train
from playwright.sync_api import expect

from deployments import monthly
from quorumcast.samples import sunspots


def test_from_a_dropped_file_to_chart_backtest_and_download(visit, server, api, name):
    data = monthly()
    sales = pd.DataFrame({"Month": data["ds"], "Sales": data["y"]})
    api.train(name, monthly(seed=1))
    page = visit(server)
    drop_file(page, f"{name}.csv", sales.to_csv(index=False))
    expect(page.get_by_label("Role of Sales")).to_have_value("target")
    expect(page.get_by_text("60 rows from 2000-01-01 to 2004-12-01, monthly")).to_be_visible()
    # The model that has the file's name is left alone.
    expect(page.get_by_label("Model name")).to_have_value(f"{name}-2")
    page.get_by_label("Steps ahead").fill("5")
    train(page)

    traces, forecast = drawn(page, "Fan chart of Sales"), api.forecast(f"{name}-2")["forecast"]
    assert traces["Forecast"]["x"] == [f"2005-0{month}-01" for month in range(1, 6)]
    assert traces["Forecast"]["y"] == forecast["yhat"]
    assert traces["95% interval"]["y"] == forecast["lo-95"]
    assert traces["Observed"]["y"] == data["y"][-36:]
    assert drawn(page, "Past forecasts")["Observed"]["y"] == data["y"][-15:]
    saved = downloaded(page, button(page, "Download CSV").click)
    pd.testing.assert_frame_equal(saved, pd.DataFrame(forecast))
    assert len(downloaded(page, button(page, "Download the backtest").click)) == 15
    page.get_by_label("Steps ahead").fill("7")
    assert len(downloaded(page, lambda: button(page, "Download CSV").click(delay=100))) == 7


def test_the_example_with_a_key_and_the_keyboard_alone(launch, visit):
    page = visit(launch("serve", api_keys="right", workers=1))
    for key in ("wrong", "right"):
        expect(page.get_by_label("API key", exact=True)).to_be_focused()
        page.keyboard.type(f"{key}\n")
        if key == "wrong":
            expect(page.get_by_text("The server refused that key")).to_be_visible()
    tab_to(page, button(page, "sunspot example")).press("Enter")
    tab_to(page, page.get_by_label("Steps ahead")).type("3")
    tab_to(page, page.get_by_label("Preset")).press("ArrowUp")
    tab_to(page, page.get_by_label("Then backtest")).press("Space")
    tab_to(page, button(page, "Train and forecast")).press("Enter")

    assert drawn(page, "Fan chart of sunspots")["Forecast"]["x"] == [2009, 2010, 2011]
    keyboard = tab_to(page, button(page, "Download CSV"))
    assert list(downloaded(page, lambda: keyboard.press("Enter"))["ds"]) == [2009, 2010, 2011]
    assert "right" not in page.url
    assert page.evaluate("localStorage.length + document.cookie.length") == 0
    tab_to(page, button(page, "Forget key")).press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_markup_in_names_and_cells_stays_text(visit, server, name):
    target = '<a href="#x">a</a><br>&lt;%{y}'
    ids = ["<img src=x onerror=alert(1)>", "=1+1 &#/?<b>"]
    data = monthly(2)
    table = pd.DataFrame({"ds": data["ds"], "<i>shop": np.repeat(ids, 60), target: data["y"]})
    page = visit(server)
    choose_file(page, "Choose a file", f"<u>{name}.csv", table.to_csv(index=False))
    expect(page.get_by_role("heading", name=f"<u>{name}.csv")).to_be_visible()
    expect(page.get_by_text(ids[0]).first).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("Series name")
    page.get_by_label("Role of <i>shop").select_option("id_col")
    expect(page.locator(".ytitle")).to_have_text(target)
    assert page.locator("main :is(img, b, i, u, a, br)").count() == 0
    page.get_by_label("Then backtest").uncheck()
    train(page)

    page.get_by_label("Series", exact=True).fill(ids[1])
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("series="))
    page.reload()
    assert drawn(page, "Fan chart")["Observed"]["y"][-12:] == data["y"][-12:]
    expect(page.locator(".ytitle")).to_have_text(target)
    assert page.locator("main :is(img, b, i, u, br, svg a)").count() == 0
    saved = downloaded(page, button(page, "Download all 2 series").click)
    assert set(saved["unique_id"]) == {ids[0], f"'{ids[1]}"}


def test_ids_too_long_for_javascript_name_the_right_series(visit, server, api, name):
    data = monthly(2)
    api.train(name, data | {"unique_id": [2**53] * 60 + [2**53 + 1] * 60})
    page = visit(server, f"#/models/{name}?series={2**53 + 1}")
    assert drawn(page, "Fan chart")["Observed"]["y"][-12:] == data["y"][-12:]


def test_an_ambiguous_file_offers_the_option_that_settles_it(visit, server):
    rows = [f"{day:02}/01/2024,{day},{day % 5}" for day in range(1, 13)]
    page = visit(server)
    choose_file(page, "Choose a file", "days.csv", "\n".join(["date,y,price", *rows]))
    expect(page.get_by_role("alert")).to_contain_text("Order in dates")
    page.get_by_label("Order in dates").select_option("mdy")
    expect(page.get_by_text("from 2024-01-01 to 2024-12-01, monthly")).to_be_visible()

    # On its way to "input", the arrow key passes over the roles of the other columns.
    for _ in range(4):
        with page.expect_response("**/v1/preview"):
            tab_to(page, page.get_by_label("Role of price")).press("ArrowDown")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    roles = [each.input_value() for each in page.get_by_label("Role of").all()]
    assert roles == ["time_col", "target", "inputs"]


def test_training_can_be_cancelled(visit, server, api, name):
    job = api.submit(name, sunspots(), preset="best", horizon=40)
    page = visit(server, f"#/jobs?model={name}")
    page.get_by_role("link", name=f"Training of {name}").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    button(page, "Cancel").click()
    expect(page.get_by_text("The job was cancelled")).to_be_visible()
    assert api.wait(job)["status"] == "cancelled"
    page.get_by_role("link", name="Choose a file").click()

    choose_file(page, "Choose a file", "spots.csv", pd.DataFrame(sunspots()).to_csv(index=False))
    train(page, "best")
    button(page, "Cancel").click()
    page.get_by_role("link", name="Set up spots.csv again").click()
    expect(page.get_by_label("Role of y")).to_have_value("target")


def test_models_are_searched_and_paged(visit, server, api, name):
    api.train(name, monthly())
    content = api.get(f"/v1/models/{name}/file").content
    for index in range(26):
        api.call("POST", f"/v1/models/{name}x{index:02}/file", content=content)
    api.call("POST", f"/v1/models/{name}{'w' * 110}/file", content=content)
    page = visit(server, "#/models")
    page.get_by_label("Search").fill(f"{name}w")
    expect(page.locator("tbody tr")).to_have_count(1)
    listing = page.get_by_role("region", name="List of models")
    assert listing.evaluate("list => list.scrollWidth <= list.clientWidth")
    page.get_by_label("Search").fill(f"{name}X")
    expect(page.locator("tbody tr")).to_have_count(25)
    button(page, "Next").click()
    page.get_by_role("link", name=f"{name}x25").click()
    expect(page).to_have_url(re.compile("version=1"))
    page.get_by_role("link", name="Committee").click()
    expect(page.get_by_text("No network was trained")).to_be_visible()
    page.goto(f"{server.url}/#/models/{name}absent")
    expect(page.get_by_role("alert")).to_contain_text(f"{name}absent")


@pytest.fixture(scope="module")
def plant(server):
    """The description of a pruned model of a first-order plant."""
    rng = np.random.default_rng(0)
    valve, level = np.repeat(rng.uniform(0, 1, 40), 5), np.zeros(200)
    for t in range(1, 200):
        level[t] = 0.6 * level[t - 1] + np.tanh(2 * valve[t - 1]) + rng.normal(0, 0.01)
    data = {"level": level.tolist(), "valve": valve.tolist()}
    with server.client() as api:
        api.train("page-plant", data, target="level", controls=["valve"], pruning="obd")
        return api.call("GET", "/v1/models/page-plant")["series"][0]


def test_the_pictures_show_the_description(visit, server, plant):
    members, stages = plant["committee"]["members"], plant["committee"]["stages"]
    figures = {stage["stage"]: stage["figures"] for stage in stages}
    page = visit(server, "#/models/page-plant?tab=committee")
    error = drawn(page, "Error by horizon")["Held-out error"]["y"]
    assert error == figures["reliable_horizon"]["error"]
    assert drawn(page, "principal component")["Kept"]["y"] == figures["inputs"]["variance_shares"]
    stops = [each["estimate"][each["best_epoch"]] for each in figures["training"]["stages"]]
    assert drawn(page, "Learning curves")["Stop point"]["y"] == stops
    networks = [member for member in members if member["kind"] == "network"]
    biases = drawn(page, "bias against variance")["network"]["x"]
    assert biases == [member["bias"] for member in networks]
    kept = sum(map(np.count_nonzero, [*networks[0]["layers"], networks[0]["skip"]]))
    expect(page.get_by_role("img", name="Network of").locator("line")).to_have_count(int(kept))
    expect(page.get_by_role("term")).to_have_count(len(stages))

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Plant", exact=True).click()
    (response,) = plant["readiness"]["operating_points"][1]["responses"]
    assert drawn(page, "Step response of level")["Middle"]["y"] == response["step_response"]


@pytest.mark.usefixtures("plant")
def test_future_values_are_held_steady_or_come_from_a_file(visit, server, api):
    def expected(*valve):
        return api.forecast("page-plant", future={"valve": valve})["forecast"]["yhat"]

    page = visit(server, "#/models/page-plant")
    page.get_by_label("valve").fill("0.5")
    button(page, "Hold steady").click()
    assert drawn(page, "Fan chart")["Forecast"]["y"] == expected(0.5, 0.5, 0.5, 0.5)

    choose_file(page, "file of future values", "short.csv", "valve\n0.1\n")
    expect(page.get_by_role("alert")).to_contain_text("have 1, need 4")
    choose_file(page, "file of future values", "plan.csv", "valve\n0.1\n0.9\n0.2\n0.8\n")
    assert drawn(page, "Fan chart")["Forecast"]["y"] == expected(0.1, 0.9, 0.2, 0.8)
    saved = downloaded(page, button(page, "Download CSV").click)
    assert list(saved["yhat"]) == pytest.approx(expected(0.1, 0.9, 0.2, 0.8))


def test_tiny_and_close_values_can_be_read(visit, server, api, name):
    data = monthly()
    api.train(name, data | {"y": [y * 1e-10 for y in data["y"]]})
    page = visit(server, f"#/models/{name}")
    expect(page.locator(".ytick").last).to_have_text(re.compile(r"^[\d.]+e.[89]$"))
    written = """async values =>
        values.map((await import("./static/format.js")).distinguishing(values))"""
    assert page.evaluate(written, [1200.3, 1200.8]) == ["1,200.300", "1,200.800"]


def test_a_label_can_be_held_when_the_latest_one_is_blank(visit, server, api, name):
    data = monthly()
    events = ["" if row % 5 else "fair" for row in range(len(data["y"]) - 1)]
    api.train(name, data | {"event": [*events, ""]}, inputs=["event"])
    page = visit(server, f"#/models/{name}")
    page.get_by_label("event", exact=True).fill("fair")
    button(page, "Hold steady").click()
    expected = api.forecast(name, future={"event": ["fair"] * 4})["forecast"]["yhat"]
    assert drawn(page, "Fan chart")["Forecast"]["y"] == pytest.approx(expected)
