"""Setting a file up on the page, in a real browser."""

import numpy as np
import pandas as pd
from gestures import button, choose_file, drawn, train, workbook
from playwright.sync_api import expect

from quorumcast.samples import sunspots

MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS").strftime("%Y-%m")
SALES = np.random.default_rng(0).integers(100, 200, (4, 36))
WIDE = pd.DataFrame(SALES, columns=MONTHS)
WIDE.insert(0, "Size", [1, 1, 2, 2])
WIDE.insert(0, "Item", ["tea", "jam"] * 2)
WIDE.insert(0, "Shop", ["a", "a", "b", "b"])


def choose(page, name, content):
    choose_file(page, "Choose a file", name, content)


def test_a_wide_sheet_is_trained_with_holidays_static_inputs_and_totals(visit, server, api, name):
    page = visit(server)
    choose(page, f"{name}.xlsx", workbook(Costs=WIDE[:3], Sales=WIDE))
    page.get_by_label("Sheet").select_option("Sales")
    expect(page.get_by_text("4 series. The first has 36 rows")).to_be_visible()
    expect(page.get_by_label("Role of The periods")).to_have_value("time_col")
    expect(page.locator(".ytitle")).to_have_text("Value")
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
    values = [*SALES[0, 6:], *["Bad Input", "Shutdown"] * 3]
    table = pd.DataFrame({"ds": MONTHS, "y": values})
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


def test_a_cancelled_job_is_set_up_again_as_it_was(visit, launch, name):
    page = visit(launch("api"))  # It has no worker, so the job waits to be cancelled.
    choose(page, "again.csv", WIDE.to_csv(index=False))
    page.get_by_text("How the file is read").click()
    page.get_by_label("Series to leave out").fill("a/jam; b/tea")
    page.keyboard.press("Tab")
    expect(page.get_by_text("2 series. The first has")).to_be_visible()
    page.get_by_label("Role of Size").select_option("static_inputs")
    page.get_by_label("By Size").check()
    page.get_by_label("Steps ahead").fill("7")
    page.get_by_label("Model name").fill(name)
    page.get_by_label("Holidays").fill("XX")
    train(page, "best")
    expect(page.get_by_role("alert")).to_contain_text("No holidays are known")
    page.get_by_label("Holidays").fill("")
    expect(page.get_by_role("alert")).to_be_hidden()
    train(page, "best")
    button(page, "Cancel").click()
    page.get_by_role("link", name="Set up again.csv again").click()

    expect(page.get_by_text("2 series. The first has")).to_be_visible()
    expect(page.get_by_label("Role of Size")).to_have_value("static_inputs")
    expect(page.get_by_label("By Size")).to_be_checked()
    for label, value in {"Steps ahead": "7", "Model name": name, "Preset": "best"}.items():
        expect(page.get_by_label(label)).to_have_value(value)


def test_roles_outlast_a_change_of_the_encoding(visit, server):
    table = pd.DataFrame({"ds": MONTHS, "Цена": SALES[0], "Продажи": SALES[1]})
    page = visit(server)
    choose(page, "cyrillic.csv", table.to_csv(index=False).encode("cp1251"))
    page.get_by_label("Role of").nth(2).select_option("target")
    expect(page.get_by_text("One series: 36 rows")).to_be_visible()
    with page.expect_response("**/v1/preview"):
        page.get_by_label("Role of").nth(1).select_option("inputs")
    page.get_by_label("Encoding").select_option("cp1251")
    expect(page.get_by_label("Role of Продажи")).to_have_value("target")
    expect(page.get_by_label("Role of Цена")).to_have_value("inputs")


def test_the_horizon_suits_most_series_and_steps_are_named_in_words(visit, server):
    days = pd.bdate_range("2024-01-01", periods=80).delete([30, 31])
    rows = [pd.DataFrame({"unique_id": id_, "ds": days, "y": range(78)}) for id_ in "abc"]
    page = visit(server)
    choose(page, "days.csv", pd.concat([rows[0][-8:], *rows[1:]]).to_csv(index=False))
    expect(page.get_by_label("Steps ahead")).to_have_value("10")
    expect(page.get_by_role("list", name="Notices")).to_contain_text("steps of 1 business day")


def test_the_pretrained_model_is_asked_for_only_when_ticked(visit, server):
    page, sent = visit(server), []

    def refuse(route):
        sent.append(route.request.post_data_buffer)
        route.fulfill(status=422, json={"detail": "pretrained: its weights are not there"})

    choose(page, "tick.csv", WIDE.to_csv(index=False))
    page.route("**/v1/models", refuse)
    for is_ticked in (False, True):
        page.get_by_label("Add the pretrained model").set_checked(is_ticked)
        train(page)
        expect(page.get_by_role("alert")).to_contain_text("“Add the pretrained model”: its weights")
        assert (b'name="pretrained"\r\n\r\ntrue' in sent[-1]) == is_ticked
