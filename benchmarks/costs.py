"""The processor time of training on the scoreboard's cases, beside AutoETS and NHITS.

    python benchmarks/costs.py CASES --peer PYTHON

CASES is the scoreboard's folder of cases. PYTHON has statsforecast and neuralforecast.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import pandas as pd

import quorumcast
from harness import print_table, run_peer

AUTO_ETS = """
import json, sys, time
import numpy as np
from statsforecast.models import AutoETS
series = [np.array(y, dtype=float) for y in json.load(sys.stdin)]
AutoETS(12).fit(series[0])
started = time.process_time()
for y in series:
    AutoETS(12).fit(y)
print(time.process_time() - started)
"""
NHITS = """
import json, logging, sys, time
import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.models import NHITS
logging.disable(logging.WARNING)
seconds = 0
for horizon, inputs, table in json.load(sys.stdin):
    data = pd.DataFrame(table).assign(unique_id=0, ds=lambda d: d.index)
    model = NHITS(horizon, 2 * horizon, futr_exog_list=inputs, max_steps=500, scaler_type="robust",
                  accelerator="cpu", enable_progress_bar=False, logger=False)
    started = time.process_time()
    NeuralForecast([model], freq=1).fit(data)
    seconds += time.process_time() - started
print(seconds)
"""


def seconds(table, case, preset="default"):
    inputs = [name for name in table if name not in ("unique_id", "y")]
    options = {"inputs": inputs, "season_length": case["seasons"] or None, "preset": preset}
    started = time.process_time()
    quorumcast.fit(table, case["horizon"], **options)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=Path)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--only", nargs="+", help="the cases for NHITS, which takes minutes on all")
    args = parser.parse_args()
    cases = {case["name"]: case for case in json.loads((args.cases / "cases.json").read_text())}
    tables = {
        name: pd.read_csv(args.cases / f"{name}.csv.gz")
        .query("part == 'train'")
        .drop(columns="part")
        for name in cases
    }
    monthly, rows = (tables["m3-monthly"], cases["m3-monthly"]), []
    series = [own.y.tolist() for _, own in monthly[0].groupby("unique_id")]
    peer = 1e3 * run_peer(args.peer, AUTO_ETS, series) / len(series)
    seconds(*monthly)  # the imports
    for preset in ("default", "fast"):
        ours = 1e3 * seconds(*monthly, preset) / len(series)
        rows.append(
            [f"`{preset}`, ms for an M3 monthly series", ours, "AutoETS", peer, ours / peer]
        )
    others = {
        name: tables[name].drop(columns="unique_id")
        for name in args.only or cases
        if cases[name]["family"] != "business"
    }
    ours = sum(seconds(table, cases[name]) for name, table in others.items())
    given = [
        (cases[name]["horizon"], [c for c in table if c != "y"], table.to_dict("list"))
        for name, table in others.items()
    ]
    peer = run_peer(args.peer, NHITS, given)
    rows.append([f"`default`, s for {len(others)} other cases", ours, "NHITS", peer, ours / peer])
    print_table(["Processor time", "Quorumcast", "Peer", "Peer's", "Ratio"], rows)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
