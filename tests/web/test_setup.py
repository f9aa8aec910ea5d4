"""Setting a file up on the page, in a real browser."""

import io

import numpy as np
import pandas as pd
from gestures import drawn
from playwright.sync_api import expect

from quorumcast.samples import sunspots

MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS").strftime("%Y-%m")
SALES = np.random.default_rng(0).integers(100, 200, (4, 36))
WIDE = pd.DataFrame(SALES, columns=MONTHS)
WIDE.insert(0, "Size", [1, 1, 2, 2])
WIDE.insert(0, "Item", ["tea", "jam"] * 2)
WIDE.insert(0, "Shop", ["a", "a", "b", "b"])


def choose(page, name, content):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    content = content.encode() if isinstance(content, str) else content
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content})


def test_a_wide_sheet_is_trained_with_holidays_static_inputs_and_totals(visit, server, api, name):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        WIDE[:3].to_excel(writer, sheet_name="Costs", index=False)
        WIDE.to_excel(writer, sheet_name="Sales", index=False)
    page = visit(server)
    choose(page, f"{name}.xlsx", book.getvalue())
    page.get_by_label("Sheet").select_option("Sales")
    expect(page.get_by_text("4 series. The first has 36 rows")).to_be_visible()
    expect(page.get_by_label("Role of Item")).to_have_value("further_id")
    with page.expect_response("**/v1/preview"):
        page.get_by_label("Role of Size").select_option("static_inputs")
    page.get_by_label("Of all series").check()
    page.get_by_label("By Size").check()
    page.get_by_label("Holidays").fill("DE")
    page.get_by_label("Preset").select_option("fast")
    page.get_by_label("Then backtest").uncheck()
    page.get_by_role("button", name="Train and forecast").click()

    expect(page.get_by_role("img", name="Fan chart")).to_be_visible()
    model = api.get(f"/v1/models/{name}").json()
    assert model["columns"]["static_cols"] == ["Shop", "Item", "Size"]
    assert model["options"]["holidays"] == "DE"
    assert model["totals"] == ["total", "Size=1", "Size=2"]
    page.get_by_role("link", name="All series").click()
    page.get_by_role("link", name="Size=2").click()
    assert drawn(page, "Fan chart")["Observed"]["y"] == SALES[2:].sum(axis=0).tolist()


def test_missing_words_no_time_and_too_few_rows(visit, server):
    values = ["Bad Input", "Shutdown", *SALES[0, 2:]]
    table = pd.DataFrame({"ds": MONTHS, "y": [*values[2:], *values[:2]]})
    page = visit(server)
    choose(page, "words.csv", table.to_csv(index=False))
    expect(page.get_by_role("alert")).to_contain_text("“Words for a missing value”")
    page.get_by_label("Words for a missing value").fill("Bad Input, Shutdown")
    page.keyboard.press("Tab")
    expect(page.get_by_text("36 rows from 2021-01-01")).to_be_visible()
    page.get_by_label("Role of ds").select_option("")
    expect(page.get_by_text("36 rows from 2021-01-01")).to_be_hidden()
    expect(page.get_by_label("Role of ds")).to_have_value("")

    choose(page, "short.csv", table[:3].to_csv(index=False))
    expect(page.get_by_role("alert")).to_contain_text("have 3, need 6")


def test_tags_get_their_roles(visit, server):
    times = np.repeat(pd.date_range("2024-01-01", periods=72, freq="min"), 2)
    rows = pd.DataFrame({"Tag": ["TI1", "FV1"] * 72, "Time": times, "Value": SALES.ravel()})
    page = visit(server)
    choose(page, "tags.csv", rows.to_csv(index=False))
    page.get_by_label("Role of TI1").select_option("target")
    expect(page.get_by_text("One series: 72 rows")).to_be_visible()
    expect(page.get_by_label("Role of FV1")).to_have_value("")


def test_a_name_that_is_still_training_is_not_suggested(visit, server, api, name):
    job = api.submit(name, sunspots(), preset="best", horizon=40)
    page = visit(server)
    choose(page, f"{name}.csv", WIDE.to_csv(index=False))
    expect(page.get_by_label("Model name")).to_have_value(f"{name}-2")
    api.post(f"/v1/jobs/{job['id']}/cancel")
