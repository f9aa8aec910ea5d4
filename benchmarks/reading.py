"""Reading and checking a large CSV, beside `pandas.read_csv` with date parsing.

Ours is `read_table` and `prepare_for_fit`: all that happens to an upload before its job is stored.
For the wide and the historian's layout, pandas also reshapes, as its user would have to.
"""

import argparse
import resource
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from quorumcast import read_table
from quorumcast.fitting.batch import prepare_for_fit
from quorumcast.fitting.previewing import preview_fit
from quorumcast.options import FitOptions

MONTHS = 100
DAYS = 1096


def with_dates(path, style):
    frame = pd.read_csv(path, parse_dates=["ds"], **style)
    assert frame.ds.dtype.kind == "M"
    return frame


def melted(path, style):
    frame = pd.read_csv(path, index_col="item", **style)
    return frame.set_axis(pd.to_datetime(frame.columns), axis=1).stack().reset_index()


def pivoted(path, style):
    rows = with_dates(path, style)
    rows["value"] = rows.value.where(rows.quality == "Good")
    return rows.pivot(index="ds", columns="tag", values="value").resample("10s").last().ffill()


@dataclass
class Case:
    """A file's table, how pandas writes and reads it, and our options."""

    name: str
    frame: pd.DataFrame
    peer: object = with_dates
    style: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


def cases(n_rows):
    rng = np.random.default_rng(0)
    y, n_series = rng.normal(1000, 100, n_rows).round(2), n_rows // MONTHS
    minutes = pd.DataFrame({"ds": pd.date_range("2020", periods=n_rows, freq="min"), "y": y})
    yield Case("One series by minutes", minutes)
    yield Case("Times with an offset", minutes.assign(ds=minutes.ds.dt.tz_localize("+01:00")))
    german = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    yield Case("Semicolons, decimal commas, dd.mm.yyyy", minutes, style=german)
    items = [f"item-{index}" for index in range(n_series)]
    months = pd.date_range("2010", periods=2 * MONTHS, freq="MS")
    lengths = rng.integers(MONTHS // 2, 3 * MONTHS // 2, n_series)
    panel = pd.DataFrame(
        {
            "unique_id": np.repeat(items, lengths),
            "ds": np.concatenate([months[-length:] for length in lengths]),
            "y": np.resize(y, lengths.sum()),
        }
    )
    yield Case(f"{n_series:,} monthly series of unequal lengths", panel)
    wide = pd.DataFrame(np.resize(y, (n_series, MONTHS)), columns=months[:MONTHS].strftime("%Y-%m"))
    wide.insert(0, "item", items)
    yield Case("Months in columns", wide, melted)
    scans = np.sort(rng.choice(2 * n_rows, n_rows, replace=False))
    tags = pd.DataFrame(
        {
            "tag": np.array(["TI101", "FV101", "FI102", "PI103"])[scans % 4],
            "ds": pd.Timestamp("2024") + pd.to_timedelta(scans // 4 * 10, "s"),
            "value": y,
            "quality": rng.choice(["Good", "Bad"], n_rows, p=[0.999, 0.001]),
        }
    )
    roles = {"target": "TI101", "controls": "FV101", "inputs": ["FI102", "PI103"]}
    yield Case("A historian's tags", tags, pivoted, options=roles)


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def ours(path, case):
    prepare_for_fit(read_table(path), FitOptions(horizon=12, **case.options))


def previewed(path, case):
    assert preview_fit(read_table(path), FitOptions(horizon=12, **case.options)).problem is None


def compare(folder, n_rows, repeats, work):
    print(f"| CSV of {n_rows:,} values | Quorumcast (s) | pandas (s) | Ratio |")
    print("|---|---:|---:|---:|")
    path = Path(folder, "table.csv")
    for case in cases(n_rows):
        case.frame.to_csv(path, index=False, **case.style)
        runs = [
            [seconds(work, path, case), seconds(case.peer, path, case.style)]
            for _ in range(repeats)
        ]
        own, other = np.min(runs, axis=0)
        print(f"| {case.name} | {own:.3f} | {other:.3f} | {own / other:.2f} |", flush=True)


def catalogue(folder, n_series):
    """The time and the peak memory for daily series of three years, as Parquet."""
    path, rng = Path(folder, "catalogue.parquet"), np.random.default_rng(0)
    days = np.datetime64("2022-01-01") + np.arange(DAYS)
    schema = pa.schema({"unique_id": pa.string(), "ds": pa.date32(), "y": pa.float64()})
    with pq.ParquetWriter(path, schema) as writer:
        for items in np.array_split(np.arange(n_series), 1 + n_series // 500):
            ids = pa.array([f"item-{item}" for item in items]).take(
                np.repeat(items - items[0], DAYS)
            )
            sales = rng.poisson(5, len(ids)).astype(float)
            writer.write_table(pa.table([ids, np.tile(days, len(items)), sales], schema=schema))
    took = seconds(ours, path, Case("", None))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{n_series:,} series, {n_series * DAYS:,} rows: {took:.1f} s, {peak:.2f} GiB at the peak"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the best run of each is shown")
    parser.add_argument("--preview", action="store_true", help="time a file with its preview")
    parser.add_argument("--catalogue", type=int, metavar="SERIES", help="read Parquet instead")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.catalogue:
            catalogue(folder, arguments.catalogue)
        else:
            work = previewed if arguments.preview else ours
            compare(folder, arguments.rows, arguments.repeats, work)


if __name__ == "__main__":
    main()
