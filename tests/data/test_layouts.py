"""Wide tables and historians' exports give what the same data in plain rows gives."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import quorumcast
from quorumcast.data.dataset import prepare
from quorumcast.data.later import read_history
from quorumcast.data.options import ColumnOptions
from quorumcast.errors import InvalidData, InvalidOption

MONTHS = pd.date_range("2022-01-01", periods=24, freq="MS")
SALES = np.random.default_rng(0).integers(20, 900, (4, 24))
ITEMS = [("north", "tea"), ("north", "jam"), ("south", "tea"), ("south", "jam")]
IDS = ["/".join(item) for item in ITEMS]


def understood(data, **options):
    data = data.encode() if isinstance(data, str) else data
    table = quorumcast.read_table(data) if isinstance(data, bytes) else data
    return prepare(table, ColumnOptions.of(options))


def csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def header(form="%F"):
    return ["Region", "Item", *MONTHS.strftime(form)]


BODY = [[*item, *row] for item, row in zip(ITEMS, SALES.tolist(), strict=True)]
PLAIN = [header(), *BODY]
GERMAN = "Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez"
FRAME = pd.DataFrame(BODY, columns=["Region", "Item", *MONTHS])


def total(label, rows):
    return [label, "", *SALES[rows].sum(axis=0)]


WIDE = {
    **{form: csv([header(form), *BODY]) for form in ("%F", "%b-%y", "%B %Y", "%Y%m", "%m.%Y")},
    **{form: csv([header(form), *BODY]) for form in ("%Y-%m", "%YM%m", "Sales %Y-%m", "%Y_%m")},
    **{form: csv([header(form), *BODY]) for form in ("%Y %m", "Units %b %Y")},
    "german": csv(
        [["Region", "Item", *(f"{m} {y}" for y in (22, 23) for m in GERMAN.split())], *BODY], ";"
    ),
    "day numbers": csv([["Region", "Item", *(MONTHS - pd.Timestamp("1899-12-30")).days], *BODY]),
    "titles and notes": csv([["Sales plan"], ["as of", "2024-01-05"], [], *PLAIN, [], ["by us"]]),
    "newest first": csv([row[:2] + row[:1:-1] for row in PLAIN]),
    "a total by any name": csv([*PLAIN, total("Everything", slice(None))]),
    "a total on top": csv([header(), total("Company", slice(None)), *BODY]),
    "a pivot table": csv(
        [
            header(),
            *(BODY[0], ["", *BODY[1][1:]], total("north Total", slice(2))),
            *(BODY[2], ["", *BODY[3][1:]], total("south Total", slice(2, 4))),
            total("Grand Total", slice(None)),
        ]
    ),
    "totals in columns": csv(
        [[*header()[:14], "2022", *header()[14:], "2023", "Sum"]]
        + [[*r[:14], sum(r[2:14]), *r[14:], sum(r[14:]), sum(r[2:])] for r in BODY]
    ),
    "empty months ahead": csv([[*header(), "2024-01-01", "2024-02-01"], *BODY]),
    "years over months": csv(
        [["", "", 2022, *[""] * 11, 2023, *[""] * 11], header("%b"), *BODY],
    ),
    "excel": workbook([["Plan"], [], ["Region", "Item", *MONTHS], *BODY]),
    "a frame": FRAME,
    "json": FRAME.set_axis(header(), axis=1).to_dict("list"),
}


@pytest.mark.parametrize("way", WIDE)
def test_periods_in_columns_give_one_series_a_row(way):
    found = understood(WIDE[way])
    assert [each.id for each in found.series] == IDS
    np.testing.assert_array_equal([each.records[0].y[:, 0] for each in found.series], SALES)
    assert found.series[3].times_ahead(1) == ["2024-01-01"]
    assert found.series[3].static == ("south", "jam")


@pytest.mark.parametrize(
    ("names", "following"),
    [
        (range(2000, 2024), 2024),
        ([f"FY{year}" for year in range(2000, 2024)], 2024),
        ([f"W{week}" for week in range(24)], 24),
        ([f"Week {week}" for week in range(1, 25)], 25),
        (MONTHS.strftime("%b"), 25),
        ([f"d_{day}" for day in range(1, 25)], 25),
        ([f"Q{q} {year}" for year in range(2018, 2024) for q in (1, 2, 3, 4)], "2024-01-01"),
        ([f"2023-W{week:02}" for week in range(1, 25)], "2023-06-19"),
    ],
)
def test_other_periods(names, following):
    rows = [[f"item {index}", *row] for index, row in enumerate(SALES)]
    series = understood(csv([["SKU", *names], *rows])).series[1]
    assert (series.id, series.times_ahead(1)) == ("item 1", [following])
    np.testing.assert_array_equal(series.records[0].y[:, 0], SALES[1])


def test_a_blank_in_a_first_row_is_a_blank_part_of_the_id():
    rows = [[state, *row[1:]] for state, row in zip(["", "x", "x", ""], BODY, strict=True)]
    assert [s.id for s in understood(csv([header(), *rows])).series] == [
        "/tea",
        "x/jam",
        "x/tea",
        "/jam",
    ]


def test_a_row_for_each_year_is_one_monthly_series():
    years = [[2020 + i, *row, sum(row)] for i, row in enumerate(SALES[0].reshape(2, 12))]
    rows = [["Year", *MONTHS[:12].strftime("%b"), "All"], *years, [2022, 5, 6, *[""] * 11]]
    (series,) = understood(csv(rows)).series
    assert series.records[0].y[:, 0].tolist() == [*SALES[0], 5, 6]
    assert series.times_ahead(1) == ["2022-03-01"]


def test_a_row_starts_at_its_first_value_and_a_bad_cell_costs_only_its_row():
    rows = [header(), ["a", "new", *[""] * 20, 1, 2, 3, 4], ["b", "bad", "=C1", *SALES[0, 1:]]]
    found = understood(csv([*rows, BODY[0]]), id_col="Item", static_inputs="Region")
    assert [(each.id, each.length) for each in found.series] == [("new", 4), ("tea", 24)]
    assert "line 3: '=C1'" in found.notices[-1].message


def test_blanks_among_small_counts_are_zeros():
    counts = np.random.default_rng(1).poisson(1, (4, 24))
    counts[:, 0] = counts[0, -1] = 1
    rows = [[*item, *(n or "" for n in row)] for item, row in zip(ITEMS, counts, strict=True)]
    found = understood(csv([header(), *rows]))
    np.testing.assert_array_equal([each.records[0].y[:, 0] for each in found.series], counts)


def test_one_period_is_no_target_and_numbered_sensors_are_no_periods():
    with pytest.raises(InvalidOption, match="leave out `target`"):
        understood(WIDE["%F"], target="2023-12-01")
    sensors = csv([["T1", "T2", "T3", "T4"], *SALES.T])
    assert understood(sensors, target="T2").series[0].records[0].y[:, 0].tolist() == [*SALES[1]]


def test_a_wide_table_serves_as_history_for_a_model_of_plain_rows():
    rows = FRAME.melt(["Region", "Item"], var_name="ds", value_name="units")
    options = {"id_col": ["Region", "Item"], "target": "units"}
    model = quorumcast.fit(rows, 2, preset="fast", **options)
    wide = quorumcast.read_table(WIDE["a pivot table"].encode())
    assert model.forecast(history=wide).table == model.forecast().table


def test_the_next_months_sheet_is_appended():
    model = quorumcast.fit(FRAME.iloc[:, :-1], 2, preset="fast")
    grown = model.append(quorumcast.read_table(WIDE["a pivot table"].encode()))
    assert grown.history()["y"] == SALES.ravel().tolist()


GRID = pd.date_range("2024-03-14 06:00", periods=200, freq="10s")
VALVE = np.repeat(np.random.default_rng(2).integers(20, 80, 10), 20).astype(float)
TEMPERATURE = np.round(80 + 3 * np.sin(np.arange(200) / 9), 1)
TEMPERATURE[-1] += 1
ROLES = {"target": "TI-101.PV", "controls": "FV101"}


def export(good="Good", bad="Bad", jitter=0):
    parts = []
    for tag, values in (("TI-101.PV", TEMPERATURE), ("FV101", VALVE)):
        changed = np.diff(values, prepend=np.nan) != 0
        late = pd.to_timedelta(np.random.default_rng(3).integers(0, jitter + 1, 200), "ms")
        part = pd.DataFrame({"Tag": tag, "Time": GRID + late, "Value": values, "Quality": good})
        parts.append(part[changed].astype({"Value": object}))
    parts[0].loc[30, ["Value", "Quality"]] = ["I/O Timeout", bad]
    return pd.concat(parts)


EXPORTS = {
    "by tag": export().to_csv(index=False),
    "by time": export().sort_values("Time").to_csv(index=False),
    "newest first": export()[::-1].to_csv(index=False),
    "opc codes": export(192, 24).to_csv(index=False),
    "status zero": export(0, 246).rename(columns={"Quality": "Status"}).to_csv(index=False),
    "late stamps": export(jitter=400).to_csv(index=False),
    "other names": export().rename(columns={"Tag": "Name"}).to_csv(index=False, sep=";"),
    "a frame": export(),
}


@pytest.mark.parametrize("way", EXPORTS)
def test_tags_become_columns_and_values_are_held(way):
    found = understood(EXPORTS[way], **ROLES)
    (record,) = found.series[0].records
    np.testing.assert_array_equal(
        record.y[:, 0], np.where(np.arange(200) == 30, np.nan, TEMPERATURE)
    )
    np.testing.assert_array_equal(record.x[:, 0], VALVE)
    assert found.series[0].times_ahead(1) == ["2024-03-14T06:33:20"]


def test_a_longer_step_averages_measurements_and_holds_controls():
    (record,) = understood(export(), **ROLES, freq="min", resample="mean").series[0].records
    np.testing.assert_allclose(record.y[6:30, 0], TEMPERATURE[36:180].reshape(-1, 6).mean(axis=1))
    np.testing.assert_array_equal(record.x[:, 0], VALVE[::6][: len(record.x)])


@pytest.mark.parametrize("options", [{}, {"target": "Value", "freq": "min", "resample": "mean"}])
def test_tags_are_never_mixed(options):
    with pytest.raises(InvalidData, match=r"tags 'TI-101\.PV', 'FV101'.*`target`"):
        understood(EXPORTS["by time"], **options)


def test_a_history_of_tags_gets_the_trained_step():
    options = ColumnOptions.of(ROLES | {"freq": "20s"})
    found = prepare(export(), options)
    (again,) = read_history(export(), found.layout, options, {"": found.series[0]}, None, [])
    np.testing.assert_array_equal(again.records[0].y, found.series[0].records[0].y)


def test_a_plant_is_trained_on_an_export_and_the_next_one_is_appended():
    rows = export()
    model = quorumcast.fit(rows[rows.Time < GRID[150]], 3, preset="fast", **ROLES)
    history = model.append(rows[rows.Time >= GRID[150]]).history()
    assert history["TI-101.PV"][-40:] == TEMPERATURE[-40:].tolist()
    assert history["FV101"][-40:] == VALVE[-40:].tolist()


def test_nothing_is_held_through_an_outage():
    rows = export()
    rows.loc[rows.Time > GRID[100], "Time"] += pd.Timedelta(hours=1)
    y = understood(rows, **ROLES).series[0].records[0].y[:, 0]
    assert np.isnan(y[110:450]).all()
    np.testing.assert_array_equal(y[-90:], TEMPERATURE[-90:])


def summary(label, statistic, rows=slice(None), decimals=0):
    return [label, "", *statistic(SALES[rows], axis=0).round(decimals)]


MEAN = summary("Average", np.mean)
SUMMARIES = {
    "a mean": [*BODY, MEAN],
    "on top": [summary("Mittelwert", np.mean, decimals=2), *BODY],
    "by any name": [*BODY, summary("Keskiarvo", np.mean, decimals=1)],
    "before a total": [*BODY, MEAN, total("Total", slice(None))],
    "after a total by any name": [*BODY, total("Everything", slice(None)), MEAN],
    "several": [*BODY, *(summary(f.__name__, f) for f in (np.min, np.max, np.median, np.std))],
    "of groups": [
        *(*BODY[:2], summary("north avg.", np.mean, slice(2))),
        *(*BODY[2:], summary("south avg.", np.mean, slice(2, 4)), MEAN),
    ],
}


@pytest.mark.parametrize("way", SUMMARIES)
def test_a_summary_row_is_no_series(way):
    found = understood(csv([header(), *SUMMARIES[way]]))
    assert [each.id for each in found.series] == IDS
    assert "totals_skipped" in [notice.code for notice in found.notices]


def test_a_series_that_is_only_named_like_a_summary_is_kept_with_a_notice():
    names = ["Poor", "Average", "Air Max", "Good"]
    rows = [[name, *row] for name, row in zip(names, SALES, strict=True)]
    found = understood(csv([header()[1:], *rows]))
    assert [each.id for each in found.series] == names
    assert [n.message[-8:] for n in found.notices if n.code == "summary_kept"] == [": line 3"]


DAYS = pd.date_range("2024-01-01", periods=8)
LOAD = np.random.default_rng(3).integers(100, 900, (8, 24))
HOURS = [f"H{hour}" for hour in range(1, 25)]


@pytest.mark.parametrize(
    ("days", "hours"),
    [
        ({"Date": "%F"}, HOURS),
        ({"Date": "%F", "Weekday": "%a"}, [f"HE{hour:02}" for hour in range(1, 25)]),
        ({"Date": "%F"}, [f"Hour {hour}" for hour in range(24)]),
        ({"year": "%Y", "month": "%-m", "day": "%-d"}, [name.lower() for name in HOURS]),
    ],
)
def test_a_row_for_each_day_with_numbered_hours_is_one_hourly_series(days, hours):
    rows = [[*map(day.strftime, days.values()), *row] for day, row in zip(DAYS, LOAD, strict=True)]
    (series,) = understood(csv([[*days, *hours], *rows])).series
    assert series.records[0].y[:, 0].tolist() == LOAD.ravel().tolist()
    assert series.times_ahead(1) == ["2024-01-09T00:00:00"]


def test_numbered_hours_of_two_meters_and_those_that_cannot_be_placed():
    rows = [[f"{day:%F}", f"{day:%a}", m, *LOAD[i]] for i, day in enumerate(DAYS) for m in "ab"]
    names = ["Date", "Weekday", "Meter", *HOURS]
    assert [(s.id, s.length) for s in understood(csv([names, *rows])).series] == [
        ("a", 192),
        ("b", 192),
    ]
    assert understood(csv([names, *rows[::2]]), target="H2").series[0].length == 8
    with pytest.raises(InvalidData, match="not the 24 hours of a day"):
        understood(csv([[*names, "H25"], *rows]))
    with pytest.raises(InvalidData, match="no column holds each row's date"):
        understood(csv([row[1:] for row in [names, *rows]]))


def test_an_error_in_an_old_workbook_is_not_taken_for_a_blank():
    content = (Path(__file__).parents[1] / "fixtures/errors.xls").read_bytes()
    with pytest.raises(InvalidData, match="line 4: '#DIV/0!'"):
        understood(content)
    table = quorumcast.read_table(content, missing=["#DIV/0!"])
    np.testing.assert_array_equal(
        understood(table).series[0].records[0].y[:5, 0], [10, 11, np.nan, np.nan, 14]
    )


def test_an_export_in_which_the_valve_did_not_move_is_appended():
    rows = export()
    model = quorumcast.fit(rows[rows.Time < GRID[188]], 3, preset="fast", **ROLES)
    later = rows[rows.Time >= GRID[188]]
    assert set(later.Tag) == {"TI-101.PV"}
    history = model.append(quorumcast.read_table(later.to_csv(index=False).encode())).history()
    assert history["TI-101.PV"][-10:] == TEMPERATURE[-10:].tolist()
    assert history["FV101"][-20:] == VALVE[-20:].tolist()
