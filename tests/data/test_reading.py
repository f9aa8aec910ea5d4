"""A file as people save it gives the result of the clean file, or a message with the cause."""

import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quorumcast import read_table
from quorumcast.data import table
from quorumcast.data.dataset import prepare
from quorumcast.data.files import reading
from quorumcast.data.options import ColumnOptions
from quorumcast.data.preview import preview
from quorumcast.data.table import TooLarge
from quorumcast.errors import InvalidData, QuorumcastError

DATES = pd.date_range("2021-01-01", periods=30, freq="MS")
SALES = np.round(900 + 17.25 * np.arange(30) + 1000 * (np.arange(30) % 3), 2)


def rows(pattern="{0:%F},{1}"):
    return "".join(pattern.format(*row) + "\n" for row in zip(DATES, SALES, strict=True))


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


CLEAN = "date,sales\n" + rows()


def dataset(content, columns=None, **options):
    content = content.encode() if isinstance(content, str) else content
    return prepare(read_table(content, **options), ColumnOptions.of(columns or {}))


def values(content, **options):
    return dataset(content, **options).series[0].records[0].y[:, 0]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


FRAME = pd.DataFrame({"date": DATES, "sales": SALES})
CELLS = [["date", "sales"], *FRAME.to_numpy().tolist()]
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": "  date     sales\n" + rows("  {0:%F} {1:10}"),
    "semicolons and decimal commas": "date;sales\n" + german(rows("{0:%F};{1}")),
    "german thousands": "Datum;Umsatz\n" + german(rows("{0:%d,%m,%Y};{1:,.2f} €")),
    "french thousands": "date;sales\n"
    + rows("{0:%F};{1:,}").replace(",", "\u202f").replace(".", ","),
    "thousands and dollars": "date,sales\n" + rows('{0:%F},"${1:,.2f}"'),
    "quoted decimal commas": "date,sales\n" + rows('{0:%F},"{1}"').replace(".", ","),
    "exponents": "date,sales\n" + rows("{0:%F},{1:.8E}"),
    "byte-order mark": "\ufeff" + CLEAN,
    "excel's csv": ("Café;Müsli €\n" + german(rows("{0:%F};{1}"))).encode("cp1252"),
    "excel's unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": '# made by "us, today\n#\n'
    + CLEAN.replace("2022-01", "# new, year, here\n2022-01"),
    "commented header": "# " + CLEAN,
    "title rows": "Monthly sales,\nExported,2024-01-05\n2023,\n,\n" + CLEAN,
    "units row": CLEAN.replace("sales\n", "sales\n,EUR\n"),
    "a dash for a unit": CLEAN.replace("sales\n", "sales\n,-\n"),
    "day numbers": "Date,Sales\n"
    + "".join(
        f"{(day - pd.Timestamp('1899-12-30')).days},{y}\n"
        for day, y in zip(DATES, SALES, strict=True)
    ),
    "no header": rows(),
    "title and no header": "Monthly sales\n" + rows(),
    "empty rows": "\n" + CLEAN.replace("\n2022", "\n\n,\n2022") + "\n,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "padded cells": " date , sales \n" + rows(' {0:%F} , "{1}"'),
    "upper-case names": "DS,Y,other\n" + rows("{0:%F},{1},3"),
    "total and note": CLEAN + "Total,64503.75\n\nSource: accounts, all shops, net\n",
    "header twice": CLEAN.replace("2022-01", "date,sales\n2022-01"),
    "descending": "date,sales\n" + "".join(reversed(rows().splitlines(True))),
    "columns swapped": "sales,date\n" + rows("{1},{0:%F}"),
    "pandas index": FRAME.to_csv(),
    "pandas series": pd.Series(SALES, DATES).to_csv(),
    "a column of remarks": "date,sales,remark\n" + rows('{0:%F},{1},"fine,\nthanks"'),
    "year and month": "Year,Month,Sales\n" + rows("{0:%Y},{0:%b},{1}"),
    "date and time": "Date,Time,Sales\n" + rows("{0:%F},00:00:00,{1}"),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": FRAME.to_parquet(),
    "parquet with an index": FRAME.set_index("date").to_parquet(),
    "parquet with dates": FRAME.assign(date=DATES.date).to_parquet(),
    "excel": workbook(data=CELLS),
    "excel with notes": workbook(
        about=[["Read me"]],
        data=[["Sales"], [], *[[None, *row] for row in CELLS], [None, "Total", 1]],
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_result_of_the_clean_one(way):
    (series,) = dataset(SAVED[way]).series
    np.testing.assert_array_equal(series.records[0].y[:, 0], SALES)
    assert series.times_ahead(1) == ["2023-07-01"]


@pytest.mark.parametrize("mark", ["", ".", "-", "N/A", "n/e", "#N/A", "NaN", "-99.99", "-9999"])
def test_marks_and_codes_for_missing(mark):
    lines = CLEAN.splitlines()
    for row in (0, 7, 29):
        lines[row + 1] = f"{DATES[row]:%F},{mark}"
    expected = np.where(np.isin(np.arange(30), (0, 7, 29)), np.nan, SALES)
    np.testing.assert_array_equal(values("\n".join(lines)), expected)
    codes = {notice.code for notice in dataset("\n".join(lines)).notices}
    assert ("missing_code" in codes) == mark.startswith("-9")


@pytest.mark.parametrize("real", [[-99, -80, -99, 30, 75], [999, 499, 999, 799], [0, 999, 0, 999]])
def test_nines_within_the_data_are_data(real):
    np.testing.assert_array_equal(values("y\n" + "\n".join(map(str, real))), real)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sales\n1\n2\n4\n", [1, 2, 4]),
        ("1.5\n2\n4\n", [1.5, 2, 4]),
        ("sales\n1,5\n7,25\n4\n", [1.5, 7.25, 4]),
        ("sales\n1\n2\n\n4\n5\n\n\n", [1, 2, np.nan, 4, 5]),
        ('sales\n1\n2\n3\n""\n', [1, 2, 3, np.nan]),
        ("unique_id,y\na,1\na,2\na,3\na,\n", [1, 2, 3, np.nan]),
        ("1700,5\n1701,11\n1702,16\n", [5, 11, 16]),
        ("Jahr;Wert\n1702;16\n1701;11\n1700;5\n", [5, 11, 16]),
        ("t,y\n1,(5.5)\n2,−3\n3,4-\n", [-5.5, -3, -4]),
        ('year,n\n2001,987\n2002,"1,234"\n2003,"12,345"\n', [987, 1234, 12345]),
        ("year;n\n2001;1,234\n2002;2,345\n", [1.234, 2.345]),
        ("year,n\n2001,1.234\n2002,2.345\n", [1.234, 2.345]),
        ("year,n\n2001,1.234E+03\n2002,987\n", [1234, 987]),
        ("year,n\n2001,１２．５\n2002,7\n", [12.5, 7]),
    ],
)
def test_small_files(content, expected):
    np.testing.assert_array_equal(values(content), expected)


@pytest.mark.parametrize(
    ("content", "message", "option", "expected"),
    [
        (
            "year;n\n2001;1.234\n2002;987\n",
            "line 2: '1.234'.*`decimal`",
            {"decimal": ","},
            [1234, 987],
        ),
        ("year\tn\n2001\t1,234\n2002\t2,345\n", "`decimal`", {"decimal": "."}, [1234, 2345]),
        (
            workbook(a=[["t", "y"], [1, "1.234"], [2, 987]]),
            "`decimal`",
            {"decimal": ","},
            [1234, 987],
        ),
        ("d,n\n01/02/2020,2\n02/01/2020,1\n", "`date_order`", {"date_order": "dmy"}, [1, 2]),
        ("t,牛乳\n1,5\n2,7\n".encode("cp932"), "`encoding`", {"encoding": "shift_jis"}, [5, 7]),
        ("t\ty\n1\t5\n2\t7\n".encode("utf-16-le"), "`encoding`", {"encoding": "utf-16-le"}, [5, 7]),
        ("t,y\n1,5\n2,closed\n3,4\n", "line 3: 'closed'", {"missing": "closed"}, [5, np.nan, 4]),
        (workbook(a=CELLS, b=CELLS[:4]), "`sheet`: 'a', 'b'", {"sheet": "b"}, SALES[:3]),
    ],
    ids=["dot", "comma", "text in a sheet", "order", "japanese", "no mark", "word", "sheet"],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, message, option, expected):
    with pytest.raises(InvalidData, match=message):
        dataset(content)
    found = values(content, **option)
    np.testing.assert_array_equal(
        found if "missing" in option else found[~np.isnan(found)], expected
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("date,sales\n", "no rows"),
        ("date,a,b\n" + rows("{0:%F},{1},7"), "`target`; the columns are 'date', 'a', 'b'"),
        ("date,y,y\n" + rows("{0:%F},{1},7"), "'y' more than once"),
        ("date,sales\n" + rows("{0:%F},{1:,}"), "line 3 has more cells than the header"),
        (CLEAN + rows() * 4 + "2030-01-01,1,2\n", "line 152"),
        (CLEAN.replace(".0\n", " or so\n"), "line 2: '900 or so' is not a finite number"),
        (CLEAN.replace("2022-01-01", '"2022-01-01'), "quote"),
        (workbook(data=CELLS)[:-200], "workbook cannot be read"),
        (FRAME.to_parquet()[:-20], "Parquet file cannot be read"),
        (gzip.compress(CLEAN.encode())[:-20], "gzip file is damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_the_cause(content, message):
    with pytest.raises(InvalidData, match=message):
        dataset(content)


def test_ids_keep_their_spelling():
    for ids, expected in [
        ("007 7 NA", ["007", "7", "NA"]),
        ("#1 #2", ["#1", "#2"]),
        ("1 2", [1, 2]),
    ]:
        content = "unique_id,ds,y\n" + "".join(f"{i},{t},5\n" for i in ids.split() for t in (1, 2))
        assert [series.id for series in dataset(content).series] == expected


def test_ids_that_look_alike_are_pointed_out():
    found = dataset("Unique Id,ds,y\nnorth,1,5\nNORTH,2,5\nsouth,1,5\n")
    assert len(found.series) == 3
    assert "'north', 'NORTH' look alike" in found.notices[0].message


def test_a_small_file_cannot_unpack_to_a_huge_one(monkeypatch):
    for module in (table, reading):
        monkeypatch.setattr(module, "MAX_BYTES", 100_000)
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/workbook.xml", " " * 200_000)
    wordy = workbook(data=[["x" * 1000]] * 200)
    repeated = pd.DataFrame({"note": ["x" * 1000] * 1000, "y": 1}).to_parquet()
    for content in (gzip.compress(b"1\n" * 100_000), archive.getvalue(), wordy):
        assert len(content) < 10_000
        with pytest.raises(TooLarge, match="limit"):
            read_table(content)
    assert dataset(repeated).series[0].n_rows == 1000
    with pytest.raises(TooLarge, match="limit"):
        dataset(repeated, {"target": "note"})
    with pytest.raises(TooLarge, match="limit is 1,999"):
        read_table(repeated, max_cells=1999)


def test_one_cell_far_down_a_sheet_is_refused_before_the_sheet_is_loaded():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    book.save(stream := io.BytesIO())
    with pytest.raises(TooLarge, match="spans 70,200,000 cells"):
        read_table(stream.getvalue())


PIECES = [
    *',,;\t\n\n\n"# -.',
    "y",
    "ds",
    "year",
    "month",
    "1",
    "2020",
    "1.5",
    "01/02/03",
    "2020-01-01",
    "10:00",
    "Z",
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_any_text_is_read_or_refused(pieces):
    try:
        assert dataset("".join(pieces)).series[0].n_rows > 0
    except QuorumcastError as refusal:
        assert str(refusal)


def test_the_preview_says_how_a_file_was_understood():
    seen = preview(read_table(("Report\n" + SAVED["german thousands"]).encode()))
    assert seen.source == {"format": "csv", "delimiter": ";", "encoding": "utf-8", "header_row": 2}
    assert [(column.name, column.kind, column.role) for column in seen.columns] == [
        ("Datum", "date", "time_col"),
        ("Umsatz", "number", "target"),
    ]
    assert (seen.series[0].freq, seen.series[0].end, seen.problem) == ("M", "2023-06-01", None)
    assert seen.sample["Umsatz"] == SALES.tolist()


def test_the_preview_lists_the_columns_of_a_file_that_needs_an_option():
    seen = preview(read_table(("date,a,b\n" + rows("{0:%F},{1},7")).encode()))
    assert "`target`" in seen.problem
    assert [column.cells[0] for column in seen.columns] == ["2021-01-01", "900.0", "7"]
