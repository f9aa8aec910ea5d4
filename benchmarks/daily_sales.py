"""A large catalogue of daily sales, fitted and forecast in the library.

    python benchmarks/daily_sales.py [--series 30000] [--days 730] [--preset default]

Prints the processor time and the peak memory, and the error beside that of last week repeated.
The sales are made up: items of many sizes, with a week, a year, promotions and a Christmas peak.
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd

import quorumcast

HORIZON = 28


def catalogue(n_series, days, seed=0):
    """The past and the `HORIZON` days after it."""
    rng, ds = np.random.default_rng(seed), pd.date_range(end="2024-12-31", periods=days + HORIZON)
    shape, kind = (n_series, len(ds)), rng.integers(10, size=n_series)
    promo = (rng.random((n_series, len(ds) // 7 + 1)) < 0.1).repeat(7, axis=1)[:, : len(ds)]
    logs = rng.normal(1.5, 1.3, (n_series, 1)) + rng.normal(0, 0.01, shape).cumsum(axis=1)
    logs += rng.normal(0, 0.25, (10, 7))[kind][:, ds.day_of_week] + 0.5 * promo
    logs += 0.2 * np.sin(2 * np.pi * (ds.day_of_year.to_numpy() / 365.25 + kind[:, None] / 10))
    logs += 0.5 * ((ds.month == 12) & (ds.day >= 15) & (ds.day <= 23))
    y = rng.poisson(np.exp(logs)).astype(np.float32)

    def rows(some):
        count = len(ds[some])
        return pd.DataFrame(
            {
                "unique_id": np.arange(n_series, dtype=np.int32).repeat(count),
                "ds": np.tile(ds[some], n_series),
                "y": y[:, some].ravel(),
                "promo": promo[:, some].ravel().astype(np.int8),
                "kind": pd.Categorical.from_codes(kind.repeat(count), list("abcdefghij")),
            }
        )

    return rows(slice(days)), rows(slice(days, None))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=30_000)
    parser.add_argument("--days", type=int, default=730)
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    past, ahead = catalogue(args.series, args.days)
    options = {"inputs": ["promo"], "static_inputs": ["kind"], "holidays": "DE"}

    started = time.process_time()
    model = quorumcast.fit(past, HORIZON, preset=args.preset, **options)
    fitted = time.process_time()
    found = model.forecast(future=ahead[["unique_id", "ds", "promo"]]).to_pandas()
    done = time.process_time()

    y, last_week = ahead.y.to_numpy(), past.y.to_numpy().reshape(args.series, -1)[:, -7:]
    naive = np.abs(np.tile(last_week, HORIZON // 7).ravel() - y).mean()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{args.series:,} series of {args.days} days, preset {args.preset}")
    print(f"fit {fitted - started:.1f} CPU s, forecast {done - fitted:.1f} CPU s")
    print(f"peak memory {peak:.2f} GiB, with the table")
    print(f"error {np.abs(found.yhat - y).mean() / naive:.2f} of last week repeated")
    print(f"the 80% interval covers {np.mean((found['lo-80'] <= y) & (y <= found['hi-80'])):.0%}")


if __name__ == "__main__":
    main()
