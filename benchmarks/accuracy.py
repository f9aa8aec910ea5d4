"""Live accuracy of a monthly catalogue through `quorumcast serve`, with drift and anomalies.

    python benchmarks/accuracy.py [--series 10000] [--preset fast]

Five years are trained on, and five appended. One series in a hundred steps up for the last year.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from support.deployments import Quorumcast, monthly

import quorumcast
from harness import print_table, times

TRAINED, LENGTH, HORIZON, STEP = 60, 120, 12, 30


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--preset", default="fast")
    asked = parser.parse_args()
    table = pd.DataFrame(monthly(asked.series, LENGTH))
    row, stepped = table.index % LENGTH, set(table.unique_id[:: 100 * LENGTH])
    table.loc[table.unique_id.isin(stepped) & (row >= LENGTH - HORIZON), "y"] += STEP
    with tempfile.TemporaryDirectory() as folder, Quorumcast("serve", Path(folder)) as server:
        client = quorumcast.Client(server.url)
        model = client.fit(table[row < TRAINED], HORIZON, name="catalogue", preset=asked.preset)
        model.append(table[row >= TRAINED])
        drifted = set(model.live_report().drifted)
        seconds = float(np.median(times(model.live_report, 3)))
        flagged = sum(each not in stepped for each in model.anomalies().table["unique_id"])
    share = f"{flagged / (~table.unique_id.isin(stepped)).sum():.2%}"
    found = f"{len(drifted & stepped)} of {len(stepped)}"
    print_table(
        ["Series", "Seconds", "Steps found", "False alarms", "Clean rows flagged"],
        [[asked.series, seconds, found, len(drifted - stepped), share]],
    )


if __name__ == "__main__":
    main()
