"""Free-run error on the official test records of three system-identification benchmarks.

    python benchmarks/records.py FOLDER [NAME ...]

FOLDER holds NAME.train.csv.gz and NAME.test.csv.gz with columns u and y. The model sees the
training record alone. It gets 50 rows of the test record, and simulates the rest from u.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

import quorumcast

RECORDS = {  # the unit, its factor from volts, and the goal
    "cascaded-tanks": ("V", 1, 0.33),
    "silverbox": ("mV", 1000, 0.23),
    "wiener-hammerstein": ("mV", 1000, 1.0),
}
HISTORY = 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(RECORDS))
    parser.add_argument("--preset", default="best")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Record | RMSE | Goal | Training CPU | Peak memory |\n|---|---|---|---|---|")
    for name in args.names:
        train, test = (pd.read_csv(args.folder / f"{name}.{p}.csv.gz") for p in ("train", "test"))
        start = time.process_time()
        model = quorumcast.fit(train, horizon=60, inputs=["u"], preset=args.preset, seed=args.seed)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        run = model.simulate(history=test[:HISTORY], future=test[["u"]][HISTORY:])
        error = np.sqrt(np.mean((np.array(run.table["yhat"]) - test.y[HISTORY:]) ** 2))
        unit, factor, goal = RECORDS[name]
        print(
            f"| {name} | {error * factor:.3f} {unit} | {goal} | {seconds:.0f} s | {peak:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
