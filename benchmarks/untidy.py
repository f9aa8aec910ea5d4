"""Real series, each spoiled in turn: how much the error grows, beside AutoETS's.

    python benchmarks/untidy.py FILE:HORIZON:SEASON ... [--series 150] [--seeds 2] [--peer PYTHON]

A file is Parquet or CSV, with the columns unique_id and y, and ds unless it is monthly. The last
HORIZON rows of each series are the test. Errors are MASE on the clean series' own scale.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import quorumcast
from harness import on_all_cores, print_table, run_peer

NEAR_THE_END, MOST_ROWS = 36, 800  # the rows where a spike or a hole falls; the rows that are kept
PEER = """
import json, sys
import numpy as np
from statsforecast.models import AutoETS
series, horizon, season = json.load(sys.stdin)
print(json.dumps([AutoETS(season).forecast(np.array(y), horizon)["mean"].tolist() for y in series]))
"""


def spike(y, rng):
    y[rng.integers(max(len(y) - NEAR_THE_END, 1), len(y) - 1)] *= rng.uniform(2, 10)
    return y


def hole(y, rng):
    length = rng.integers(1, 5)
    first = rng.integers(max(len(y) - NEAR_THE_END, 1), len(y) - length)
    y[first : first + length] *= rng.choice([0, 0.1, 0.3])
    return y


def false_last_value(y, rng):
    y[-1] *= rng.choice([rng.uniform(0, 0.5), rng.uniform(2, 5)])
    return y


def leading_zeros(y, rng):
    return np.r_[np.zeros(rng.integers(3, len(y) // 2 + 4)), y]


SPOILERS = (spike, hole, false_last_value, leading_zeros)


def read(path, count, horizon):
    """Some series without gaps: the values of each, and the times up to its test rows."""
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    groups = [rows.tail(MOST_ROWS) for _, rows in table.groupby("unique_id", observed=True)]
    series = []
    for rows in groups:
        ds = rows.ds if "ds" in rows else pd.date_range(end="2020", periods=len(rows), freq="MS")
        times = pd.DatetimeIndex(ds, freq="infer")
        if times.freq and rows.y.notna().all():
            series.append((rows.y.to_numpy(float), times[-horizon - 1], times.freq))
    return series[:: -(-len(series) // count)]


def measure(job):
    """Our error and the peer's, and the share that our 80% interval covers."""
    series, horizon, season, spoiler, seed, args = job
    rng = np.random.default_rng(seed)
    past = [spoiler(y[:-horizon].copy(), rng) if spoiler else y[:-horizon] for y, *_ in series]
    table = pd.concat(
        pd.DataFrame({"unique_id": i, "ds": pd.date_range(None, last, len(y), step), "y": y})
        for i, (y, (_, last, step)) in enumerate(zip(past, series, strict=True))
    )
    found = quorumcast.fit(table, horizon, preset=args.preset).forecast().to_pandas()
    forecasts = [found.yhat.to_numpy()]
    if args.peer:
        forecasts.append(run_peer(args.peer, PEER, [[y.tolist() for y in past], horizon, season]))
    truth = np.array([y[-horizon:] for y, *_ in series])
    scale = np.array(
        [np.abs(y[season:-horizon] - y[: -horizon - season]).mean() for y, *_ in series]
    )
    errors = [
        (np.abs(np.reshape(each, truth.shape) - truth)[scale > 0] / scale[scale > 0, None]).mean()
        for each in forecasts
    ]
    return errors, np.mean((found["lo-80"] <= truth.ravel()) & (truth.ravel() <= found["hi-80"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--series", type=int, default=150)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--peer", help="a Python interpreter that has statsforecast")
    args, rows = parser.parse_args(), []
    cases = [(None, 0)] + [(spoiler, seed) for spoiler in SPOILERS for seed in range(args.seeds)]
    for name in args.files:
        path, horizon, season = name.rsplit(":", 2)
        task = read(Path(path), args.series, int(horizon)), int(horizon), int(season)
        (clean, covered), *others = on_all_cores(measure, [(*task, *case, args) for case in cases])
        spoiled = [errors for errors, _ in others]
        ratios = np.reshape(spoiled, (len(SPOILERS), args.seeds, -1)).mean(axis=1) / clean
        for model, error, own in zip(("Quorumcast", "AutoETS"), clean, ratios.T, strict=False):
            share = f"{covered:.0%}" * (model == "Quorumcast")
            rows.append([Path(path).name.split(".")[0], model, error, share, *own])
    names = [spoiler.__name__.replace("_", " ").capitalize() for spoiler in SPOILERS]
    print_table(["Series", "", "Clean MASE", "80% covers", *names], rows)


if __name__ == "__main__":
    main()
