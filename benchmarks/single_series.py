"""One made-up series by the day and one by the hour: the time of a fit, and of a forecast.

    python benchmarks/single_series.py

The first forecast is from a model that was just loaded. The later ones reuse its factorisation.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import quorumcast
from harness import print_table, times

CASES = {"Three years of days": ("D", 1_096, 28), "Two years of hours": ("h", 17_520, 48)}


def demand(freq, rows):
    rng, ds = np.random.default_rng(0), pd.date_range(end="2024-10-15", periods=rows, freq=freq)
    logs = 0.3 * np.sin(2 * np.pi * ds.day_of_year / 365) - 0.4 * (ds.day_of_week > 4)
    logs += 0.5 * np.sin(np.pi * ds.hour / 24) + rng.normal(0, 0.005, rows).cumsum()
    return {"ds": ds, "y": rng.poisson(200 * np.exp(logs + rng.normal(0, 0.05, rows)))}


def main():
    quorumcast.fit(demand("D", 130), 7, holidays="DE").forecast()  # Imports are not timed.
    rows = []
    for name, (freq, count, horizon) in CASES.items():
        table, started = demand(freq, count), time.process_time()
        model = quorumcast.fit(table, horizon, holidays="DE")
        seconds = time.process_time() - started
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder) / "model")
            started = time.perf_counter()
            loaded = quorumcast.load(Path(folder) / "model")
            loaded.forecast()
            first = time.perf_counter() - started
        rows.append([name, seconds, 1e3 * first, 1e3 * np.median(times(loaded.forecast, 30))])
    print_table(["", "Fit, CPU s", "Load and first forecast, ms", "Later forecasts, ms"], rows)


if __name__ == "__main__":
    main()
