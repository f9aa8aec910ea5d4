"""New observations: merged by time, scored live, and used to judge a retraining."""

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.errors import InvalidData, Unsupported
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
    assert (first.added, first.corrected) == (10, 0)
    assert (again.added, again.corrected, again.changed) == (0, 0, {})


def test_a_value_corrects_and_a_null_erases_nothing(model, rows):
    sent = {"ds": rows.ds[98:100].tolist(), "y": [None, 41.5]}
    assert model.merge(sent).corrected == 1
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


def test_an_unknown_series_is_named_and_the_others_are_stored(monthly):
    model = quorumcast.fit(pd.concat([monthly(40, unique_id=n) for n in (1, 2)]), 1, preset="fast")
    appended = model.merge({"unique_id": ["2", "3"], "ds": ["2013-05-01"] * 2, "y": [5, 6]})
    assert list(appended.changed) == ["2"]
    assert [(n.code, n.unique_id) for n in appended.notices] == [("series_skipped", "3")]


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
