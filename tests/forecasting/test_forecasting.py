"""From a table to a forecast table: what is accepted, what is refused, and what comes back."""

import pickle
import subprocess
import sys
from collections import UserDict
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.basics import processes
from quorumcast.data.table import TooLarge
from quorumcast.data.table_end import TableEnd, end_of
from quorumcast.errors import InvalidData, InvalidOption, SeriesTooShort
from quorumcast.fitting import batch


def fit(data, horizon=6, **options):
    return quorumcast.fit(data, horizon, preset="fast", **options)


def codes(result):
    return {notice.code for notice in result.notices}


@pytest.fixture(scope="module")
def model(monthly):
    return fit(monthly())


@pytest.fixture(scope="module")
def shops(monthly):
    return pd.concat([monthly(60, seed, unique_id=name) for seed, name in enumerate("abc")])


@pytest.fixture(scope="module")
def driven():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 10, (2, 150))
    table = {"ds": np.arange(150), "x": x, "z": z, "y": 3 * x + 0.1 * rng.normal(size=150)}
    return fit(table, 3, inputs=["x", "z"])


def test_a_forecast_has_dates_steps_and_ordered_bounds(model):
    table = model.forecast(3, level=[95, 50], quantiles=[0.025], mean=True).table
    assert list(table) == [
        "ds",
        "step",
        "yhat",
        "mean",
        "lo-50",
        "hi-50",
        "lo-95",
        "hi-95",
        "q-0.025",
    ]
    assert (table["ds"], table["step"]) == (["2020-01-01", "2020-02-01", "2020-03-01"], [1, 2, 3])
    assert (
        np.diff([table[c] for c in ("lo-95", "lo-50", "yhat", "hi-50", "hi-95")], axis=0) > 0
    ).all()
    assert table["q-0.025"] == table["lo-95"]
    np.testing.assert_allclose(table["yhat"], [50, 55, 58.7], atol=2)


def test_every_kind_of_table_gives_the_same_forecast(monthly, model):
    frame = monthly()
    indexed = frame.set_index(pd.to_datetime(frame.ds).rename(None)).y
    for data in (
        frame.to_dict("list"),
        frame[::-1],
        frame.sample(frac=1, random_state=0),
        indexed,
        indexed.to_period(),
    ):
        assert fit(data).forecast().table == model.forecast().table


@pytest.mark.parametrize("holes", [[40, 41, 77], [0, 1, 2], [118, 119]])
def test_missing_values_do_not_slip_dates_or_phase(monthly, holes):
    table = monthly().to_dict("list")
    for row in holes:
        table["y"][row] = None
    model = fit(table)
    forecast = model.forecast()
    assert forecast.table["ds"][0] == "2020-01-01"
    np.testing.assert_allclose(
        forecast.table["yhat"], 50 + 10 * np.sin(np.arange(6) * np.pi / 6), atol=2
    )
    assert any("missing" in code for code in codes(model) | codes(forecast))


def test_absent_rows_are_null_rows(monthly):
    frame = monthly()
    absent, null = fit(frame.drop([40, 41])), fit(frame.assign(y=frame.y.drop([40, 41])))
    assert absent.forecast().table == null.forecast().table
    assert "rows_absent" in codes(absent)


@pytest.mark.parametrize(
    "cell",
    [float("inf"), "1e999", "inf", True, "true", "many", 10**400, [1], {}],
    ids=lambda c: str(c)[:8],
)
def test_a_cell_that_is_no_number_is_named(monthly, cell):
    table = monthly().to_dict("list")
    table["y"][6] = cell
    with pytest.raises(InvalidData, match=r"column 'y', row 7: .* is not a finite number"):
        fit(table)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ({"y": [1, 2]}, {}, SeriesTooShort, "have 2, need"),
        ({"y": [1, 2], "ds": [1]}, {}, InvalidData, "'y' has 2, 'ds' has 1"),
        ({"y": []}, {}, InvalidData, "no rows"),
        ({"y": 5}, {}, InvalidData, "must be a list"),
        ([1, 2], {}, InvalidData, "dict of columns"),
        ({"y": [True] * 9}, {}, InvalidData, "row 1: true"),
        ({"sales": [1]}, {}, InvalidData, "`target`; the columns are 'sales'"),
        ({"y": [1]}, {"inputs": ["x"]}, InvalidData, "no column 'x' for `inputs`"),
        (
            {"y": [1], "x": [1]},
            {"inputs": "x", "controls": "x"},
            InvalidOption,
            "more than one role",
        ),
        ({"y": [1, 2], "unique_id": ["a", None]}, {}, InvalidData, "row 2: null is not a name"),
        ({"y": [1]}, {"sesaon": 12}, InvalidOption, "sesaon: unknown option.*season_length"),
        ({"y": [1]}, {"pruning": "all"}, InvalidOption, "'none', 'elimination', 'obd' or 'obs'"),
        ({"y": [1]}, {"horizon": True}, InvalidOption, "horizon: must be a number"),
        ({"y": [1]}, {"floor": 5, "cap": 1}, InvalidOption, "below cap"),
    ],
)
def test_refusals_name_their_cause(data, options, error, message):
    with pytest.raises(error, match=message):
        fit(data, **options)


def test_the_zero_floor_can_be_lifted():
    table = {"y": np.linspace(40, 1, 40) + np.random.default_rng(0).uniform(0, 1, 40)}
    assert min(fit(table, 12).forecast().table["lo-95"]) >= 0
    assert min(fit(table, 12, floor="none").forecast().table["lo-95"]) < 0


def test_bad_series_are_named_and_the_others_served(monthly, shops):
    worded = monthly(60, unique_id="worded").astype({"y": object})
    worded.loc[3:, "y"] = "closed"  # too many words to be stray cells
    twice = pd.concat([monthly(60, seed, unique_id="twice") for seed in (1, 2)])
    model = fit(pd.concat([monthly(3, unique_id="tiny"), shops, worded, twice]))
    skipped = {n.unique_id: n.message for n in model.notices if n.code == "series_skipped"}
    assert list(skipped) == ["tiny", "worded", "twice"]
    assert "have 3" in skipped["tiny"]
    assert model.forecast().table == fit(shops).forecast().table


def test_a_series_does_not_depend_on_its_company_or_on_the_workers(shops, monkeypatch):
    together = fit(shops)
    assert (
        together.forecast(unique_id="b").table
        == fit(shops[shops.unique_id == "b"]).forecast().table
    )
    monkeypatch.setattr(batch, "PART_ROWS", 1)
    monkeypatch.setattr(processes, "_POOL_SECONDS", 0)
    monkeypatch.setattr(processes, "_TRIAL_SECONDS", 0)
    heard = []
    assert (
        fit(shops, workers=2, progress=heard.append).forecast().table == together.forecast().table
    )
    assert heard == sorted(heard)
    assert heard[-1] == 1


def test_forecasting_one_series_touches_no_other(shops):
    class Watched(UserDict):
        def __getitem__(self, key):
            touched.append(key)
            return super().__getitem__(key)

    model, touched = fit(shops), []
    end = TableEnd.of(end_of(each.series) for each in model.series.values())  # as a store keeps it
    lazy = replace(model, series=Watched(model.series), stored_end=lambda: end)
    lazy.forecast(unique_id=["b"])
    lazy.forecast(history=shops[shops.unique_id == "c"])
    assert touched == ["b", "c"]


def test_series_must_be_named_where_there_are_several(shops):
    model, history = fit(shops), {"y": shops.y[:60].tolist()}
    with pytest.raises(InvalidOption, match="no series 'd'"):
        model.forecast(unique_id=["a", "d"])
    with pytest.raises(InvalidData, match="needs the column 'unique_id'"):
        model.forecast(history=history)
    assert (
        model.forecast(history=history, unique_id="a").table["yhat"]
        == model.forecast(unique_id="a").table["yhat"]
    )


def test_paths_follow_the_rows_and_twins_move_together(monthly):
    twins = pd.concat([monthly(60, unique_id=name) for name in "ab"])
    forecast = fit(twins).forecast(2, paths=2000)
    paths = np.array(forecast.paths)
    np.testing.assert_allclose(np.median(paths, axis=0), forecast.table["yhat"], atol=0.2)
    assert np.corrcoef(paths[:, 0], paths[:, 2])[0, 1] > 0.9


def test_a_history_may_start_anywhere_with_or_without_times(monthly, model):
    rows = monthly(127)[31:]
    dated = model.forecast(history=rows.to_dict("list")).table
    assert dated.pop("ds")[0] == "2020-08-01"
    assert model.forecast(history={"y": rows.y.tolist()}).table == dated
    numbered = model.forecast(history={"ds": list(range(96)), "y": rows.y.tolist()}).table
    assert numbered == dated | {"ds": [96, 97, 98, 99, 100, 101]}
    np.testing.assert_allclose(
        dated["yhat"], 50 + 10 * np.sin(np.arange(127, 133) * np.pi / 6), atol=2
    )


def test_a_history_frame_may_name_its_times_otherwise(monthly, model):
    rows = monthly()[::-1].rename(columns={"ds": "Date"})
    assert model.forecast(history=rows).table == model.forecast().table


def test_several_series_are_not_joined_into_one_history(shops, model):
    with pytest.raises(InvalidData, match="several series"):
        model.forecast(history=shops.drop(columns="ds"))


def test_a_history_at_another_step_is_refused(model):
    days = pd.date_range("2024-01-01", periods=60)
    with pytest.raises(InvalidData, match="off the step of M"):
        model.forecast(history=pd.DataFrame({"ds": days, "y": 50.0}))


def test_future_columns_and_rows_may_come_in_any_order(driven):
    table = driven.forecast(future={"x": [2, 8, 5], "z": [1, 1, 1]}).table
    np.testing.assert_allclose(table["yhat"], [6, 24, 15], atol=0.3)
    assert driven.forecast(future={"z": [1, 1, 1], "x": [2, 8, 5]}).table == table
    shuffled = {"ds": [152, 149, 150, 151], "x": [5, 0, 2, 8], "z": [1, 1, 1, 1]}
    assert driven.forecast(future=shuffled).table == table


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, "`future` must give 'x', 'z'"),
        ({"xx": [2, 8, 5], "z": [1, 1, 1]}, "no column 'x' for `future`"),
        ({"x": [2, 8], "z": [1, 1]}, "have 2, need 3"),
        ({"x": [2, None, 5], "z": [1, 1, 1]}, "column 'x', row 2: null is missing"),
        ({"ds": [151, 152, 153], "x": [2, 8, 5], "z": [1, 1, 1]}, "0 rows for 150"),
    ],
)
def test_a_wrong_future_is_refused(driven, future, message):
    with pytest.raises(quorumcast.QuorumcastError, match=message):
        driven.forecast(future=future)


def test_true_and_false_can_be_an_input():
    sale = np.random.default_rng(0).random(100) < 0.3
    y = 10 + 5 * sale + 0.1 * np.random.default_rng(1).normal(size=100)
    model = fit(pd.DataFrame({"y": y, "sale": sale}), 2, inputs="sale")
    np.testing.assert_allclose(
        model.forecast(future={"sale": [True, False]}).table["yhat"], [15, 10], atol=0.3
    )


def test_a_plant_with_two_outputs_and_two_experiments():
    rng = np.random.default_rng(0)
    u = rng.uniform(size=160)
    lagged = np.roll(u, 1) + 0.01 * rng.normal(size=160)
    table = {
        "run": [1] * 80 + [2] * 80,
        "ds": [*range(80)] * 2,
        "u": u,
        "a": lagged,
        "b": 100 - lagged,
    }
    model = fit(table, 2, target=["a", "b"], controls="u", experiment_col="run")
    forecast = model.forecast(future={"u": [0.9, 0.1]}).table
    assert (forecast["target"], forecast["ds"]) == (["a", "a", "b", "b"], [80, 81, 80, 81])
    np.testing.assert_allclose(forecast["yhat"], [u[-1], 0.9, 100 - u[-1], 99.1], atol=0.1)
    assert model.describe()["series"][0]["experiments"] == 2
    assert model.forecast(history=table, future={"u": [0.9, 0.1]}).table == forecast


def test_a_huge_reply_is_refused_before_any_work(model):
    with pytest.raises(TooLarge, match="limit"):
        model.forecast(10_000, paths=10_000)


def test_plain_tables_need_no_pandas():
    script = """
import sys, quorumcast
assert "numpy" not in sys.modules
table = {"ds": [f"{year}-01-01" for year in range(1700, 2009)], "y": quorumcast.sunspots()["y"]}
assert quorumcast.fit(table, 1, preset="fast").forecast(history=table).table["ds"] == ["2009-01-01"]
assert not {"pandas", "fastapi", "celery", "sqlalchemy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_client_needs_no_pipeline():
    script = "import sys, quorumcast.client; assert not {'scipy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_refusal_crosses_between_processes_whole():
    copy = pickle.loads(pickle.dumps(SeriesTooShort(needed=6, got=2)))
    assert (type(copy), copy.needed) == (SeriesTooShort, 6)
    assert str(copy) == "too few observations: have 2, need 6"
