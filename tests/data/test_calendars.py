"""Times of every ordinary kind are made regular, and go on as their calendar does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quorumcast.data.dataset import prepare
from quorumcast.data.options import ColumnOptions
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.options import FitOptions
from quorumcast.storage.series import read_series, write_series


def understood(data, **options):
    dataset = prepare(data, ColumnOptions.of(options))
    return dataset.series[0], {notice.code for notice in dataset.notices}


def counted(ds, **options):
    return understood({"ds": list(ds), "y": list(range(len(ds)))}, **options)


def values(series):
    return series.records[-1].y[:, 0]


def iso(stamps):
    return [stamp.isoformat() for stamp in stamps]


FREQUENCIES = [
    *("250ms", "s", "15min", "h", "6h", "D", "2D", "B", "W-SUN", "W-WED", "2W", "4W"),
    *("MS", "ME", "BME", "BMS", "2MS", "QS", "QE", "QS-FEB", "YS", "YE", "YE-JUN"),
]


@pytest.mark.parametrize("freq", FREQUENCIES)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    start=st.dates(pd.Timestamp("1700").date(), pd.Timestamp("2100").date()),
    seed=st.integers(0, 99),
)
def test_times_go_on_as_pandas_counts_them(freq, start, seed):
    stamps = pd.date_range(start, periods=55, freq=freq, unit="us")
    rows = np.random.default_rng(seed).permutation([0, 49, *range(1, 20), *range(22, 49)])
    series, codes = understood({"ds": iso(stamps[rows]), "y": rows.tolist()})
    expected = np.arange(50.0)
    expected[20:22] = np.nan
    np.testing.assert_array_equal(values(series), expected)
    assert list(pd.to_datetime(series.times_ahead(5))) == list(stamps[50:])
    assert codes == {"rows_absent"}
    assert read_series(write_series([series]))[0].times_ahead(5) == series.times_ahead(5)


def test_month_ends_go_on_through_a_leap_february():
    series, _ = counted(pd.date_range(end="2023-11-30", periods=30, freq="ME").strftime("%F"))
    assert series.times_ahead(3) == ["2023-12-31", "2024-01-31", "2024-02-29"]


def test_the_last_trading_day_of_each_month_is_monthly():
    days = list(pd.date_range("2022-01-01", "2024-04-30", freq="BME").strftime("%F"))
    days[days.index("2024-03-29")] = "2024-03-28"
    series, codes = counted(days)
    assert (str(series.calendar.frequency), series.length, codes) == ("M", 28, set())


def test_weekdays_with_holidays_absent_step_by_business_days():
    days = pd.bdate_range("2023-11-01", "2024-01-05").drop(
        pd.to_datetime(["2023-12-25", "2024-01-01"])
    )
    series, _ = counted(days.strftime("%F"))
    assert series.times_ahead(2) == ["2024-01-08", "2024-01-09"]
    assert np.isnan(values(series)).sum() == 2


def test_a_week_from_sunday_to_thursday():
    days = pd.bdate_range("2024-01-07", "2024-02-29", freq="C", weekmask="Sun Mon Tue Wed Thu")
    series, codes = counted(days.strftime("%F"))
    assert (series.times_ahead(1), codes) == (["2024-03-03"], set())


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/New_York"])
@pytest.mark.parametrize("spelling", ["offsets", "utc", "frame"])
@pytest.mark.parametrize("freq", ["h", "D", "B", "MS"])
def test_a_clock_change_makes_no_gap_and_no_duplicate(zone, spelling, freq):
    stamps = pd.date_range("2022-02-01", "2024-01-02", freq=freq, tz=zone)
    past = stamps[:-1]
    if spelling == "frame":
        series, codes = understood(pd.DataFrame({"y": range(len(past))}, index=past))
    else:
        series, codes = counted(iso(past if spelling == "offsets" else past.tz_convert("UTC")))
    np.testing.assert_array_equal(values(series), np.arange(len(past)))
    assert pd.Timestamp(series.times_ahead(1)[0]) == stamps[-1]
    assert not codes


def test_six_hourly_local_times_are_regular_across_a_clock_change():
    stamps = pd.date_range("2023-03-20", "2023-03-30", freq="6h").tz_localize("Europe/Berlin")
    series, codes = counted(iso(stamps))
    assert (series.times_ahead(1), codes) == (["2023-03-30T06:00:00+02:00"], set())


@pytest.mark.parametrize("freq", ["h", "D"])
def test_a_named_zone_carries_the_forecast_over_a_clock_change(freq):
    stamps = pd.date_range(end="2023-03-27", periods=80, freq=freq, tz="Europe/Berlin")
    series, _ = understood(pd.DataFrame({"ds": stamps[:50], "y": range(50)}))
    assert series.times_ahead(30) == iso(stamps[50:])


@pytest.mark.parametrize(
    ("parts", "freq", "following"),
    [
        (["year", "month", "day"], "D", "2023-02-10"),
        (["year", "month"], "MS", "2026-05-01"),
        (["year", "quarter"], "QS", "2033-01-01"),
        (["year", "month", "day", "hour"], "h", "2023-01-02T16:00:00"),
    ],
)
def test_parts_in_columns_of_their_own_are_one_timestamp(parts, freq, following):
    stamps = pd.date_range("2023-01-01", periods=40, freq=freq)
    table = {part.title(): getattr(stamps, part).tolist() for part in parts}
    series, _ = understood(table | {"y": list(range(40))})
    assert series.times_ahead(1) == [following]


def test_one_time_twice_is_refused_unless_the_rows_agree():
    ds = ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-02"]
    with pytest.raises(InvalidData, match=r"row 4: '2024-01-02'.*id_col"):
        understood({"ds": ds, "y": [1, 2, 3, 9]})
    series, codes = understood({"ds": ds, "y": [1, 2, 3, 2]})
    assert (values(series).tolist(), codes) == ([1, 2, 3], {"duplicates_dropped"})


@pytest.mark.parametrize(
    ("ds", "following"),
    [
        (range(1700, 1750), [1750, 1751]),
        (range(1700, 1750, 5), [1750, 1755]),
        ([f"{year}-01-01" for year in range(1700, 1750)], ["1750-01-01", "1751-01-01"]),
        ([str(year) for year in range(1700, 1750)], [1750, 1751]),
        ([step / 10 for step in range(30)], [3.0, 3.1]),
        ([202310, 202311, 202312, 202401], ["2024-02-01", "2024-03-01"]),
        ([20231230, 20231231, 20240101], ["2024-01-02", "2024-01-03"]),
        (["23:59:40", "23:59:50", "00:00:00", "00:00:10"], [86_420, 86_430]),
        (range(200_000, 200_200), [200_200, 200_201]),
    ],
)
def test_numbered_times(ds, following):
    assert counted(ds)[0].times_ahead(2) == following


@pytest.mark.parametrize(
    ("form", "freq"),
    [
        *[(form, "D") for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%-d/%-m/%Y")],
        *[(form, "D") for form in ("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y%m%d")],
        *[(form, "MS") for form in ("%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%YM%m", "%m.%Y")],
        *[(form, "MS") for form in ("%d/%m/%Y", "%m/%d/%Y")],
        *[(form, "5h") for form in ("%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%F %H:%M")],
        ("%G-W%V", "W-MON"),
    ],
)
def test_spellings_of_dates(form, freq):
    stamps = pd.date_range("1958-11-01", periods=81, freq=freq)
    series, _ = counted(stamps[:-1].strftime(form))
    assert series.length == 80
    assert pd.Timestamp(series.times_ahead(1)[0]) == stamps[-1]


@pytest.mark.parametrize("form", ["{}Q{}", "{}-Q{}", "Q{1} {0}"])
def test_quarters(form):
    series, _ = counted([form.format(y, q) for y in (2022, 2023) for q in (1, 2, 3, 4)])
    assert series.times_ahead(2) == ["2024-01-01", "2024-04-01"]


def test_dates_that_fit_both_orders_equally_are_refused():
    with pytest.raises(InvalidData, match=r"ambiguous: '01/02/2020'.*date_order"):
        counted([f"01/{month:02}/2020" for month in range(1, 13)])


def test_a_column_is_read_in_one_order_only():
    with pytest.raises(InvalidData, match="row 3: '01/15/2020' is not a time"):
        counted(["13/01/2020", "14/01/2020", "01/15/2020", "16/01/2020"])


@pytest.mark.parametrize("cell", [None, "", "soon", "today", "2024-02-30", True, [1]])
def test_a_cell_that_is_no_time_is_named(cell):
    with pytest.raises(InvalidData, match="column 'ds', row 2"):
        counted(["2024-01-01", cell, "2024-01-03", "2024-01-04"])


@pytest.mark.parametrize(("freq", "spacing"), [("H", "h"), ("h", "h"), ("M", "ME"), ("ME", "MS")])
def test_old_and_new_frequency_names(freq, spacing):
    stamps = pd.date_range("2024-01-31", periods=9, freq=spacing)
    series, _ = counted(iso(stamps[:-1]), freq=freq)
    assert pd.Timestamp(series.times_ahead(1)[0]) == stamps[-1]


def test_15m_is_refused_with_a_hint():
    with pytest.raises(InvalidOption, match="15min"):
        FitOptions.of({"horizon": 1, "freq": "15m"})


@pytest.mark.parametrize("how", ["mean", "sum", "last"])
def test_irregular_times_are_refused_or_resampled(how):
    rng = np.random.default_rng(0)
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(1, 400, 300).cumsum(), "s")
    frame = pd.DataFrame({"ds": stamps, "y": rng.normal(size=300)})
    with pytest.raises(InvalidData, match=r"irregular.*resample"):
        understood(frame)
    series, codes = understood(frame, freq="5min", resample=how)
    expected = frame.set_index("ds").y.resample("5min").agg(how)
    np.testing.assert_allclose(values(series), expected)
    assert pd.Timestamp(series.times(0, 1)[0]) == expected.index[0]
    assert "resampled" in codes


def test_one_stray_time_is_named_and_does_not_halve_the_step():
    ds = iso(pd.date_range("2024-01-01", periods=48, freq="h"))
    with pytest.raises(InvalidData, match="row 49: '2024-01-02T23:30:00' is off the step of h"):
        counted([*ds, "2024-01-02T23:30:00"])


@pytest.mark.parametrize("options", [{}, {"freq": "s"}, {"freq": "s", "resample": "mean"}])
def test_a_mistyped_year_cannot_blow_a_series_up(options):
    ds = iso(pd.date_range("2024-01-01", periods=60, freq="s"))
    with pytest.raises(InvalidData, match="widest gap is from 2024-01-01T00:00:59 to 2204"):
        counted([*ds, "2204-01-01T00:01:00"], **options)


@pytest.mark.parametrize("options", [{}, {"absent": "zero"}])
def test_nor_can_one_among_few_rows(options):
    ds = iso(pd.date_range("2024-01-01", periods=4, freq="min"))
    with pytest.raises(InvalidData, match="widest gap is from 2024-01-01T00:03:00 to 9024"):
        counted([*ds, "9024-01-01T00:00:00"], **options)


def test_the_calendar_suggests_seasons():
    hints = {
        freq: counted(iso(pd.date_range("2024-01-01", periods=30, freq=freq)))[
            0
        ].calendar.frequency.season_hints
        for freq in ("30min", "D", "B", "W", "MS", "YS")
    }
    assert hints == {
        "30min": (48, 336),
        "D": (7, 365),
        "B": (5, 261),
        "W": (52,),
        "MS": (12,),
        "YS": (),
    }
