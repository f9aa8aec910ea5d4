"""Files as businesses and agencies write them. Advice is tested by following it."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from babel.dates import format_date

import quorumcast
from quorumcast.data.dataset import prepare
from quorumcast.data.future import Future
from quorumcast.data.later import read_history
from quorumcast.data.options import ColumnOptions, ReadOptions
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.options import ForecastOptions
from quorumcast.storage.series import read_series, write_series

Y = np.random.default_rng(0).normal(100, 10, 60).round()
MONTHS = pd.date_range("2019-01-01", periods=60, freq="MS")


def understood(data, **options):
    reading = {name: options.pop(name) for name in ReadOptions.model_fields if name in options}
    data = data.encode() if isinstance(data, str) else data
    table = quorumcast.read_table(data, **reading) if isinstance(data, bytes) else data
    return prepare(table, ColumnOptions.of(options))


def first(data, **options):
    series = understood(data, **options).series[0]
    return series.records[0].y[:, 0].tolist(), series.times_ahead(2)


def lines(*columns, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns, strict=False))


def saved(book):
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def sheet(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    return book


@pytest.mark.parametrize("label", ["Total", "Summe", "Yhteensä", "合計", ""])
@pytest.mark.parametrize(
    "times", [MONTHS.date, MONTHS.month_name(), [f"Wk {n}" for n in range(60)]]
)
def test_a_sum_is_skipped_whatever_its_label(label, times):
    rows, total = lines(times, Y), f"{label},{Y.sum()}\n"
    assert first(f"when,sales\n{rows}{total}")[0] == Y.tolist()
    assert first(f"when,sales\n{total}{rows}")[0] == Y.tolist()


def test_a_bare_sum_is_skipped_and_a_value_that_happens_to_be_one_is_not():
    assert first("sales\n" + lines([*Y, Y.sum()]))[0] == Y.tolist()
    doubling = [1.0, *2.0 ** np.arange(12)]
    assert first("cases\n" + lines(doubling))[0] == doubling
    assert first("ds,y\n" + lines(MONTHS.date, [*Y[:9], Y[:9].sum()]))[0][-1] == Y[:9].sum()


@pytest.mark.parametrize("language", ["de", "fr", "es", "it", "nl", "pt", "pl", "fi", "ru", "tr"])
@pytest.mark.parametrize("form", ["LLLL y", "d MMM y"])
def test_month_names(language, form):
    names = [format_date(month, form, language) for month in MONTHS]
    text = "when;sales\n" + lines(names, Y, delimiter=";")
    assert first(text) == (Y.tolist(), ["2024-01-01", "2024-02-01"])


WEEKS = pd.date_range("2020-06-01", periods=60, freq="W-MON")
DAYS = pd.date_range("2020-12-01", periods=60)
QUARTERS = pd.period_range("2009Q1", periods=60, freq="Q").strftime("%Y Q%q")
CLOCK = pd.date_range("2024-01-01", periods=61, freq="h").strftime("%d.%m.%Y %H:%M")
KEYS = "Title,Rate\nUnit,%\nBase,none\nRelease date,30-06-2025\nNotes,\n"


@pytest.mark.parametrize(
    ("head", "times", "following"),
    [
        ("month,y\n", (MONTHS - pd.Timestamp("1899-12-30")).days, "2024-01-01"),
        *[("week,y\n", WEEKS.strftime(f), "2021-07-26") for f in ("%G.%V", "%G%V", "%G-%V")],
        *[("period,y\n", WEEKS.strftime(f), "2021-07-26") for f in ("%V.%G", "KW %V/%G", "%G.%V")],
        ("Year,#day,y\n", DAYS.strftime("%Y,%j"), "2021-01-30"),
        ("Yr,Mn,y\n", MONTHS.strftime("%Y,%m"), "2024-01-01"),
        ("Time,y\n", CLOCK[:-1] + " - " + CLOCK[1:], "2024-01-03T12:00:00"),
        ("week,y\n", WEEKS.to_period("W"), "2021-07-26"),
        (KEYS, QUARTERS, "2024-01-01"),
        (KEYS + "2007,1\n2008,2\n", QUARTERS, "2024-01-01"),
        (KEYS + "2019,1\n2019 Q1,2\n", MONTHS.strftime("%Y %b"), "2024-01-01"),
        ("Price,Close\nTicker,ACME\nDate,\n", MONTHS.date, "2024-01-01"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_times_and_headers_of_agencies(head, times, following):
    values, ahead = first(head + lines(times, Y))
    assert (values, ahead[0]) == (Y.tolist(), following)


def test_freq_chooses_among_stacked_frequencies():
    text = KEYS + "2007,1\n2008,2\n" + lines(QUARTERS, Y)
    assert first(text, freq="Y") == ([1, 2], [2009, 2010])


@pytest.mark.parametrize(
    ("days", "following"),
    [((1, 15), "01 15"), ((1, 16), "01 16"), ((15, 31), "15 31")],
)
def test_half_months(days, following):
    ds = [m.replace(day=min(day, m.days_in_month)).date() for m in MONTHS[30:] for day in days]
    assert first("ds,y\n" + lines(ds, Y))[1] == [f"2024-01-{day}" for day in following.split()]


def test_names_in_several_rows_and_in_comments():
    rows = lines(MONTHS.year, MONTHS.month, Y, Y + 1)
    with pytest.raises(InvalidData, match=r"`target`.*'CO2 \[ppm\]', 'CO2 filled \[ppm\]'"):
        understood("Yr,Mn,CO2,CO2\n,,,filled\n,,[ppm],[ppm]\n" + rows)
    stocks = "Price,Close,Open\nTicker,ACME,ACME\nDate,,\n" + lines(MONTHS.date, Y, Y + 1)
    assert first(stocks, target="Close", time_col="Date")[0] == Y.tolist()
    aligned = "".join(f" {m.year}  {m.month:2}   {y:7}\n" for m, y in zip(MONTHS, Y, strict=True))
    assert first("#year  mo   average\n" + aligned, target="average")[0] == Y.tolist()
    with pytest.raises(InvalidData, match="no column 'of'"):
        understood("#           mean  of days\n" + aligned, target="of")


@pytest.mark.parametrize("code", [-1, -9, -200, -500, 9999, -32768, 65535, 3.4e38, -1e30])
def test_a_sensors_code_is_missing_unless_detection_is_off(code):
    coded = np.where(np.isin(np.arange(60), (5, 6, 7, 30, 31)), code, Y)
    found = understood({"y": coded})
    np.testing.assert_array_equal(
        found.series[0].records[0].y[:, 0], np.where(coded == Y, Y, np.nan)
    )
    assert "`missing_codes`" in found.notices[0].message
    assert first({"y": coded}, missing_codes=False)[0] == coded.tolist()


@pytest.mark.parametrize(
    "real",
    [
        np.where(np.arange(60) % 10, Y / 10, -120),
        np.where(np.arange(60) % 10, Y / 10, -500),
        np.rint(5 + 6 * np.sin(np.arange(60) / 3)),
        np.resize([-1.0, 1, 1], 60),
    ],
)
def test_real_values_are_kept(real):
    assert first({"y": real})[0] == real.tolist()


def test_the_words_that_a_refusal_lists_can_be_given_as_missing():
    text = "t;y\n1;5,5\n2;Bad Input\n3;Off\n4;4\n"
    with pytest.raises(InvalidData, match=r"'Bad Input', 'Off' as missing.*`missing`"):
        understood(text)
    np.testing.assert_array_equal(first(text, missing="Bad Input,Off")[0], [5.5, np.nan, np.nan, 4])


@pytest.mark.parametrize(
    ("ds", "freq", "whole"),
    [
        (pd.date_range("2023-01-20", "2024-01-02"), "M", ("2023-02-01", "2023-12-01")),
        (pd.date_range("2023-01-01", "2023-12-31"), "M", ("2023-01-01", "2023-12-01")),
        (pd.bdate_range("2023-01-01", "2023-12-31"), "M", ("2023-01-01", "2023-12-01")),
        (pd.date_range("2020-05-01", "2023-12-01", freq="MS"), "Q", ("2020-07-01", "2023-10-01")),
        (
            pd.date_range("2024-01-01", "2024-01-09 05:00", freq="h"),
            "D",
            ("2024-01-01", "2024-01-08"),
        ),
    ],
)
def test_a_partly_covered_step_is_left_out(ds, freq, whole):
    (series,) = understood(pd.DataFrame({"ds": ds, "y": 1}), freq=freq, resample="sum").series
    assert (series.extent()["start"], series.extent()["end"]) == whole


def sales(scale):
    counts = np.random.default_rng(0).poisson([[0.6], [0.2]], (2, 200))
    counts[:, 0], counts[:, -1] = 1, (1, 0)
    ds = np.tile(pd.date_range("2024-01-01", periods=200), 2)
    table = pd.DataFrame(
        {"unique_id": np.repeat([1, 2], 200), "ds": ds, "y": scale * counts.ravel()}
    )
    return table[table.y > 0], scale * counts


def test_days_without_a_sale_are_zeros_up_to_the_tables_last_day():
    table, counts = sales(1)
    found = understood(table)
    stored = {each.key: each for each in found.series}
    again = read_history(table, found.layout, ColumnOptions(), stored, None, [])
    for series in (found.series, again, understood(table, freq="D", resample="sum").series):
        np.testing.assert_array_equal([each.records[0].y[:, 0] for each in series], counts)
    assert [notice.code for notice in found.notices] == ["absent_as_zero"]


def test_amounts_with_many_absent_days_must_be_explained():
    table, amounts = sales(12.99)
    with pytest.raises(InvalidData, match="set `absent` to zero"):
        understood(table)
    assert first(table, absent="zero")[0] == amounts[0].tolist()
    assert np.isnan(first(table, absent="missing")[0]).sum() == (amounts[0] == 0).sum()


@pytest.mark.parametrize(("weekdays", "weeks"), [(7, 4), (5, 4), (5, 1), (6, 3)])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_only_opening_hours_are_steps(weekdays, weeks, zone):
    ds = pd.date_range("2024-03-18", periods=24 * 7 * 6, freq="h", tz=zone)
    ds = ds[(ds.hour >= 8) & (ds.hour < 18) & (ds.hour != 12) & (ds.day_of_week < weekdays)]
    n = 9 * (weekdays * weeks + 2)
    (series,) = read_series(write_series(understood(pd.DataFrame({"ds": ds[:n], "y": 1})).series))
    assert series.length == n
    assert series.times_ahead(40) == [stamp.isoformat() for stamp in ds[n : n + 40]]
    assert series.calendar.frequency.season_hints == (9, 9 * weekdays)


def test_hours_that_are_absent_at_random_are_not_closed():
    ds = pd.date_range("2024-01-01", periods=24 * 15, freq="h")
    ds = ds[np.random.default_rng(0).random(len(ds)) > 0.35]
    assert not understood(pd.DataFrame({"ds": ds, "y": 1})).series[0].calendar.frequency.slots


@pytest.mark.parametrize(("yes", "no"), [("1", ""), ("ja", "nein"), ("Y", "N"), ("TRUE", "")])
def test_flags_as_people_write_them(yes, no):
    promo = np.arange(60) % 7 == 3
    found = understood("y,promo\n" + lines(Y, np.where(promo, yes, no)), inputs="promo")
    np.testing.assert_array_equal(found.series[0].records[0].x[:, 0], promo)
    future = Future({"promo": [no or None] * 2}, found.layout, ColumnOptions(), ("promo",), [])
    assert future.after(found.series[0], 2).tolist() == [[0], [0]]


def test_planned_rows_are_the_future():
    table = pd.DataFrame({"ds": MONTHS, "y": 3 * Y[::-1], "price": Y[::-1]})
    model = quorumcast.fit(table.assign(y=table.y[:57]), 3, inputs="price", preset="fast")
    planned = model.forecast().table
    assert planned["ds"] == ["2023-10-01", "2023-11-01", "2023-12-01"]
    np.testing.assert_allclose(planned["yhat"], table.y[57:], rtol=0.02)
    assert model.forecast(future=table[57:]).table == planned
    with pytest.raises(InvalidData, match="for 3 steps, and 4 are needed"):
        model.forecast(4)


def test_a_later_file_is_read_as_the_training_file_was():
    days = pd.date_range(end="2024-05-31", periods=60).strftime("%d.%m.%Y")
    text = "ds;unique_id;y;u\n" + lines(
        days, ["Чай"] * 60, Y.astype(int), ["1,5"] * 60, delimiter=";"
    )
    found = understood(text.encode("cp1251"), encoding="cp1251", inputs="u")
    later = "ds;unique_id;u\n01.06.2024;Чай;1.250\n02.06.2024;Чай;2.500\n".encode("cp1251")
    future = Future(quorumcast.read_table(later), found.layout, ColumnOptions(), ("u",), [])
    assert future.after(found.series[0], 2).tolist() == [[1250], [2500]]


def test_a_repeated_autumn_hour_is_read_with_the_zone():
    ds = pd.date_range("2023-10-28", periods=60, freq="h", tz="Europe/Berlin")
    text = "ds,y\n" + lines(ds.strftime("%F %T"), Y)
    with pytest.raises(InvalidData, match="set `timezone`"):
        understood(text)
    assert first(text, timezone="Europe/Berlin")[0] == Y.tolist()


def test_hours_that_a_formula_made_are_whole():
    start = datetime.datetime(2024, 1, 1)
    hours = [start + datetime.timedelta(hours=n, milliseconds=-(n // 9)) for n in range(60)]
    content = saved(sheet(["ds", "y"], *zip(hours, Y, strict=True)))
    assert first(content) == (Y.tolist(), ["2024-01-03T12:00:00", "2024-01-03T13:00:00"])


@pytest.mark.parametrize("word", ["#DIV/0!", "#REF!", "=B2+1"])
def test_an_error_or_an_uncalculated_formula_is_refused_as_in_a_csv_file(word):
    content = saved(sheet(["t", "y"], [1, 5], [2, "#N/A"], [3, 4], [4, word]))
    with pytest.raises(InvalidData, match=r"line 5: '.*' is not a finite number"):
        understood(content)
    if word[0] == "#":
        np.testing.assert_array_equal(first(content, missing=word)[0], [5, np.nan, 4, np.nan])


def test_a_formatted_empty_cell_and_the_case_of_a_sheets_name_do_not_matter():
    book = sheet(["t", "y"], [1, 5], [2, 6], [3, 4])
    book.active.title = "Sales 2024"
    book.active["XFD1048576"].number_format = "0.00"
    assert first(saved(book), sheet=" sales2024")[0] == [5, 6, 4]


@pytest.mark.parametrize("wild", [1e12, -1e9, 3e6, 1e300])
def test_a_wild_date_cell_is_refused(wild):
    book = sheet(["ds", "y"], *zip(MONTHS, Y, strict=True))
    book.active["A5"].value = wild
    with pytest.raises(InvalidData, match="line 5"):
        understood(saved(book))


def test_parquet_with_old_timestamps_and_one_long_text():
    ds = pd.date_range("1600-01-01", periods=6000, unit="us")
    frame = pd.DataFrame({"ds": ds, "y": 1.0, "note": ["x" * 200_000] + [""] * 5999})
    assert first(frame.to_parquet(use_deprecated_int96_timestamps=True))[1][0] == "1616-06-05"


def test_a_level_is_in_percent():
    with pytest.raises(InvalidOption, match=r"write 95 and not 0\.95"):
        ForecastOptions.of({"level": 0.95})
