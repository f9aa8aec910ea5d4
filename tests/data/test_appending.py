"""New observations: merged by time, scored live, and used to judge a retraining."""

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.errors import InvalidData, InvalidOption, Unsupported
from quorumcast.evaluation.monitoring import challenge, challenger_wins


@pytest.fixture(scope="module")
def rows(monthly):
    return monthly(160)


@pytest.fixture(scope="module")
def model(rows):
    return quorumcast.fit(rows[:100], 3, preset="fast")


def test_forecasts_start_from_the_new_end(model, rows):
    longer = model.append(rows[100:110])
    assert longer.forecast().table == model.forecast(history=rows[:110]).table
    assert model.forecast().table["ds"][0] == rows.ds[100]


def test_the_same_rows_twice_change_nothing(model, rows):
    first = model.merge(rows[95:110])
    again = model.append(rows[95:110]).merge(rows[95:110])
    assert (first.summary.added, first.summary.corrected) == (10, 0)
    assert (again.summary.added, again.summary.corrected, again.change.patches) == (0, 0, {})


def test_a_value_corrects_and_a_null_erases_nothing(model, rows):
    sent = {"ds": rows.ds[98:100].tolist(), "y": [None, 41.5]}
    assert model.merge(sent).summary.corrected == 1
    assert model.append(sent).history(last=2)["y"] == [rows.y[98], 41.5]


def test_a_gap_is_missing_until_its_rows_come(model, rows):
    gappy = model.append(rows[102:103])
    assert gappy.history(last=3)["y"] == [None, None, rows.y[102]]
    assert gappy.append(rows[100:102]).history() == model.append(rows[100:103]).history()


def test_a_lone_code_is_known_by_the_stored_rows(model, rows):
    assert model.append({"ds": [rows.ds[100]], "y": [-99.99]}).history(last=1)["y"] == [None]


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ({"y": [1]}, "need their times"),
        ({"ds": ["2018-05-15"], "y": [1]}, "not one of the series' steps of M"),
        ({"ds": [5], "y": [1]}, "not a date"),
        ({"ds": ["2009-12-01"], "y": [1]}, "before the series' first row"),
        ({"ds": ["2108-05-01"], "y": [1]}, "gap is from 2018-04-01 to 2108-05-01"),
        ({"ds": ["2018-05-01"] * 2, "y": [1, 2]}, "twice"),
    ],
)
def test_rows_that_do_not_belong_are_refused(model, sent, message):
    with pytest.raises(InvalidData, match=message):
        model.append(sent)


def test_a_model_without_times_says_why_it_cannot_append(rows):
    with pytest.raises(Unsupported, match="without times"):
        quorumcast.fit({"y": rows.y}, 1, preset="fast").append({"y": [1]})


@pytest.fixture(scope="module")
def pair(monthly):
    return quorumcast.fit(pd.concat([monthly(40, unique_id=n) for n in (1, 2)]), 1, preset="fast")


def test_a_new_series_is_forecast_at_once_and_better_as_it_grows(pair, monthly):
    grown = pair.append({"unique_id": [2, 3], "ds": ["2013-05-01"] * 2, "y": [5, 600]})
    assert [(n.code, n.unique_id) for n in grown.notices] == [("series_added", 3)]
    table = grown.forecast(unique_id=3).table
    assert (table["ds"], table["yhat"]) == (["2013-06-01"], [pytest.approx(600, rel=0.2)])
    own = monthly(60, unique_id=4)
    stepwise = pair.append(own[:1]).append(own[1:])
    assert stepwise.forecast().table == pair.append(own).forecast().table


def test_a_new_series_that_cannot_be_forecast_is_named_and_the_others_are_stored(monthly):
    rows = monthly(60, unique_id="a").assign(u=np.arange(60) % 5)
    model = quorumcast.fit(rows[:50], 1, preset="fast", controls=["u"])
    both = pd.concat([rows[50:], rows[50:].assign(unique_id="b")])
    longer = model.append(both)
    assert [(n.code, n.unique_id) for n in longer.notices] == [("series_skipped", "b")]
    assert (list(longer.series), len(longer.history()["y"])) == (["a"], 60)
    with pytest.raises(InvalidData, match=r"'b'.* cannot be forecast: too few"):
        model.append(both[10:])


@pytest.mark.parametrize(
    ("times", "typo", "late"),
    [
        (pd.date_range("2020-01-01", periods=48, freq="MS"), "2025-01-01", "2024-04-01"),
        (pd.date_range("2020-01-01", periods=48, freq="QS"), "2033-01-01", "2032-04-01"),
        (pd.date_range("2020-01-01", periods=731), "2023-01-01", "2022-01-15"),
        (pd.date_range("2020-01-01", periods=731), "2022-02-01", "2022-01-02"),
        (range(1900, 2009), 2019, 2010),
    ],
)
def test_a_row_far_past_the_end_must_be_confirmed(times, typo, late):
    model = quorumcast.fit({"ds": times, "y": np.arange(len(times)) % 7}, 18, preset="fast")
    with pytest.raises(InvalidData, match="allow_gap"):
        model.append({"ds": [typo], "y": [1]})
    assert model.append({"ds": [late], "y": [1]}).history(last=1)["ds"] == [late]
    leapt = model.append({"ds": [typo], "y": [1]}, allow_gap=True)
    assert leapt.history(last=1)["ds"] == [typo]
    assert leapt.remove(start=typo).forecast() == model.forecast()


def test_a_correction_needs_only_the_column_that_it_corrects(monthly):
    rows = monthly(60).assign(price=np.arange(60) % 5, kind=["a", "b", "c"] * 20)
    model = quorumcast.fit(rows, 1, preset="fast", inputs=["price", "kind"])
    mended = model.append({"ds": [rows.ds[58]], "y": [7]})
    mended = mended.append({"ds": [rows.ds[59]], "price": [9]}).history(last=2)
    assert [mended[name] for name in ("y", "price", "kind")] == [
        [7, rows.y[59]],
        [3, 9],
        ["b", "c"],
    ]
    with pytest.raises(InvalidData, match="new rows need 'price', 'kind'"):
        model.append({"ds": ["2015-01-01"], "y": [7]})


def test_in_a_list_of_sales_a_step_without_a_row_sold_nothing():
    days = pd.date_range("2024-01-01", periods=40).strftime("%F").tolist()
    sales = {"unique_id": ["a"] * 40 + ["b"] * 40, "ds": days * 2, "y": [1, 2, 3, 4] * 20}
    model = quorumcast.fit(sales, 2, preset="fast", absent="zero")
    longer = model.append({"unique_id": ["a"], "ds": ["2024-02-11"], "y": [7]})
    assert longer.history(last=3)["y"] == [4, 0, 7, 4, 0, 0]


def test_removed_rows_leave_a_hole_or_move_an_end(model, rows):
    y = rows.y[:100].tolist()
    holed = model.remove(start=rows.ds[10], end=rows.ds[11])
    assert holed.history()["y"] == [*y[:10], None, None, *y[12:]]
    assert model.remove(end="2010-03-15").history()["y"] == y[3:]
    shorter = model.remove(start="2017-12-02")
    assert shorter.forecast().table == model.forecast(history=rows[:96]).table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unique_id": 1}, "first or the last time"),
        ({"start": "2012-01-01"}, "name some"),
        ({"unique_id": 9, "start": "2012-01-01"}, "no series 9"),
        ({"unique_id": 1, "start": "soon"}, "'soon' is not a time"),
        ({"unique_id": 1, "start": 7}, "such as 2010-01-01"),
        ({"unique_id": 1, "start": "2000-01-01"}, "retire it"),
        ({"unique_id": 1, "start": "2012-01-01", "end": "2011-01-01"}, "after the last"),
    ],
)
def test_a_removal_that_is_unclear_or_total_is_refused(pair, arguments, message):
    with pytest.raises(InvalidOption, match=message):
        pair.remove(**arguments)


def test_a_retired_series_is_gone_but_the_last_one_stays(pair):
    assert pair.retire("1").forecast().table == pair.forecast(unique_id=2).table
    with pytest.raises(InvalidOption, match="every series"):
        pair.retire([1, 2])


@pytest.mark.parametrize("freq", ["h", "D"])
def test_appending_over_a_clock_change(freq):
    stamps = [
        s.isoformat() for s in pd.date_range(end="2023-03-27", periods=80, freq=freq, tz="CET")
    ]
    stamps += [(pd.Timestamp(stamps[-1]) + pd.Timedelta(1, freq)).isoformat()]
    model = quorumcast.fit({"ds": stamps[:40], "y": range(40)}, 1, preset="fast")
    longer = model.append({"ds": stamps[40:80], "y": range(40, 80)})
    assert longer.history()["y"] == list(range(80))
    assert longer.forecast().table["ds"] == stamps[80:]


def test_the_live_score_is_that_of_the_forecasts_made_at_the_time(model, rows):
    assert model.live_report().n_scored == 0
    errors, inside = [], []
    for n in range(100, 130):
        said = model.forecast(1, history=rows[:n]).table
        scale = rows.y[:n].diff(12).abs().mean()
        errors.append(abs(said["yhat"][0] - rows.y[n]) / scale)
        inside.append(said["lo-80"][0] <= rows.y[n] <= said["hi-80"][0])
    report = model.append(rows[100:130]).live_report()
    assert report.by_step["mase"][0] == pytest.approx(np.mean(errors))
    assert report.by_step["coverage-80"][0] == pytest.approx(np.mean(inside))
    assert (report.n_scored, report.by_step["step"], report.drifted) == (30, [1, 2, 3], [])


def test_a_changed_process_drifts_and_loses_to_a_retraining(monthly):
    rows = monthly(220)
    rows.loc[100:, "y"] += 25 * np.random.default_rng(0).standard_normal(120)
    model = quorumcast.fit(rows[:100], 3, preset="fast")
    assert challenge([model.series[""]], model.header) == [None]
    assert not challenger_wins([None])
    (notice,) = model.append(rows[100:112]).live_report().notices
    assert (notice.code, "outside" in notice.message) == ("drift", True)
    assert challenger_wins(challenge([model.append(rows[100:]).series[""]], model.header))


@pytest.mark.parametrize(("freq", "week"), [("D", 7), ("B", 5)])
def test_an_appended_sum_is_stored_only_for_a_whole_step(freq, week):
    rows = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=30 * week, freq=freq), "y": 10})
    end = 20 * week
    model = quorumcast.fit(rows[:end], 1, preset="fast", freq="W", resample="sum")
    for first, last, whole in ((0, week, 1), (0, week + 2, 1), (-2, 3 * week + 1, 3)):
        longer = model.append(rows[end + first : end + last])
        assert longer.history()["y"] == [10 * week] * (20 + whole)
        assert ("partial_step" in [n.code for n in longer.notices]) == (last > week)
    for count in (1, 3):
        with pytest.raises(InvalidData, match="only a part of the step from 2024-05-20"):
            model.append(rows[end : end + count])
    assert model.append(rows[end : end + 3], allow_gap=True).history(last=1)["y"] == [30]


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_several_appends_cannot_together_pass_the_limit_on_added_cells(absent, monkeypatch):
    monkeypatch.setattr("quorumcast.data.grid.MAX_FILLED_CELLS", 1_000)
    rows = {"unique_id": ["a"] * 40 + ["b"] * 40, "ds": [*range(40)] * 2, "y": [1, 2, 3, 4] * 20}
    model = quorumcast.fit(rows, 1, preset="fast", absent=absent)

    def append(model, time):
        sent = {"unique_id": ["a", "b"], "ds": [time] * 2, "y": [1, 2]}
        return model.append(sent, allow_gap=True)

    model = append(model, 400)
    with pytest.raises(InvalidData, match="1,000 cells"):
        append(model, 800)
    assert append(model, 402).history(last=1)["ds"] == [402, 402]
    assert append(model.remove(["a", "b"], start=400), 400).history() == model.history()


def test_the_zeros_of_new_series_up_to_the_table_s_end_count_as_added_cells(monkeypatch):
    monkeypatch.setattr("quorumcast.data.grid.MAX_FILLED_CELLS", 1_000)
    rows = {"unique_id": ["a"] * 400, "ds": range(400), "y": [1, 2, 3, 4] * 100}
    model = quorumcast.fit(rows, 1, preset="fast", absent="zero")
    with pytest.raises(InvalidData, match="1,000 cells"):
        model.append({"unique_id": ["b", "c", "d"], "ds": [0] * 3, "y": [1] * 3}, allow_gap=True)
