"""Odd dates, coarser steps, stopped series, and changes that fold without changing a row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quorumcast
from quorumcast.data.changes import Change, fold, follow
from quorumcast.data.dataset import prepare
from quorumcast.data.options import ColumnOptions
from quorumcast.data.patches import OPEN, Patch
from quorumcast.errors import InvalidData
from quorumcast.storage.blobs import FORMAT
from quorumcast.storage.changes import change_blob, change_from_blob
from quorumcast.storage.header import read_header, write_header


def long(ids, times, **columns):
    frame = pd.DataFrame(
        [(key, time) for key in ids for time in times], columns=["unique_id", "ds"]
    )
    return frame.assign(**{"y": 10 + np.arange(len(frame)) % 7} | columns)


def fit(table, horizon=2, **options):
    return quorumcast.fit(table, horizon, preset="fast", shared=False, **options)


def read(tmp_path, text):
    (tmp_path / "file.csv").write_text(text)
    return quorumcast.read_table(tmp_path / "file.csv")


MONTHS = pd.date_range("2020-01-01", periods=60, freq="MS")


@pytest.fixture(scope="module")
def three():
    return fit(long("abc", MONTHS[:48]))


@pytest.mark.parametrize("ids", ["a", "ab", "abc", "n", "nab"])
@pytest.mark.parametrize("length", [2, 6, 12])
def test_a_date_a_year_too_late_is_found_in_any_month(three, ids, length):
    sent = long(ids, MONTHS[48 : 48 + length])
    assert not [n for n in three.merge(sent).notices if n.code == "series_skipped"]
    # A new series that merely starts a month later looks the same as that one slip.
    for row in range(ids[0] == "n" and length == 12, length):
        typo = sent.copy()
        typo.loc[row, "ds"] += pd.DateOffset(years=1)
        try:
            refused = [n.unique_id for n in three.merge(typo).notices if "allow_gap" in n.message]
        except InvalidData as error:
            refused = [ids] * ("allow_gap" in str(error))
        assert refused == [ids[0]], row
        assert three.merge(typo, allow_gap=True).summary.added == len(sent)


def test_sound_sparse_files_are_not_taken_for_slips():
    rng, times = np.random.default_rng(0), pd.date_range("2023-01-01", periods=600)
    table = long(range(30), times)
    for absent, share in (("zero", 0.05), ("missing", 0.7)):
        kept = table[(rng.random(len(table)) < share) | (table.ds == times[0])]
        model = fit(kept[kept.ds < times[150]], absent=absent, freq="D")
        for end in (151, 158, 200, 600):
            sent = kept[kept.ds.between(times[150], times[end - 1])]
            assert not [n for n in model.merge(sent).notices if n.code == "series_skipped"]


@pytest.fixture(scope="module")
def weekly():
    rng, times = np.random.default_rng(0), pd.date_range("2023-01-02", periods=7 * 60)
    promo = (rng.random(60) < 0.3).repeat(7) * 1
    kind = ["rain", "sun", "sun", "sun", "sun", "rain", "fog"] * 60
    table = pd.DataFrame({"ds": times, "y": 10 * (1 + promo), "promo": promo, "kind": kind})
    return fit(table, freq="W", resample="sum", inputs=["promo", "kind"])


def test_only_targets_are_summed_and_a_finer_future_is_combined_likewise(weekly):
    stored = weekly.history()
    assert (set(stored["y"]), set(stored["promo"])) == ({70, 140}, {0, 1})
    assert set(stored["kind"]) == {"sun"}
    by_week = weekly.forecast(future={"promo": [1, 0], "kind": ["sun"] * 2}).table
    assert by_week["yhat"] == pytest.approx([140, 70], rel=0.1)
    days = pd.date_range(by_week["ds"][0], periods=14)
    by_day = {"ds": days, "promo": [1] * 7 + [0] * 7, "kind": ["sun"] * 13 + ["fog"]}
    assert weekly.forecast(future=by_day).table == by_week


def as_stored_earlier(model, **reading):
    tree = write_header(model.header) | {"format": FORMAT - 1}
    return quorumcast.Model.of(
        read_header(tree | {"reading": tree["reading"] | reading}), model.series
    )


def test_a_model_that_learned_from_summed_inputs_sums_them_still_or_refuses(weekly):
    old, days = as_stored_earlier(weekly), pd.date_range("2024-02-26", periods=14)
    with pytest.raises(InvalidData, match="may be a sum or a mean"):
        old.forecast(future={"promo": [1, 0], "kind": ["sun"] * 2})
    by_day = {"ds": days, "promo": [1] + [0] * 13, "kind": ["sun"] * 14}
    summed = weekly.forecast(future={"promo": [1, 0], "kind": ["sun"] * 2})
    assert old.forecast(future=by_day).table == summed.table
    assert old.append(by_day | {"y": [1] * 14, "promo": [1] * 14}).history(last=1)["promo"] == [7]


@pytest.mark.parametrize("count", [1, 2])
def test_a_model_that_never_measured_its_rows_lets_no_hours_overwrite_a_day(count):
    hours = pd.date_range("2024-01-01", periods=24 * 30, freq="h")
    model = fit({"ds": hours, "y": np.arange(len(hours)) % 24}, freq="D", resample="sum")
    old = as_stored_earlier(model, row_pause=None)
    with pytest.raises(InvalidData, match="send all rows of a step together"):
        old.append({"ds": hours[-count:], "y": [11] * count})
    assert old.append({"ds": hours[-24:], "y": [1] * 24}).history(last=1)["y"] == [24]


def test_a_stopped_series_goes_on_from_the_tables_end_unless_its_own_steps_are_planned():
    table = long("abc", MONTHS[:48], price=np.arange(144) % 5)[:-9]
    model = fit(table, inputs=["price"])
    for future in ({"price": [1, 2]}, {"ds": MONTHS[48:50], "price": [1, 2]}):
        result = model.forecast(future=future)
        assert result.table["ds"] == ["2024-01-01", "2024-02-01"] * 3
        assert [n.unique_id for n in result.notices if n.code == "series_stopped"] == ["c"]
    own = model.forecast(future={"ds": MONTHS[39:41], "price": [1, 2]}, unique_id="c")
    assert own.table["ds"][0] == "2023-04-01"


@pytest.mark.parametrize("times", [MONTHS, range(60)])
def test_unrelated_series_are_each_forecast_from_their_own_end(times):
    lengths = (20, 25, 30, 40, 50) if times is MONTHS else (30, 50, 50)
    model = fit(pd.concat(long([f"s{i}"], times[:n]) for i, n in enumerate(lengths)), 1)
    assert len(set(model.forecast().table["ds"])) == len(set(lengths))


@pytest.mark.parametrize("ids", [["tea", "jam"], [101, 102]])
def test_a_future_whose_id_column_has_another_name_is_refused(ids):
    model = fit(long(ids, MONTHS[:48], price=np.arange(96) % 5), inputs=["price"])
    with pytest.raises(InvalidData, match="in column 'product'"):
        model.forecast(future={"product": ids[:1] * 2, "price": [1, 2]}, unique_id=ids[1])
    plain = model.forecast(future={"price": [1, 2]})
    assert model.forecast(future={"price": [1, 2], "note": ["x", "y"], "n": [101, 102]}) == plain


def test_a_wide_file_of_one_period_is_appended(three, tmp_path):
    longer = three.append(read(tmp_path, "unique_id,Jan-24\na,5\nb,6\nc,7\n"))
    assert longer.history(last=1)["y"] == [5, 6, 7]


def test_a_tag_that_did_not_move_keeps_its_stored_value(tmp_path):
    def export(first, end, valve):
        times = pd.date_range("2024-03-14", periods=end, freq="10s")
        lines = [f"TI,{times[row]},{80 + row % 7}" for row in range(first, end)]
        lines += [f"FV,{times[row]},{value}" for row, value in valve.items()]
        return read(tmp_path, "\n".join(["Tag,Time,Value", *lines]))

    model = fit(
        export(0, 120, {row: 30 + row % 25 for row in range(0, 120, 10)}),
        target="TI",
        controls=["FV"],
    )
    model = model.append(export(120, 123, {})).append(export(122, 126, {125: 7}))
    assert model.history(last=7)["FV"] == [40] * 6 + [7]


def test_a_dry_run_gives_the_same_model_with_what_would_change(three):
    tried = three.remove("a", start=MONTHS[40], dry_run=True)
    assert (tried.change.removed, tried.history()) == (8, three.history())


TICKS = st.integers(-2, 16)
ROWS = st.dictionaries(TICKS, st.sampled_from([np.nan, 1.0, 2.0, 3.0]), min_size=1, max_size=4)
SPANS = st.tuples(TICKS | st.just(-OPEN), TICKS | st.just(OPEN)).filter(lambda s: s[0] < s[1])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(ROWS | SPANS | st.none(), min_size=2, max_size=7), st.data(), st.booleans())
def test_folding_and_storing_any_run_of_changes_alters_no_row(events, data, zero):
    options = ColumnOptions(absent="zero" if zero else "missing")
    found = prepare({"ds": range(10), "y": range(10, 20)}, options)
    (series,), changes, expected = found.series, [], dict(enumerate(range(10, 20)))
    for event in events:
        patch = Patch(None, series.calendar)
        if isinstance(event, dict):
            ticks = sorted(event)
            values = np.array([[event[tick]] for tick in ticks])
            patch = patch._replace(ticks=series.start + np.array(ticks), values=values)
            expected |= {tick: y for tick, y in event.items() if y == y}
        elif event:
            patch = patch._replace(removed=(tuple(series.start + tick for tick in event),))
            expected = {tick: y for tick, y in expected.items() if tick not in range(*event)}
        else:
            patch, expected = Patch(None, retired=True), {}
        changes.append(Change({"": patch}))

    def rows(log):
        after = follow("", series, log, found.layout)
        return after.table(found.layout) if after else {"ds": [], "y": []}

    first, end = sorted(data.draw(st.tuples(*[st.integers(0, len(changes))] * 2)))
    folded = change_from_blob(change_blob(fold(changes[first:end]), 1), 1)
    assert rows([*changes[:first], folded, *changes[end:]]) == rows(changes)
    assert {tick: y for tick, y in zip(*rows(changes).values(), strict=True) if y} == expected


def test_a_future_may_lack_public_holidays_and_have_days_that_the_calendar_leaves_out():
    days = pd.bdate_range(end="2024-04-26", periods=60)
    price = np.arange(60) % 3
    model = fit({"ds": days, "y": 20 - price, "price": price}, 6, inputs=["price"], holidays="DE")
    plan = pd.DataFrame({"ds": pd.date_range("2024-04-27", periods=10), "price": 1})
    whole = model.forecast(future=plan[plan.ds.dt.day_of_week < 5]).table
    assert model.forecast(future=plan[plan.ds != "2024-05-01"]).table == whole
    with pytest.raises(InvalidData, match="0 rows for 2024-05-02"):
        model.forecast(future=plan[plan.ds != "2024-05-02"])
