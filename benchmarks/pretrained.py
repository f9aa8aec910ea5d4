"""What `pretrained` costs, beside the default fit and beside Chronos-2 alone.

    python benchmarks/pretrained.py FILE HORIZON [--holidays JP] [--inputs A B] [--series N]

It needs the extra. FILE is Parquet, with unique_id, ds, y and any inputs; the last HORIZON rows of
each series are the test. All times are processor time on one thread, without imports and the
loading of weights. Chronos-2 alone gets the same inputs and holiday flag, in the same precision,
at the quickest of several batch sizes. A pass is its forecast of each series that we weigh it on.
"""

import argparse
import time

import holidays
import numpy as np
import pandas as pd
import torch
from chronos import Chronos2Pipeline
from threadpoolctl import threadpool_limits

import quorumcast
from harness import print_table
from quorumcast.forecasters.pretrained.network import precision
from quorumcast.forecasters.pretrained.weights import find_weights

BATCH_SIZES = (16, 64)
COMPARED_SERIES = 8  # So many are forecast in both precisions.


def timed(action):
    started = time.process_time()
    result = action()
    return time.process_time() - started, result


def as_chronos_reads(past, ahead, inputs):
    def columns(rows):
        return {name: rows[name].to_numpy(np.float32) for name in inputs}

    later = dict(list(ahead.groupby("unique_id")))
    return [
        {
            "target": rows.y.to_numpy(np.float32),
            "past_covariates": columns(rows),
            "future_covariates": columns(later[key]),
        }
        for key, rows in past.groupby("unique_id")
    ]


def compare_precisions(given, horizon):
    """The mean and the largest difference of the medians, as shares of the 80% interval."""
    half, full = (
        torch.stack(load(kind).predict(given[:COMPARED_SERIES], horizon))[:, 0]
        for kind in (torch.bfloat16, torch.float32)
    )
    low, middle, high = 2, 10, 18  # The places of the quantiles 0.1, 0.5 and 0.9.
    shares = (half - full)[:, middle].abs() / (full[:, high] - full[:, low])
    return shares.mean().item(), shares.max().item()


def load(kind):
    return Chronos2Pipeline.from_pretrained(find_weights().folder, dtype=kind)


def read(args):
    table = pd.read_parquet(args.file, columns=["unique_id", "ds", "y", *args.inputs])
    table = table[table.unique_id.isin(table.unique_id.unique()[: args.series])]
    table = table[table.groupby("unique_id").y.transform("size") > args.horizon]
    if args.holidays:
        days = holidays.country_holidays(args.holidays)
        table = table.assign(holiday=table.ds.dt.date.map(days.__contains__))
    tested = table.groupby("unique_id").cumcount(ascending=False) < args.horizon
    return table[~tested], table[tested]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("horizon", type=int)
    parser.add_argument("--holidays")
    parser.add_argument("--inputs", nargs="*", default=[])
    parser.add_argument("--series", type=int, help="Use only the first so many.")
    args = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    past, ahead = read(args)
    columns, horizon = ["unique_id", "ds", *args.inputs], args.horizon
    options = {"holidays": args.holidays, "inputs": args.inputs}
    future = ahead[columns] if args.inputs else None

    def ours(**more):
        fitting, model = timed(
            lambda: quorumcast.fit(past[[*columns, "y"]], horizon, **options, **more)
        )
        return fitting, timed(lambda: model.forecast(future=future))[0], model

    warm = past[past.unique_id == past.unique_id.iloc[0]].tail(60)[["ds", "y"]]
    quorumcast.fit(warm, 2, holidays=args.holidays, pretrained=True)
    given = as_chronos_reads(past, ahead, args.inputs + ["holiday"] * bool(args.holidays))
    pipeline = load(precision())
    pipeline.predict(given[:1], horizon)
    alone = min(
        timed(lambda size=size: pipeline.predict(given, horizon, batch_size=size))[0]
        for size in BATCH_SIZES
    )
    plain, (fitting, forecasting, model) = ours(), ours(pretrained=True)
    shared = model.describe(limit=0)["shared"]
    weight = sum(each["weight"] for each in shared["forecasters"] if each["name"] == "pretrained")
    one_pass = alone * shared["held_out"]["n_series"] / len(given)
    print_table(
        ["CPU s", "Fit", "Forecast"],
        [
            ["Default", *plain[:2]],
            ["`pretrained`", fitting, forecasting],
            ["Chronos-2", "", alone],
        ],
    )
    print_table(
        ["Its weight", "Added to a fit, in passes", "A forecast, over Chronos-2's"],
        [[float(weight), (fitting - plain[0]) / one_pass, forecasting / alone]],
    )
    print_table(
        ["bfloat16 against float32, in 80% intervals: mean", "Largest"],
        [compare_precisions(given, horizon)],
    )


if __name__ == "__main__":
    main()
