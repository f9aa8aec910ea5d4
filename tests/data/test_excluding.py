"""What `exclude` left out of a model stays out, in a stored model and on a server."""

import numpy as np
import pandas as pd

import quorumcast

MONTHS = pd.date_range("2021-01-01", periods=25, freq="MS").strftime("%F")
ROWS = pd.DataFrame(
    {
        "unique_id": np.repeat(["tea", "jam", "Budget"], 25),
        "ds": np.tile(MONTHS, 3),
        "y": np.random.default_rng(0).integers(90, 110, 75),
    }
)
PAST, LATEST = ROWS[ROWS.ds < MONTHS[-1]], ROWS[ROWS.ds == MONTHS[-1]]


def test_a_saved_model_leaves_the_series_out_of_later_tables(tmp_path):
    quorumcast.fit(PAST, 1, preset="fast", exclude="Budget").save(tmp_path / "shop.qcm")
    model = quorumcast.load(tmp_path / "shop.qcm")
    assert model.append(LATEST).forecast().table["unique_id"] == ["tea", "jam"]
    forecast = model.forecast(history=ROWS.to_dict("list"))
    assert forecast.table["unique_id"] == ["tea", "jam"]
    assert "series_excluded" in [notice.code for notice in forecast.notices]


def test_a_server_leaves_it_out_through_appending_and_retraining(api, name):
    api.train(name, PAST.to_dict("list"), exclude=["Budget"], horizon=1)
    assert api.append(name, LATEST.to_dict("list"))["added"] == 2
    assert api.wait(api.call("POST", f"/v1/models/{name}/retrain", {}))["status"] == "succeeded"
    assert api.append(name, LATEST.to_dict("list"))["added"] == 0
    assert api.forecast(name)["forecast"]["unique_id"] == ["tea", "jam"]
