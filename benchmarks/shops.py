"""A real table of daily series, fitted and forecast in the library, beside LightGBM and Chronos-2.

    python benchmarks/shops.py FILE [--holidays JP] [--lightgbm PYTHON] [--chronos PYTHON]

FILE is Parquet, with unique_id, ds and y. The last 28 rows of each series are the test. Each side
runs on one thread, and its processor time leaves out imports and the loading of weights.
The first PYTHON has mlforecast and lightgbm, and the second chronos-forecasting. Chronos-2 runs in
bfloat16 where the processor has it, and in small batches, which are quicker than its default.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import quorumcast
from harness import print_table, run_peer

HORIZON, WEEK = 28, 7
LEVELS = np.arange(1, 10) / 10
QUANTILES = [f"q-{level:g}" for level in LEVELS]
PEER = """
import json, sys, time, warnings
import pandas as pd
source, result, horizon, levels = json.load(sys.stdin)
past = pd.read_parquet(source)
warnings.simplefilter("ignore")
{setting_up}
started = time.process_time()
{forecasting}
print(time.process_time() - started)
found.rename(columns=lambda name: "q-" + name if name[0] == "0" else name).to_parquet(result)
"""
LIGHTGBM = PEER.format(
    setting_up="""
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, SeasonalRollingMean
from mlforecast.target_transforms import LocalStandardScaler
model = MLForecast(
    {"0.5": LGBMRegressor(objective="l1", n_estimators=300, n_jobs=1, verbose=-1)},
    freq="D",
    lags=[*range(1, 8), 14, 21, 28],
    lag_transforms={1: [RollingMean(7), RollingMean(28, 1)], 7: [SeasonalRollingMean(7, 8, 1)]},
    date_features=["dayofweek", "day", "month"],
    target_transforms=[LocalStandardScaler()],
)
""",
    forecasting="""
filled = past.assign(y=past.groupby("unique_id").y.ffill()).dropna()
found = model.fit(filled, dropna=False).predict(horizon)
""",
)
CHRONOS = PEER.format(
    setting_up="""
import torch
from chronos import Chronos2Pipeline
fast = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
precision = torch.bfloat16 if fast else torch.float32
model = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu", dtype=precision)
""",
    forecasting="""
columns = {"id_column": "unique_id", "timestamp_column": "ds", "target": "y"}
found = model.predict_df(
    past, prediction_length=horizon, quantile_levels=levels, batch_size=32, **columns
)
""",
)


def ours(past, **options):
    with threadpool_limits(1):
        started = time.process_time()
        model = quorumcast.fit(past, HORIZON, **options)
        found = model.forecast(quantiles=LEVELS.tolist()).to_pandas()
        return time.process_time() - started, found


def theirs(python, script, past):
    with tempfile.TemporaryDirectory() as folder:
        source, result = (str(Path(folder, name)) for name in ("past", "found"))
        past.to_parquet(source)
        seconds = run_peer(python, script, [source, result, HORIZON, LEVELS.tolist()])
        return seconds, pd.read_parquet(result)


def errors(past, ahead, found, season=WEEK):
    """MASE; and with quantiles, their scaled loss and the share that the 80% interval covers."""
    change = past.groupby("unique_id").y.diff(season).abs().groupby(past.unique_id).mean()
    rows = ahead.dropna(subset="y").merge(found, how="left", on=["unique_id", "ds"])
    scale = rows.unique_id.map(change)
    misses = rows.reindex(columns=QUANTILES).rsub(rows.y, axis=0).div(scale, axis=0)[scale > 0]
    loss = 2 * np.maximum(LEVELS * misses, (LEVELS - 1) * misses).to_numpy().mean()
    covered = ((misses["q-0.1"] >= 0) & (misses["q-0.9"] <= 0)).mean()
    mase = misses["q-0.5"].abs().mean(skipna=False)
    return (mase, loss, covered) if np.isfinite(loss) else (mase, "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    for option in ("holidays", "lightgbm", "chronos"):
        parser.add_argument(f"--{option}")
    args = parser.parse_args()
    table = pd.read_parquet(args.file, columns=["unique_id", "ds", "y"])
    tested = table.groupby("unique_id").cumcount(ascending=False) < HORIZON
    past = table[~tested]
    ahead = table[tested & table.unique_id.isin(past.unique_id)]
    ours(past[past.unique_id.isin(past.unique_id.unique()[:2])], holidays=args.holidays)
    runs = {
        f"`{preset}`": ours(past, preset=preset, holidays=args.holidays)
        for preset in ("default", "fast")
    }
    peers = {"LightGBM": (args.lightgbm, LIGHTGBM), "Chronos-2": (args.chronos, CHRONOS)}
    runs |= {name: theirs(*peer, past) for name, peer in peers.items() if peer[0]}
    rows = [[name, seconds, *errors(past, ahead, found)] for name, (seconds, found) in runs.items()]
    print_table(["", "CPU s", "MASE", "Quantile loss", "80% covers"], rows)


if __name__ == "__main__":
    main()
