import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.errors import InvalidData, InvalidOption, UnknownSeries

LEVELS = [[], ["region"], ["kind"]]
TOTALS = ["total", "region=north", "region=south", "kind=a", "kind=b", "kind=c"]
FIT = {"horizon": 4, "hierarchy": LEVELS, "preset": "fast"}


def catalogue(count=12, months=60, seed=0):
    """Series that share a season, and as much noise as each has of its own."""
    rng, ds = np.random.default_rng(seed), pd.date_range("2010-01-01", periods=months, freq="MS")
    common = 10 * np.sin(2 * np.pi * np.arange(months) / 12) + rng.normal(0, 3, months)
    return pd.concat(
        pd.DataFrame(
            {
                "unique_id": f"s{index}",
                "region": ["north", "south"][index % 2],
                "kind": "abc"[index % 3],
                "ds": ds,
                "y": 50 + index + common + rng.normal(0, 3, months),
            }
        )
        for index in range(count)
    ).reset_index(drop=True)


def check_sums(result, table):
    """The mean and each path of every total are the sums of its series, time by time."""
    frame = result.to_pandas()
    frame = frame[["unique_id", "ds", "mean"]].join(pd.DataFrame(result.paths or []).T)
    statics = table[["unique_id", "region", "kind"]].drop_duplicates()
    series, rest = frame.merge(statics), frame[~frame.unique_id.isin(statics.unique_id)]
    assert len(rest)
    for name, rows in rest.groupby("unique_id"):
        column, _, value = name.partition("=")
        members = series[series[column] == value] if value else series
        expected = members.groupby("ds").sum(numeric_only=True)
        pd.testing.assert_frame_equal(rows.drop(columns="unique_id").set_index("ds"), expected)


def ids_of(result):
    return list(dict.fromkeys(result.table["unique_id"]))


def codes_of(result):
    return {notice.code for notice in result.notices}


@pytest.fixture(scope="module")
def table():
    return catalogue()


@pytest.fixture(scope="module")
def model(table):
    return quorumcast.fit(table, **FIT)


def test_means_and_paths_add_up_at_each_level(model, table):
    result = model.forecast(paths=3, explain=True)
    assert ids_of(result)[:6] == model.describe()["totals"] == TOTALS
    check_sums(result, table)
    frame = result.to_pandas()
    np.testing.assert_allclose(frame.filter(regex="baseline|effect").sum(axis=1), frame.yhat)
    assert (frame["lo-80"] < frame.yhat).all() and (frame.yhat < frame["hi-80"]).all()
    assert model.forecast(mean=True).table == model.forecast().table


def test_a_total_is_described_as_a_sum_and_a_series_by_its_committee(model):
    total, series = model.describe(["region=north", "s0"])["series"]
    assert total.keys() == series.keys() and total["committee"].keys() == series["committee"].keys()
    assert total["committee"]["weight_by_kind"] == {"sum": 1}
    assert [stage["stage"] for stage in total["committee"]["stages"]] == ["total"]
    assert "sum" not in series["committee"]["weight_by_kind"]


def test_some_series_get_the_numbers_that_all_get(model):
    whole = model.forecast().to_pandas().set_index("unique_id")
    some = model.forecast(unique_id=["s3", "kind=a"]).to_pandas().set_index("unique_id")
    pd.testing.assert_frame_equal(some, whole.loc[["s3", "kind=a"]])
    with pytest.raises(UnknownSeries, match="kind=z"):
        model.forecast(unique_id="kind=z")


def test_a_series_has_the_numbers_that_it_has_without_a_hierarchy(model, table):
    alone = quorumcast.fit(table, 4, static_inputs=["region", "kind"], preset="fast")
    asked = {"unique_id": ["s3", "s1"], "mean": True, "paths": 3}
    ours, theirs = model.forecast(**asked), alone.forecast(**asked)
    pd.testing.assert_frame_equal(ours.to_pandas(), theirs.to_pandas())
    np.testing.assert_allclose(ours.paths, theirs.paths)


def test_sums_over_time_add_up_over_series_too(model, table):
    result = model.append(catalogue(months=61).groupby("unique_id").tail(1)).forecast(
        5, sum_over="Q", paths=2, explain=True
    )
    check_sums(result, table)
    frame = result.to_pandas()
    assert frame.ds[:2].tolist() == [pd.Timestamp("2015-01-01"), pd.Timestamp("2015-04-01")]
    assert frame.observed[0] == pytest.approx(catalogue(months=61).groupby("ds").y.sum().iloc[-1])
    np.testing.assert_allclose(frame.filter(regex="baseline|effect").sum(axis=1), frame.yhat)


def test_a_total_keeps_the_uplift_of_the_series_that_are_promoted():
    rng, responds = np.random.default_rng(0), np.arange(8) % 2
    promo = rng.random((8, 100)) < 0.2
    sales = rng.poisson(150 * (1 + 2 * promo * responds[:, None]))
    rows = {"unique_id": np.arange(8).repeat(100), "y": sales.ravel(), "promo": promo.ravel() * 1}
    model = quorumcast.fit(rows, 1, inputs="promo", hierarchy="total", preset="fast")
    plan = {"unique_id": range(8), "promo": responds}
    total = model.forecast(future=plan, unique_id="total", explain=True).to_pandas().iloc[0]
    assert total["effect-promo"] == pytest.approx(1200, rel=0.05)
    assert total.baseline == pytest.approx(1200, rel=0.05)
    assert total["hi-80"] - total["lo-80"] == pytest.approx(2.56 * 2400**0.5, rel=0.4)


def test_a_total_says_which_series_it_lacks_whatever_is_asked_for(table):
    ended = (table.unique_id == "s1") & (table.ds > table.ds.unique()[-20])
    blank = table.y.mask(table.unique_id == "s2")
    model = quorumcast.fit(table.assign(y=blank)[~ended], **FIT)
    for asked in (None, "total"):
        told = [n for n in model.forecast(unique_id=asked).notices if n.unique_id == "total"]
        assert {notice.code for notice in told} == {"totals_incomplete"}
        assert all(any(key in notice.message for notice in told) for key in ("'s1'", "'s2'"))
    assert not any("'s1'" in n.message for n in model.forecast(unique_id="kind=c").notices)


def test_too_many_rows_of_totals_are_refused(model, monkeypatch):
    monkeypatch.setattr("quorumcast.hierarchy.adding_up.MAX_SAMPLES", 1_000)
    assert len(model.forecast(unique_id="total").table["yhat"]) == 4
    with pytest.raises(InvalidData, match="the totals would have 24 rows"):
        model.forecast()


def test_the_intervals_and_paths_of_totals_allow_for_shared_errors(model):
    result = quorumcast.backtest(catalogue(months=200), n_windows=30, refit=False, **FIT)
    rows = result.to_pandas()
    inside = rows.y.between(rows["lo-80"], rows["hi-80"]).groupby(rows.unique_id.isin(TOTALS))
    assert inside.mean().between(0.7, 0.9).all()
    total = model.forecast(unique_id="total", paths=1000)
    spread = np.diff(np.quantile(total.paths, [0.1, 0.9], axis=0), axis=0)[0]
    widths = np.subtract(total.table["hi-80"], total.table["lo-80"])
    np.testing.assert_allclose(spread, widths, rtol=0.2)


def test_a_backtest_forecasts_as_a_model_of_that_time_would(table):
    result = quorumcast.backtest(table, n_windows=2, **FIT)
    rows, cutoff = result.to_pandas(), table.ds.unique()[-5]
    rows = rows[rows.cutoff == cutoff]
    then = quorumcast.fit(table[table.ds <= cutoff], **FIT).forecast().to_pandas()
    np.testing.assert_allclose(rows[["yhat", "hi-95"]], then[["yhat", "hi-95"]])
    np.testing.assert_allclose(rows.y[:4], table.groupby("ds").y.sum()[-4:])
    assert set(TOTALS) < set(result.by_series["unique_id"])


def test_totals_follow_appends_new_series_retirements_and_a_file(table, tmp_path):
    last = table.ds == table.ds.max()
    model = quorumcast.fit(table[~last & (table.unique_id != "s0")], **FIT)
    table = table.assign(region=table.region.mask(table.unique_id == "s0", "west"))
    model = model.append(table[last | (table.unique_id == "s0")]).retire("s1")
    model.save(tmp_path / "m.qcm")
    model, table = quorumcast.load(tmp_path / "m.qcm"), table[table.unique_id != "s1"]
    np.testing.assert_allclose(model.history("total")["y"], table.groupby("ds").y.sum())
    result = model.forecast(paths=2)
    assert "region=west" in ids_of(result) and result.table["ds"][0] == "2015-01-01"
    check_sums(result, table)
    with pytest.raises(InvalidData, match="named like a total"):
        model.append(table[table.unique_id == "s2"].assign(unique_id="total"))


def test_a_late_series_is_filled_in_and_an_ended_one_counts_as_zero(table):
    times = table.ds.unique()
    late = (table.unique_id == "s0") & (table.ds > times[-3])
    ended = (table.unique_id == "s1") & (table.ds > times[-20])
    model = quorumcast.fit(table[~late & ~ended], **FIT)
    result = model.forecast()
    assert "s1" not in ids_of(result) and len(set(result.table["ds"])) == 4
    assert {"series_late", "series_skipped"} <= codes_of(result)
    check_sums(result, table)
    expected = table[~ended].groupby("ds").y.sum()
    np.testing.assert_allclose(model.history("total")["y"], expected, rtol=0.02)
    scored = quorumcast.backtest(table[~late & ~ended], n_windows=1, **FIT)
    assert "s1" not in ids_of(scored) and len(set(scored.table["ds"])) == 4


def test_a_total_that_would_lack_a_series_is_not_given(model, table):
    north = table[table.region == "north"]
    result = model.forecast(history=north)
    assert set(ids_of(result)) & set(TOTALS) == {"region=north"}
    assert "totals_incomplete" in codes_of(result)
    check_sums(result, table)
    with pytest.raises(InvalidData, match="needs the series"):
        model.forecast(history=north, unique_id="total")
    assert model.forecast(history=table).table == model.forecast().table
    untimed = model.forecast(history=table.drop(columns="ds")).table["mean"]
    np.testing.assert_allclose(untimed, model.forecast().table["mean"], rtol=0.05)


def test_closed_rare_and_capped_series_stay_within_their_bounds(table):
    rng = np.random.default_rng(0)
    rare = table.unique_id.isin(["s0", "s1"])
    table = table.assign(
        open=(table.ds.dt.month != 10) * 1, event=rng.choice(["x", "y"], len(table))
    )
    table["y"] = np.where(rare, 5 * (rng.random(len(table)) < 0.2), table.y.clip(upper=70))
    table["y"] *= table.open
    planned = table.assign(y=table.y.mask(table.ds >= "2014-09-01"))
    model = quorumcast.fit(planned, inputs=["open", "event"], cap=70, **FIT)
    result = model.forecast(paths=20)
    check_sums(result, table)
    frame, paths = result.to_pandas(), np.array(result.paths)
    series = ~frame.unique_id.isin(TOTALS)
    assert paths.min() >= 0 and paths[:, series].max() <= 70 < frame.yhat[0]
    steady = frame.unique_id.isin(["kind=c", "s2", "s5"])
    assert not frame["hi-95"][steady & (frame.ds.dt.month == 10)].any()
    future = table[table.ds >= "2014-09-01"].drop(columns="y")
    assert model.forecast(future=future, paths=20).table == result.table


def test_levels_may_be_written_as_text(table):
    fitted = quorumcast.fit(table, 2, hierarchy=["total", "Region/kind", "total"], preset="fast")
    assert fitted.describe()["totals"][:3] == ["total", *(f"region=north/kind={k}" for k in "ab")]


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda t: t.drop(columns="kind"), InvalidData, "hierarchy"),
        (lambda t: t.replace({"s0": "total"}), InvalidData, "named like a total"),
        (lambda t: t[(t.unique_id != "s1") | (t.ds.dt.month % 3 == 1)], InvalidData, "time steps"),
        (lambda t: t[t.unique_id == "s0"].drop(columns="unique_id"), InvalidOption, "id_col"),
    ],
)
def test_what_cannot_be_added_up_is_refused(table, change, error, words):
    with pytest.raises(error, match=words):
        quorumcast.fit(change(table), **FIT)
