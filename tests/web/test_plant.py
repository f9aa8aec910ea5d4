"""The Plant tab of a model with two outputs."""

import json

from playwright.sync_api import expect

from plants import MIXER


def traces(page, label):
    chart = page.get_by_role("img", name=label)
    expect(chart.locator(".trace").first).to_be_attached()
    return dict(chart.evaluate("chart => chart.data.map(({name, y}) => [name, y])"))


def test_it_shows_the_trial_and_each_outputs_error(visit, server):
    with server.client() as api:
        api.train("page-mixer", MIXER.log(400), **MIXER.roles, preset="fast")
        readiness = api.call("GET", "/v1/models/page-mixer")["series"][0]["readiness"]
    page, cases = visit(server, "#/models/page-mixer?tab=plant"), readiness["trial"]["cases"]
    assert traces(page, "Trial of warmth")["Gain × 2"] == cases[2]["trajectory"]["warmth"]
    assert traces(page, "Trial of hot")["Model"] == cases[0]["trajectory"]["hot"]
    assert traces(page, "Free-run error by step") == readiness["free_run_error"]["by_target"]
    expect(page.get_by_role("row").filter(has_text="Member")).to_have_count(3)
    expect(page.get_by_text("phase margin")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="Sensor")).to_have_count(2)
    expect(page.get_by_text("Dead time: 0 rows").first).to_be_visible()

    copied = json.loads(page.locator("#default-tuning").inner_text())
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the controller as C").click()
    with server.client() as api:
        retried = api.call("POST", "/v1/models/page-mixer/trial", json=copied)
        exported = api.get("/v1/models/page-mixer/export", params={"format": "c"})
    assert retried["settles"]
    assert retried["tuning"] == readiness["trial"]["tuning"]
    assert download.value.path().read_bytes() == exported.content

    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
