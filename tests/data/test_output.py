"""Tables as files, and as pictures."""

import csv
import io

import pandas as pd
import pytest

import quorumcast
from quorumcast.data.files.writing import to_csv, to_parquet


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "a\n=1"]
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_text_becomes_a_formula(text, delimiter):
    written = to_csv({text: [text], "n": [1]}).decode()
    rows = csv.reader(io.StringIO(written, newline=""), delimiter=delimiter)
    assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@"))]


def test_numbers_dates_and_nulls_survive_both_formats():
    table = {"unique_id": ["a,b", "é"], "ds": ["1700-01-01", "1701-01-01"], "y": [-0.1 - 0.2, None]}
    exactly = {"y": lambda cell: float(cell or "nan")}
    from_csv = pd.read_csv(io.BytesIO(to_csv(table)), parse_dates=["ds"], converters=exactly)
    pd.testing.assert_frame_equal(
        from_csv, pd.read_parquet(io.BytesIO(to_parquet(table))), check_exact=True
    )
    assert from_csv.y[0] == -0.1 - 0.2


def test_a_plot_draws_each_series_own_history_and_forecast(monthly):
    ids = [r"$\frac{a$", "b"]
    rows = pd.concat([monthly(40, seed, unique_id=name) for seed, name in enumerate(ids)])
    model = quorumcast.fit(rows, 3, preset="fast")
    figure = quorumcast.plot(model.forecast(), model.history())
    figure.savefig(io.BytesIO())
    for axes, name in zip(figure.axes, ids, strict=True):
        observed, forecast = (list(line.get_ydata()) for line in axes.lines)
        assert axes.get_title("left") == f"{name}: y"
        assert observed == rows.y[rows.unique_id == name].tolist()
        assert forecast == model.forecast(unique_id=name).table["yhat"]
