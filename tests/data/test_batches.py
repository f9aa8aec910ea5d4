"""Series that are read together are read as each would be alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quorumcast.data import groups
from quorumcast.data.dataset import prepare
from quorumcast.data.future import Future
from quorumcast.data.later import read_history
from quorumcast.data.options import ColumnOptions
from quorumcast.errors import InvalidData

OPTIONS = ColumnOptions.of({"inputs": "u", "absent": "missing"})


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(groups, "BLOCK_ROWS", 400)


def catalogue(seed, freqs=("D", "D", "B", "MS", "ME", "W-MON", "W-SUN", "h")):
    rng, parts = np.random.default_rng(seed), []
    for index in range(20):
        n, freq = rng.integers(30, 60), rng.choice(freqs)
        ds = pd.date_range("2020-01-01", periods=90, freq=freq)[rng.integers(30) :][:n]
        part = pd.DataFrame({"unique_id": f"s{index}", "ds": ds, "y": rng.normal(50, 5, n)})
        part["u"] = rng.normal(size=n)
        part.loc[7, "y"] = rng.choice([50, 50, np.nan, -9999])
        parts.append(part.drop(rng.choice(range(9, 25), rng.choice([0, 0, 2]), replace=False)))
    table = pd.concat(parts)
    return table.sample(frac=1, random_state=seed) if seed % 2 else table


def assert_same(series, other):
    np.testing.assert_array_equal(series.records[0].y, other.records[0].y)
    np.testing.assert_array_equal(series.records[0].x, other.records[0].x)
    assert series.times(0, 99) == other.times(0, 99)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_a_table_and_a_history_give_what_each_series_gives_alone(seed):
    table = catalogue(seed)
    found = prepare(table, OPTIONS)
    stored = {each.key: each for each in found.series}
    again = read_history(table, found.layout, OPTIONS, stored, None, [])
    assert len(found.series) == 20
    for series, history in zip(found.series, again, strict=True):
        alone = prepare(table[table.unique_id == series.id], OPTIONS)
        assert_same(series, alone.series[0])
        assert_same(series, history)
        assert [n for n in found.notices if n.unique_id == series.id] == list(alone.notices)


def test_each_series_gets_its_own_rows_of_a_future():
    found = prepare(catalogue(0, ["D"]), OPTIONS)
    rows = [
        (each.id, ds, 10.0 * index + step)
        for index, each in enumerate(found.series)
        for step, ds in enumerate(each.times(each.length - index % 3, 5), -(index % 3))
    ]
    table = pd.DataFrame(rows, columns=["unique_id", "ds", "u"]).drop(52)
    ahead = Future(table[::-1], found.layout, OPTIONS, ("u",), []).after_each(found.series, 3)
    assert isinstance(ahead[10], InvalidData)
    for index in set(range(20)) - {10}:
        assert ahead[index][1][:, 0].tolist() == [10 * index + step for step in range(3)]


def test_a_history_may_name_some_series_and_new_ones():
    table = catalogue(2, ["D"])
    found = prepare(table[table.unique_id != "s3"], OPTIONS)
    stored = {each.key: each for each in found.series}
    chosen = read_history(table, found.layout, OPTIONS, stored, ["s9", "s3"], [])
    assert [each.id for each in chosen] == ["s9", "s3"]
    assert_same(chosen[1], prepare(table[table.unique_id == "s3"], OPTIONS).series[0])
