"""Reading and checking a large CSV, beside `pandas.read_csv` with date parsing.

Ours is `read_table` and `prepare`: all that happens to an upload before its job is stored.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from quorumcast import read_table
from quorumcast.data.dataset import prepare
from quorumcast.options import FitOptions

MONTHS = 100


def cases(n_rows):
    """Each file's name, its table, and how pandas writes and reads it."""
    y = np.random.default_rng(0).normal(1000, 100, n_rows).round(2)
    minutes = pd.DataFrame({"ds": pd.date_range("2020", periods=n_rows, freq="min"), "y": y})
    n_series = n_rows // MONTHS
    panel = pd.DataFrame(
        {
            "unique_id": np.repeat([f"item-{index}" for index in range(n_series)], MONTHS),
            "ds": np.tile(pd.date_range("2010", periods=MONTHS, freq="MS"), n_series),
            "y": y[: n_series * MONTHS],
        }
    )
    yield "One series by minutes", minutes, {}
    yield f"{n_series:,} monthly series", panel, {}
    yield "Times with an offset", minutes.assign(ds=minutes.ds.dt.tz_localize("+01:00")), {}
    german = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    yield "Semicolons, decimal commas, dd.mm.yyyy", minutes, german


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def ours(path, _style):
    prepare(read_table(path), FitOptions(horizon=12))


def peer(path, style):
    assert pd.read_csv(path, parse_dates=["ds"], **style).ds.dtype.kind == "M"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the best run of each is shown")
    arguments = parser.parse_args()
    print(f"| CSV of {arguments.rows:,} rows | Quorumcast (s) | pandas (s) | Ratio |")
    print("|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame, style in cases(arguments.rows):
            frame.to_csv(path, index=False, **style)
            runs = [
                [seconds(reader, path, style) for reader in (ours, peer)]
                for _ in range(arguments.repeats)
            ]
            own, other = np.min(runs, axis=0)
            print(f"| {name} | {own:.2f} | {other:.2f} | {own / other:.2f} |", flush=True)


if __name__ == "__main__":
    main()
