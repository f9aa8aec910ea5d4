"""Published forecasts are kept as they were said, and are what live accuracy scores."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sqlalchemy import update

from deployments import monthly
from quorumcast_worker.store.published import forget_old_forecasts
from quorumcast_worker.store.schema import forecasts

PATH = "/v1/models/m"
WHOLE = pd.DataFrame(monthly(2, 72))


def months(first, end, scale=1):
    chosen = WHOLE[WHOLE.groupby("unique_id").cumcount().between(first, end - 1)]
    return chosen.assign(y=chosen.y * scale).to_dict("list")


def test_a_published_forecast_is_the_reply_and_outlives_its_version(local):
    local.train("m", months(0, 60) | {"price": [1, 2, 3] * 40}, inputs=["price"])
    assert local.get(f"{PATH}/forecasts/latest").status_code == 404
    request = {"level": [50], "paths": 2, "future": {"price": [1, 2, 1, 2]}}
    said = local.forecast("m", publish=True, **request)
    assert {**said, "published": None} == {**local.forecast("m", **request), "published": None}
    local.train("m", months(0, 50))
    local.call("DELETE", f"{PATH}/versions/1")
    assert local.call("GET", f"{PATH}/forecasts/latest") == said | {"future": request["future"]}
    assert local.call("GET", f"{PATH}/forecasts")["items"] == [said["published"]]
    one = local.call("GET", f"{PATH}/forecasts/1", params={"unique_id": "s1"})
    assert one["forecast"]["yhat"] == said["forecast"]["yhat"][4:]


def test_accuracy_scores_what_was_said_by_step_across_versions_and_restatements(local):
    local.train("m", months(0, 60))
    said = []
    for month in range(60, 66):
        for _ in range(2):  # A repeat counts once.
            reply = local.forecast("m", publish=True, level=[50], mean=True)
        said.append(pd.DataFrame(reply["forecast"]))
        local.append("m", months(month, month + 1))
        if month == 62:
            local.wait(local.call("POST", f"{PATH}/retrain", {}))
    rows = pd.concat(said).merge(pd.DataFrame(months(0, 66)))
    sums = rows.assign(miss=(rows.yhat - rows.y).abs()).groupby("step")[["miss", "y"]].sum()
    report = local.call("GET", f"{PATH}/accuracy")
    assert (report["n_published"], report["n_scored"]) == (6, 12)
    assert report["by_step"]["wape"] == pytest.approx(list(sums.miss / sums.y))
    assert report["metrics"]["bias"] == pytest.approx(rows["mean"].sum() / rows.y.sum() - 1)
    assert 0 < report["metrics"]["coverage-95"] <= 1
    local.append("m", months(30, 60, scale=1.5))
    local.wait(local.call("POST", f"{PATH}/retrain", {}))
    assert local.call("GET", f"{PATH}/accuracy")["metrics"] == report["metrics"]
    assert local.call("GET", f"{PATH}/accuracy", params={"version": 1})["n_published"] == 3


def test_the_bias_of_rare_sales_is_that_of_the_mean(local):
    sold = np.random.default_rng(0).poisson(0.3, (30, 72))
    table = pd.DataFrame(monthly(30, 72)).assign(y=sold.ravel())
    past = table.groupby("unique_id").cumcount() < 60
    local.train("m", table[past].to_dict("list"), shared=False)
    local.append("m", table[~past].to_dict("list"))
    assert abs(local.call("GET", f"{PATH}/accuracy")["metrics"]["bias"]) < 0.3


def test_a_spreadsheet_gets_text_as_text_and_the_parts_of_an_id(local):
    table = pd.DataFrame(months(0, 60))
    shops = table.pop("unique_id").map({"s0": "=Köln/Süd", "s1": "#N/A"})
    local.train("m", table.assign(shop=shops, item="007").to_dict("list"), id_col=["shop", "item"])
    said = local.forecast("m", publish=True)["forecast"]
    reply = local.get(f"{PATH}/forecasts/latest?format=xlsx")
    assert "m-v1-forecast-1.xlsx" in reply.headers["content-disposition"]
    header, *cells = openpyxl.load_workbook(io.BytesIO(reply.content)).active.rows
    assert [cell.value for cell in header[:4]] == ["unique_id", "shop", "item", "ds"]
    assert [cell.value for cell in cells[0][:3]] == ["=Köln/Süd/007", "=Köln/Süd", "007"]
    assert {cell.data_type for row in cells for cell in row[:3]} == {"s"}
    assert cells[0][3].is_date and cells[0][5].value == pytest.approx(said["yhat"][0])
    text = local.get(f"{PATH}/forecasts/latest?format=csv").content
    assert (
        text.startswith(b"\xef\xbb\xbfunique_id,shop,item,") and "'=Köln/Süd,007".encode() in text
    )


def test_forecasts_expire_or_are_withdrawn_and_their_ids_are_not_used_again(local):
    local.train("m", months(0, 60))
    for _ in range(3):
        local.forecast("m", publish=True)
    local.call("DELETE", f"{PATH}/forecasts/3")
    with local.database.writing() as connection:
        connection.execute(update(forecasts).where(forecasts.c.id == 1).values(expires_at=0))
    assert [local.get(f"{PATH}/forecasts/{n}").status_code for n in (1, 2, 3)] == [404, 200, 404]
    assert forget_old_forecasts(local.database) == 1
    assert local.forecast("m", publish=True)["published"]["id"] == 4
