"""A planner's work on the page: sums, totals, plans and backtests."""

import numpy as np
import pandas as pd
import pytest
from gestures import button, cells, choose_file, drawn, is_cut_off, train, workbook
from playwright.sync_api import expect

MONTHS = pd.date_range("2021-01-01", periods=42, freq="MS").strftime("%Y-%m-%d")
STORED = 36
REGIONS = {"ended": "Süd", "Käse": "Nord", "jam": "Nord", "tea": "Süd", "erratic": "Süd"}
GROCER = "#/models/page-grocer"


def sales():
    """`ended` stops after 20 months. `jam` steps up, and `erratic` jumps about all the time."""
    rng = np.random.default_rng(1)
    promo = (rng.random((5, 42)) < 0.25).astype(int)
    y = 500 + 200 * promo + rng.normal(0, 5, promo.shape)
    y[2, 33:] += 100
    y[4] = rng.choice([100, 900], 42)
    table = pd.DataFrame(
        {
            "product": np.repeat(list(REGIONS), 42),
            "region": np.repeat(list(REGIONS.values()), 42),
            "ds": np.tile(MONTHS, 5),
            "promo": promo.ravel(),
            "units": y.ravel().round(),
        }
    )
    return table[(table["product"] != "ended") | (table.ds < MONTHS[20])]


SALES = sales()
PAST = SALES[SALES.ds < MONTHS[STORED]]
PLAN = SALES[SALES.ds >= MONTHS[STORED]][["product", "ds", "promo"]]


@pytest.fixture(scope="module")
def grocer(server):
    """What the server forecasts for a plan: `grocer(sum_over="Q")`."""
    options = {"target": "units", "id_col": "product", "inputs": ["promo"], "horizon": 6}
    with server.client() as api:
        api.train("page-grocer", PAST.to_dict("list"), hierarchy=["total", "region"], **options)

        def forecast(future=PLAN, **asked):
            reply = api.forecast("page-grocer", future=future.to_dict("list"), **asked)
            return pd.DataFrame(reply["forecast"])

        yield forecast


def with_plan(page):
    choose_file(page, "file of future values", "plan.csv", PLAN.to_csv(index=False))
    return page


def numbers(texts):
    return [float(text.replace(",", "")) for text in texts]


def saved_name(page, label):
    with page.expect_download() as download:
        button(page, label).click()
    return download.value.suggested_filename, download.value.path().read_bytes()


@pytest.mark.usefixtures("grocer")
def test_a_live_product_is_shown_in_full_and_saved_under_its_name(visit, server):
    page = with_plan(visit(server, GROCER))
    expect(page.get_by_label("Series", exact=True)).to_have_value("Käse")
    name, content = saved_name(page, "Download CSV")
    assert name == "page-grocer-v1-forecast-Käse.csv"
    assert content.startswith(b"\xef\xbb\xbf")
    for summary, table in (("The numbers", "Forecast"), ("The baseline and", "Parts")):
        page.locator("summary", has_text=summary).click()
        assert not is_cut_off(page, f"{table} of units")


def test_sums_by_period_are_shown_and_saved(visit, server, grocer):
    page = with_plan(visit(server, GROCER))
    page.get_by_label("Sum over").select_option("Q")
    expected = grocer(sum_over="Q", unique_id=["Käse"])
    periods, sums, *_ = zip(*cells(page, "Sums of units")[1:], strict=True)
    assert periods == ("Q1 2024", "Q2 2024")
    assert numbers(sums) == pytest.approx(list(expected.yhat), abs=0.5)
    name, content = saved_name(page, "Download CSV")
    assert (name, content.count(b"\n")) == ("page-grocer-v1-forecast-Käse-sums-Q.csv", 3)
    page.get_by_label("Sum over").select_option("all")
    expect(page.get_by_role("cell", name="6 steps from 2024-01-01")).to_be_visible()
    page.get_by_label("Sum over").select_option("Y")
    expect(page.get_by_role("cell", name="2024, in part")).to_be_visible()
    page.get_by_role("link", name="Totals").click()
    year = cells(page, "Totals")[1]
    assert year[0] == "2024, in part"
    assert numbers(year[3:4]) == pytest.approx(
        [grocer(unique_id=["total"])["mean"].sum()], rel=0.01
    )


def test_regions_stand_side_by_side_and_add_up(visit, server, grocer):
    page = with_plan(visit(server, f"{GROCER}?tab=totals"))
    heading, *rows = cells(page, "Totals")
    assert heading == ["Period", "Nord", "Süd", "Together", "80% interval"]
    north, south, together = np.array([numbers(row[1:4]) for row in rows]).T
    assert together == pytest.approx(list(grocer(unique_id=["total"])["mean"]), abs=0.5)
    assert north + south == pytest.approx(together, abs=1)
    assert drawn(page, "stacked")["Nord"]["y"] == pytest.approx(north, abs=0.5)
    page.get_by_label("Side by side").select_option("Series")
    page.get_by_role("link", name="tea", exact=True).click()
    expect(page.get_by_label("Series", exact=True)).to_have_value("tea")


def test_a_plan_outlasts_holding_one_product_steady_and_the_next_plans_sheet(visit, server, grocer):
    def shows(product, future=PLAN):
        expected = list(grocer(future, unique_id=[product]).yhat)
        return drawn(page, "Fan chart")["Forecast"]["y"] == pytest.approx(expected)

    ticks = PLAN.assign(promo=PLAN.promo.replace(0, None))
    page = visit(server, f"{GROCER}?series=tea")
    choose_file(page, "future values", "plans.xlsx", workbook(Old=PLAN[:5], New=ticks))
    page.get_by_label("Sheet").select_option("New")
    assert shows("tea")
    page.get_by_label("promo", exact=True).fill("1")
    button(page, "Hold steady").click()
    expect(page.get_by_text("With promo held at 1")).to_be_visible()
    expect(button(page, "Publish")).to_be_hidden()
    assert shows("tea", pd.DataFrame({"promo": [1] * 6}))
    page.goto(f"{server.url}/{GROCER}?series=jam")
    expect(page.get_by_text("With the values in plans.xlsx")).to_be_visible()
    assert shows("jam")

    choose_file(page, "future values", "one.xlsx", workbook(Only=PLAN))
    expect(page.get_by_text("With the values in one.xlsx")).to_be_visible()
    expect(page.get_by_label("Sheet")).to_be_hidden()
    misnamed = PLAN[PLAN["product"] == "tea"].rename(columns={"product": "article"})
    choose_file(page, "future values", "tea.csv", misnamed.to_csv(index=False))
    expect(page.get_by_role("alert")).to_contain_text("'article'")
    expect(page.get_by_role("alert").locator("code")).to_have_count(0)


def test_the_backtest_after_training_outlasts_a_reload_and_fits_three_years(visit, server, name):
    table = PAST[PAST["product"] != "ended"].rename(columns={"product": "unique_id"})
    page = visit(server)
    choose_file(
        page, "Choose a file", f"{name}.csv", table.drop(columns="promo").to_csv(index=False)
    )
    page.get_by_label("Steps ahead").fill("12")
    train(page)
    expect(button(page, "Train and forecast")).to_be_hidden()  # The job has been accepted.
    page.goto(f"{server.url}/#/jobs?model={name}")
    page.reload()
    backtest = page.get_by_role("row", name=f"Backtest of {name}")
    expect(backtest).to_contain_text("succeeded")
    backtest.get_by_role("link", name="Version 1").click()
    page.get_by_role("link", name="All series").click()
    expect(page.get_by_text("on 2 windows")).to_contain_text("first, by WAPE")
    assert cells(page, "Series")[1][0] == "erratic"

    page.get_by_label("Windows").fill("9")
    button(page, "Run backtest").click()
    expect(page.get_by_role("alert")).to_contain_text("“Windows”")
    page.get_by_label("Windows").fill("1")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_cancelled_backtest_leaves_the_finished_one_on_show(visit, server, api, name):
    api.train(name, {"y": list(SALES.units[:60])})
    path = f"/v1/models/{name}/backtest"
    api.wait(api.call("POST", path, {"n_windows": 1}))
    long = api.call("POST", path, {"n_windows": 40, "step_size": 1})
    assert api.call("POST", f"/v1/jobs/{long['id']}/cancel")["status"] == "cancelled"
    page = visit(server, f"#/models/{name}")
    expect(page.get_by_text("backtest of version 1, on 1 window")).to_be_visible()
