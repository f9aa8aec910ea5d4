"""Files that invite a wrong guess. Each is read rightly, or refused with its real cause."""

import io
import re
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quorumcast
from quorumcast.data.dataset import prepare
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.options import FitOptions

MONTHS = pd.date_range("2021-01-01", periods=24, freq="MS").strftime("%Y-%m").tolist()
SALES = np.random.default_rng(5).integers(380, 420, (5, 24))
NAMES = ["apples", "pears", "tea", "wine", "yams"]
PRODUCTS = [[name, *row] for name, row in zip(NAMES, SALES.tolist(), strict=True)]
TOTAL = SALES.sum(axis=0)


def csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows).encode()


def wide(*rows):
    return csv([["Product", *MONTHS], *rows])


def long(*rows):
    cells = [[row[0], *pair] for row in rows for pair in zip(MONTHS, row[1:], strict=True)]
    return csv([["unique_id", "ds", "y"], *cells])


def understood(content, **options):
    table = quorumcast.read_table(content) if isinstance(content, bytes) else content
    return prepare(table, FitOptions.of({"horizon": 1} | options))


def ids(content, **options):
    return [series.id for series in understood(content, **options).series]


def values(found, index=0):
    return found.series[index].records[0].y[:, 0]


def message(found, code):
    (notice,) = (notice for notice in found.notices if notice.code == code)
    return notice.message


def saved(book):
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def sheet(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


STALE = {
    "too high": [*PRODUCTS, ["Total", *(TOTAL * 1.1).round()]],
    "lacks a product": [*PRODUCTS, ["Grand total", *SALES[:4].sum(axis=0)]],
    "on top": [["Total all shops", *(TOTAL * 0.85).round()], *PRODUCTS],
    "sorted among the products": [*PRODUCTS[:3], ["TOTAL", *(TOTAL + 150)], *PRODUCTS[3:]],
    "of all": [*PRODUCTS, ["All products", *(TOTAL - 200)]],
    "not carried on": [*PRODUCTS, ["Summe", *TOTAL[:12], *[""] * 12]],
}


@pytest.mark.parametrize("layout", [wide, long])
@pytest.mark.parametrize("way", STALE)
def test_a_total_that_is_out_of_date_is_skipped(way, layout):
    found = understood(layout(*STALE[way]), hierarchy="total")
    assert [series.id for series in found.series] == NAMES
    assert "total" in message(found, "totals_skipped")


def test_stale_subtotals_are_known_by_their_groups():
    rows = [
        *(["east", *row] for row in PRODUCTS[:2]),
        ["east total", "", *(SALES[:2].sum(axis=0) + 90)],
        *(["west", *row] for row in PRODUCTS[2:]),
        ["west total", "", *(SALES[2:].sum(axis=0) - 140)],
    ]
    assert ids(csv([["Region", "Product", *MONTHS], *rows])) == NAMES


@pytest.mark.parametrize("place", range(6))
@pytest.mark.parametrize("size", [1, 1.8])
def test_a_product_with_total_in_its_name_is_kept(place, size):
    product = ["Total Care", *(SALES[0, ::-1] * size).round()]
    assert len(ids(wide(*PRODUCTS[:place], product, *PRODUCTS[place:]))) == 6


def test_a_total_in_plain_rows_is_a_series_unless_totals_are_asked_for():
    assert ids(long(*STALE["too high"])) == [*NAMES, "Total"]


@pytest.mark.parametrize("layout", [wide, long])
def test_exclude_leaves_series_out_and_refuses_a_mistyped_id(layout):
    content = layout(*PRODUCTS, ["Budget", *(2 * TOTAL)])
    assert ids(content, exclude=["Budget", "tea"]) == ["apples", "pears", "wine", "yams"]
    with pytest.raises(InvalidOption, match="no series 'Budgte'; the table has 'Budget'"):
        understood(content, exclude="Budgte")
    with pytest.raises(InvalidData, match="every series"):
        understood(content, exclude=[*NAMES, "Budget"])


def test_exclude_takes_numbers_joined_ids_and_a_total_that_is_skipped_anyway():
    assert ids({"unique_id": [7, 7, 8, 8], "y": [1, 2, 3, 4]}, exclude=7) == [8]
    assert ids(wide(*STALE["too high"]), exclude="Total") == NAMES
    rows = [["east", *PRODUCTS[0]], ["west", *PRODUCTS[0]], ["Plan", "", *SALES[1]]]
    content = csv([["Region", "Product", *MONTHS], *rows])
    assert ids(content, id_col=["Region", "Product"], exclude=["Plan", "west/apples"]) == [
        "east/apples"
    ]


@pytest.mark.parametrize("layout", [wide, long])
@pytest.mark.parametrize("stray", ["tbc", "see note", "#REF!", "#DIV/0!", "4O2", "40O", "ca. 400"])
def test_a_stray_cell_is_a_missing_value(stray, layout):
    found = understood(layout(*PRODUCTS[:2], [*PRODUCTS[2][:9], stray, *PRODUCTS[2][10:]]))
    np.testing.assert_array_equal(values(found, 2), np.where(np.arange(24) == 8, np.nan, SALES[2]))
    assert f"{stray!r} in line" in message(found, "stray_cells")


def test_a_stray_cell_does_not_hide_a_total_without_a_word():
    assert ids(wide(["apples", "tbc", *SALES[0, 1:]], *PRODUCTS[1:], ["Company", *TOTAL])) == NAMES


def column(cells):
    return csv([["month", "sold"], *zip(MONTHS, cells, strict=True)], ";")


@pytest.mark.parametrize(
    "forms",
    [
        ["{} kg"],
        ["{}g"],
        ["{} m³", "{}"],
        ["{},0 Stk."],
        ["CHF {}.-"],
        ["R$ {}"],
        ["{} box", "{} boxes"],
        ["{}", "{} p", "{}", "{} be"],
        ["{}*", "{}", "{} (e)"],
    ],
)
def test_numbers_are_read_without_their_unit_or_flag(forms):
    cells = [forms[row % len(forms)].format(value) for row, value in enumerate(SALES[0])]
    found = understood(column(cells))
    np.testing.assert_array_equal(values(found), SALES[0])
    assert "without their unit or flag" in message(found, "units_dropped")


def test_a_flag_on_every_value_under_names_with_commas():
    rows = [[f"A,NR,{row[0]}", *(f"{n} {'ep'[n % 2]}" for n in row[1:])] for row in PRODUCTS]
    found = understood(csv([["freq,unit,geo", *range(2000, 2024)], *rows], "\t"))
    np.testing.assert_array_equal(values(found, 4), SALES[4])


def test_units_in_every_cell_of_a_wide_table_and_of_an_input():
    found = understood(wide(*([row[0], *(f"{n} kg" for n in row[1:])] for row in PRODUCTS)))
    np.testing.assert_array_equal(values(found, 4), SALES[4])
    heat = {"y": SALES[0], "heat": [f"{n} °C" for n in SALES[1]]}
    (record,) = understood(pd.DataFrame(heat), inputs="heat").series[0].records
    np.testing.assert_array_equal(record.x[:, 0], SALES[1])


@pytest.mark.parametrize(
    "forms", [["{} kg", "{} t"], ["{}", "{}k"], ["{}M"], ["{} Mio"], ["{} min", "{} s"], ["<{}"]]
)
def test_values_that_cannot_be_compared_are_refused_and_never_called_missing(forms):
    cells = [forms[row % len(forms)].format(value) for row, value in enumerate(SALES[0])]
    with pytest.raises(InvalidData, match="plain number, all in one unit") as refusal:
        understood(column(cells))
    assert "missing" not in str(refusal.value)


def test_a_merged_cell_holds_for_all_its_rows_in_any_column():
    regions = ["east", None, None, "west", None]
    rows = [[row[0], region, *row[1:]] for row, region in zip(PRODUCTS, regions, strict=True)]
    book = sheet([["Sales"], [], ["Product", "Region", *MONTHS], *rows])
    for area in ("A1:H2", "B4:B6", "B7:B8"):
        book.active.merge_cells(area)
    found = understood(saved(book), static_inputs="Region")
    assert [series.static for series in found.series] == [("east",)] * 3 + [("west",)] * 2

    rows = [
        [m if not i else None, NAMES[i], SALES[i, t]] for t, m in enumerate(MONTHS) for i in (0, 1)
    ]
    book = sheet([["ds", "unique_id", "y"], *rows])
    for top in range(2, 50, 2):
        book.active.merge_cells(f"A{top}:A{top + 1}")
    np.testing.assert_array_equal(values(understood(saved(book)), 1), SALES[1])


def with_stored_results(content, results):
    """The workbook, which asks to be calculated on opening, with a result for each formula."""
    source, results = zipfile.ZipFile(io.BytesIO(content)), iter(results)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            text = source.read(name).decode()
            text = re.sub("</f><v ?(/>|></v>)", lambda _: f"</f><v>{next(results)}</v>", text)
            copy.writestr(name, text)
    return stream.getvalue()


def test_formulas_that_all_hold_zero_were_never_calculated():
    rows = [[month, SALES[0, t], f"=2*B{t + 2}"] for t, month in enumerate(MONTHS)]
    content = saved(sheet([["month", "boxes", "units"], *rows]))
    never = with_stored_results(content, [0] * 24)
    with pytest.raises(InvalidData, match=r"line 2: .* formula without a value"):
        understood(never, target="units")
    np.testing.assert_array_equal(values(understood(never, target="boxes")), SALES[0])
    results = [0, *SALES[1, 1:]]
    found = understood(with_stored_results(content, results), target="units")
    np.testing.assert_array_equal(values(found), results)


def test_a_total_of_formulas_without_values_is_no_series():
    content = saved(sheet([["Product", *MONTHS], ["Total", *["=SUM(B3:B7)"] * 24], *PRODUCTS]))
    found = understood(content)
    assert [notice.code for notice in found.notices] == ["totals_skipped", "periods_in_columns"]
    with pytest.raises(InvalidData, match="formula without a value"):
        understood(saved(sheet([["Product", *MONTHS], *[[n, *["=A1"] * 24] for n in NAMES]])))


@pytest.mark.parametrize(
    "names",
    [
        ["T5", "T6", "T1", "T2", "T3", "T4"],
        [f"T{n}" for n in range(1, 17)],
        [f"P{n}" for n in range(1, 6)],
        [f"M{n}" for n in range(1, 5)],
    ],
)
@pytest.mark.parametrize("step", [1, 0.5])
def test_numbered_sensors_are_no_periods(names, step):
    readings = np.random.default_rng(0).normal(50, 3, (30, len(names))).round(2)
    content = csv([["Sample", *names], *([step * t, *row] for t, row in enumerate(readings))])
    with pytest.raises(InvalidData, match="name it as `target`"):
        understood(content)
    np.testing.assert_array_equal(values(understood(content, target=names[1])), readings[:, 1])


@pytest.mark.parametrize(
    ("letter", "first"), [("T", ["run", "idle"] * 12), ("D", np.arange(24) / 2)]
)
def test_a_log_that_starts_with_a_state_or_with_seconds_is_no_wide_table(letter, first):
    rows = [[lead, *SALES[:, t], *SALES[:, t], *SALES[:, t]] for t, lead in enumerate(first)]
    with pytest.raises(InvalidData, match="name it as `target`"):
        understood(csv([["X", *(f"{letter}{n}" for n in range(1, 16))], *rows]))


def test_numbered_weeks_beside_numbered_products_are_periods():
    rows = [[1001 + row, *SALES[row]] for row in range(5)]
    assert ids(csv([["SKU", *(f"W{n}" for n in range(1, 25))], *rows]))[0] == 1001
    assert ids(csv([["SKU", *(f"T{n}" for n in range(1, 25))], *rows]), id_col="SKU")[0] == 1001


@pytest.mark.parametrize("first", [[1, 2, 3, 4, 5], [1, 0, 1, 0, 1], [7, 6, 5, 4, 0]])
def test_a_first_row_of_counting_numbers_is_no_header(first):
    rows = [[1990, *first], *([1991 + t, *SALES[:, t]] for t in range(24))]
    found = understood(csv(rows, ";"), target="column_3")
    np.testing.assert_array_equal(values(found), [first[1], *SALES[1]])


@pytest.mark.parametrize(
    ("form", "step", "following"),
    [
        ("%Y%m%d%H", "h", "2024-05-01T16:00:00"),
        ("%Y%m%d%H%M", "15min", "2024-04-30T10:00:00"),
        ("%Y%m%d%H%M%S", "30s", "2024-04-30T00:20:00"),
        ("%Y%m%d:%H%M", "15min", "2024-04-30T10:00:00"),
        ("%Y%m%dT%H%M%S", "30s", "2024-04-30T00:20:00"),
        ("%d/%m/%Y, %I:%M\u202f%p", "h", "2024-05-01T16:00:00"),
        ("\u200e%d.\u200e%m.\u200e%Y\u00a0%H:%M", "h", "2024-05-01T16:00:00"),
        ("%d/%m/%Y %I:%M %P", "h", "2024-05-01T16:00:00"),
    ],
)
def test_times_of_day_as_programs_write_them(form, step, following):
    times = pd.date_range("2024-04-30", periods=40, freq=step).strftime(form)
    times = times.str.replace(r"([ap])m$", "\\1.\u00a0m.", regex=True)
    tables = [csv([["when", "y"], *zip(times, range(100, 140), strict=True)], ";")]
    if times[0].isdigit():
        tables.append({"ds": list(map(int, times)), "y": list(range(40))})
    for table in tables:
        assert understood(table).series[0].times_ahead(1) == [following]


def test_packed_hours_are_found_beside_a_stations_number():
    hours = pd.date_range("2024-04-30", periods=24, freq="h").strftime("%Y%m%d%H")
    rows = [[44, hour, value] for hour, value in zip(hours, SALES[0], strict=True)]
    found = understood(csv([["STATION", "MESS_DATUM", "TT"], *rows[::-1]]), target="TT")
    np.testing.assert_array_equal(values(found), SALES[0])


def test_unix_seconds_stay_numbers():
    seconds = [1_712_101_000 + t for t in range(20)]
    found = understood(csv([["ds", "y"], *zip(seconds, SALES[0], strict=False)]))
    assert found.series[0].times_ahead(1) == [1_712_101_020]


@pytest.mark.parametrize("number", ["#{}", "#SO-{}", "#UK{}"])
def test_order_numbers_are_no_remarks(number):
    days = pd.date_range("2025-03-01", periods=24).strftime("%F 10:15:00")
    rows = [[number.format(t), days[t], '"Tea, green"', SALES[0, t], ""] for t in range(24)]
    content = csv([["Order", "Paid at", "Item 1 name", "Units", "Note 1"], *rows])
    np.testing.assert_array_equal(values(understood(content, target="Units")), SALES[0])


def test_a_year_of_hours_with_an_empty_row_in_spring_and_two_in_autumn():
    hours = pd.date_range("2023-03-25", "2023-10-30", freq="h", tz="Europe/Paris")
    rows = [[hour, 100 + t % 7] for t, hour in enumerate(hours.strftime("%F %H:%M"))]
    content = csv([["time", "load"], *rows[:26], ["2023-03-26 02:00", "-"], *rows[26:]])
    with pytest.raises(InvalidData, match="set `timezone`"):
        understood(content)
    found = understood(content, timezone="Europe/Paris")
    np.testing.assert_array_equal(values(found), 100 + np.arange(len(hours)) % 7)


def test_parquet_with_json_and_uuid_columns():
    key = uuid.UUID(int=12345)
    columns = {
        "unique_id": pa.array([key.bytes] * 24, pa.uuid()),
        "y": SALES[0],
        "details": pa.array(['{"a": 1}'] * 24, pa.json_()),
    }
    for with_schema in (True, False):
        pq.write_table(pa.table(columns), stream := io.BytesIO(), store_schema=with_schema)
        assert ids(stream.getvalue()) == [str(key)]


@pytest.mark.parametrize("options", [{}, {"header_row": 3}])
def test_aligned_text_with_prose_above_and_remarks_beside(options):
    rows = [
        f"{month[:4]:>6}{month[5:]:>4}{value:>7}{'*' * (t % 5 == 0):1}{value:>6}"
        + "  Not checked" * (t > 9)
        for t, (month, value) in enumerate(zip(MONTHS, SALES[0], strict=True))
    ]
    head = [
        "A weather hut",
        "A value with a star is a guess, made from a hut nearby.",
        "  year  mm   rain    sun",
        "               mm  hours",
    ]
    table = quorumcast.read_table("\n".join([*head, *rows]).encode(), **options)
    found = understood(table, target="rain")
    np.testing.assert_array_equal(values(found), SALES[0])
    assert found.series[0].times_ahead(1) == ["2023-01-01"]


def test_a_column_that_repeats_another_may_repeat_its_name():
    months = pd.to_datetime(MONTHS[:12]).strftime("%b")
    rows = [["Year", *months, "Year"], [2021, *SALES[0, :12]], [2022, *SALES[0, 12:], 2022]]
    np.testing.assert_array_equal(values(understood(csv(rows, " "))), SALES[0])
    with pytest.raises(InvalidData, match=r"line 1 .* 'Year' more than once.*`header_row`"):
        understood(csv([*rows, [2023, *SALES[1, :12], 4800]], " "))


@pytest.fixture(scope="module")
def shop():
    """A model of a wide table that had a total, and a row that was excluded."""
    content = wide(*PRODUCTS, ["Company", *TOTAL], ["Budget", *SALES[0, ::-1]])
    return quorumcast.fit(quorumcast.read_table(content), 2, preset="fast", exclude="Budget")


@pytest.mark.parametrize("period", ["2023-01", "Jan-23", "01.2023", "202301", "Sales Jan 2023"])
def test_one_period_is_appended_without_the_rows_that_training_left_out(shop, period):
    # The last product sells the mean of the others, and is no summary for that.
    sold = dict(zip(NAMES, [390, 410, 380, 420, 400], strict=True))
    rows = [["Product", period], ["Company", 2000], ["Budget", 777], *sold.items()]
    history = pd.DataFrame(shop.append(quorumcast.read_table(csv(rows))).history())
    assert list(history.unique_id.unique()) == NAMES
    assert history[history.ds == "2023-01-01"].y.tolist() == list(sold.values())


def test_a_stray_word_among_blanks_that_are_zeros_is_no_zero():
    counts = np.random.default_rng(1).poisson(1, (5, 24))
    counts[:, 0] = counts[:, -1] = 1
    rows = [[name, *(n or "" for n in row)] for name, row in zip(NAMES, counts, strict=True)]
    rows[0][6] = "tbc"
    expected = np.where(np.arange(24) == 5, np.nan, counts[0])
    np.testing.assert_array_equal(values(understood(wide(*rows))), expected)
