"""The library on many short series and on one, beside another install of Quorumcast.

    python benchmarks/batches.py --peer PYTHON [--series 3000]

The two take turns, each on one thread, and the best of three rounds counts.
"""

import argparse
import sys

import numpy as np

from harness import print_table, run_peer

WORK = """
import json, sys, time, timeit
import numpy as np, pandas as pd, quorumcast
count, rng = json.load(sys.stdin), np.random.default_rng(0)
lengths = rng.integers(48, 131, count)
t, each = np.concatenate([np.arange(-n, 0) for n in lengths]), np.arange(count).repeat(lengths)
level, slope, swing, phase = rng.uniform((100, 0, 5, 0), (200, 0.5, 15, 6), (count, 4))[each].T
y = level + slope * t + swing * np.sin(np.pi * t / 6 + phase) + rng.normal(0, 2, len(t))
ds = (np.datetime64("2025-01") + t).astype("M8[s]")
table = pd.DataFrame({"unique_id": each, "ds": ds, "y": y})
models = quorumcast.fit(table[each == 0], 18), quorumcast.fit(quorumcast.sunspots(), 12)
one = [min(timeit.repeat(model.forecast, number=200, repeat=5)) / 200 for model in models]
started = time.process_time()
quorumcast.fit(table, 18, preset="fast", workers=1).forecast()
print(json.dumps([time.process_time() - started, 1e3 * one[0], 1e3 * one[1]]))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", required=True, help="an interpreter with the other install")
    parser.add_argument("--series", type=int, default=3_000)
    args = parser.parse_args()
    pythons = sys.executable, args.peer
    rounds = [[run_peer(python, WORK, args.series) for python in pythons] for _ in range(3)]
    names = (
        f"`fast` fits and forecasts {args.series:,} monthly series of 48 to 130 rows, CPU s",
        "One forecast of a monthly series, ms",
        "One forecast of the sunspots, ms",
    )
    best = zip(names, *np.min(rounds, axis=0), strict=True)
    print_table(["", "This", "Other", "Ratio"], [[*row, row[1] / row[2]] for row in best])


if __name__ == "__main__":
    main()
