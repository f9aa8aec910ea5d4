"""Static inputs, categories, ids of several columns and time zones."""

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.data.dataset import prepare
from quorumcast.data.future import Future
from quorumcast.data.grid import Placer
from quorumcast.data.later import given_series, new_series, rows_by_series
from quorumcast.data.options import ColumnOptions
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.options import FitOptions


def shops(n=48):
    return pd.concat(
        pd.DataFrame(
            {
                "store": store,
                "item": item,
                "ds": pd.date_range("2024-01-01", periods=n),
                "y": np.arange(n) % 7 + 10.0,
                "area": 100.5 * store,
                "kind": "NA" if store == 1 else "EU",
                "event": np.resize(["", "fair", "", "0"], n),
                "price": np.resize([1.0, 1.5, 2.0], n),
            }
        )
        for store in (1, 2)
        for item in ("tea", "jam")
    )


OPTIONS = {
    "id_col": ["store", "item"],
    "static_inputs": ["area", "kind"],
    "inputs": ["price", "event"],
}
CHOSEN = ColumnOptions.of(OPTIONS)
FORMS = {
    "frame": lambda frame: frame,
    "json": lambda frame: frame.assign(ds=frame.ds.astype(str)).to_dict("list"),
    "csv": lambda frame: quorumcast.read_table(frame.to_csv(index=False).encode()),
    "parquet": lambda frame: quorumcast.read_table(frame.to_parquet(index=False)),
}


@pytest.mark.parametrize("form", FORMS)
def test_ids_statics_and_categories_in_every_form(form):
    found = prepare(FORMS[form](shops()), CHOSEN)
    assert [each.id for each in found.series] == ["1/tea", "1/jam", "2/tea", "2/jam"]
    assert found.layout.static_cols == ("store", "item", "area", "kind")
    assert found.series[1].static == ("1", "jam", 100.5, "NA")
    assert (found.layout.roles.categories, found.layout.labels) == ((0, 3), ((), ("", "0", "fair")))
    assert found.series[0].records[0].x[:4, 1].tolist() == [0, 2, 0, 1]


def test_a_saved_model_keeps_them_and_gives_labels_back(tmp_path):
    model = quorumcast.fit(shops(), 2, preset="fast", **OPTIONS)
    model.save(tmp_path / "m.qcm")
    loaded = quorumcast.load(tmp_path / "m.qcm")
    assert loaded.layout == model.layout
    rows = loaded.history("2/tea", last=3)
    assert (rows["event"], rows["area"]) == (["fair", None, "0"], [201.0] * 3)
    ahead = loaded.forecast(future={"price": [1, 2], "event": [None, "storm"]})
    assert len(ahead.table["yhat"]) == 8
    assert "'storm'" in next(n.message for n in ahead.notices if n.code == "unseen_category")


def test_a_static_input_that_changes_is_refused():
    with pytest.raises(InvalidData, match=r"'price', row 2: 1.5 differs from 1.0 in row 1"):
        prepare(shops(), ColumnOptions.of({"id_col": ["store", "item"], "static_inputs": "price"}))


def test_a_column_that_holidays_names_is_a_static_input():
    table = shops().assign(Country=lambda rows: np.where(rows.store == 1, "DE", "US-NY"))
    found = prepare(table, FitOptions(horizon=1, id_col=("store", "item"), holidays="country"))
    assert (found.layout.holidays_col, found.series[2].static) == ("Country", ("2", "tea", "US-NY"))


def test_a_slip_among_numbers_is_no_category():
    data = {"y": [1, 2, 3, 4], "price": [1.5, 2, "2.5O", 3]}
    with pytest.raises(InvalidData, match=r"row 3: '2\.5O' is not a finite number"):
        prepare(data, ColumnOptions.of({"inputs": "price"}))


def test_ids_that_would_be_joined_into_one_are_refused():
    data = {"a": ["x/y", "x"], "b": ["z", "y/z"], "y": [1, 2]}
    with pytest.raises(InvalidData, match="both be named 'x/y/z'"):
        prepare(data, ColumnOptions.of({"id_col": ["a", "b"]}))


def test_a_later_table_gives_static_inputs_only_for_a_new_series():
    found = prepare(shops(), CHOSEN)
    layout, like, placer = found.layout, found.series[0], Placer(CHOSEN)

    def rows(**columns):
        table = shops()[:9].drop(columns=["store", "item", "area", "kind"]).assign(**columns)
        return rows_by_series(table, layout, [like.key], "`history`", [])[0][1]

    assert given_series(like, rows(unique_id="1/tea"), placer, layout, []).static == like.static
    with pytest.raises(InvalidData, match="give 'area', 'kind'"):
        new_series("3/tea", like, rows(unique_id="3/tea"), placer, layout, [])
    new = new_series("3/tea", like, rows(unique_id="3/tea", area=5, kind="EU"), placer, layout, [])
    assert new.static == ("3", "tea", 5.0, "EU")


def berlin(stamps, **columns):
    data = {"ds": list(stamps.strftime("%F %T")), "y": stamps.asi8.tolist(), **columns}
    options = ColumnOptions.of({"timezone": "Europe/Berlin", "inputs": list(columns)})
    return prepare(data, options), options


@pytest.mark.parametrize("freq", ["h", "15min"])
@pytest.mark.parametrize("order", [1, -1])
def test_local_times_are_read_through_both_clock_changes(freq, order):
    stamps = pd.date_range("2023-03-20", "2024-03-31 03:00", freq=freq, tz="Europe/Berlin")
    (series,) = berlin(stamps[:-1][::order])[0].series
    np.testing.assert_array_equal(series.records[0].y[:, 0], stamps[:-1].asi8)
    assert series.times_ahead(1) == ["2024-03-31T03:00:00+02:00"]


def test_a_future_may_start_in_the_second_pass_through_the_repeated_hour():
    stamps = pd.date_range("2023-10-28", periods=27, freq="h", tz="Europe/Berlin")
    found, options = berlin(stamps, u=list(range(27)))
    future = {"ds": ["2023-10-29 02:00", "2023-10-29 03:00"], "u": [5, 6]}
    ahead = Future(future, found.layout, options, ("u",), []).after(found.series[0], 2)
    assert ahead.tolist() == [[5], [6]]


def test_times_in_utc_are_told_in_the_zone_and_days_stay_days():
    zone = ColumnOptions.of({"timezone": "America/New_York"})
    hours = {"ds": ["2024-07-01T12:00Z", "2024-07-01T13:00Z"], "y": [1, 2]}
    assert prepare(hours, zone).series[0].times_ahead(1) == ["2024-07-01T10:00:00-04:00"]
    days = {"ds": ["2024-07-01", "2024-07-02"], "y": [1, 2]}
    assert prepare(days, zone).series[0].times_ahead(1) == ["2024-07-03"]


def test_a_time_that_the_zone_skips_and_an_unknown_zone_are_refused():
    with pytest.raises(InvalidData, match=r"'2024-03-31 02:00:00' is skipped.*`timezone`"):
        berlin(pd.date_range("2024-03-31", periods=5, freq="h"))
    with pytest.raises(InvalidOption, match="Europe/Berlin"):
        ColumnOptions.of({"timezone": "Berlin"})
