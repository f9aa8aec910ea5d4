"""Every operation through the library, HTTP and the command line, at two sizes.

    python benchmarks/interfaces.py [--peer PYTHON]

The large size is ten times the usual one. Memory is what the library allocates at its peak, the
high-water mark of the server's largest process, or the command's whole process. PYTHON has
statsforecast. Linux only.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from support.deployments import Quorumcast, monthly
from support.plants import REACTOR
from threadpoolctl import threadpool_limits

import quorumcast
from daily_sales import catalogue
from harness import print_table, run_peer, times
from quorumcast.data.options import ColumnOptions
from quorumcast.fitting.previewing import preview_fit
from reading import cases
from scale import peak_megabytes

PEER = """
import json, sys, time
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS
data = pd.read_csv(json.load(sys.stdin), parse_dates=["ds"])
model, seconds = StatsForecast([AutoETS(12)], freq="MS"), {}
for work, run in {
    "train": lambda: model.fit(data),
    "forecast": lambda: model.predict(12, level=[80, 95]),
    "backtest": lambda: model.cross_validation(12, data, n_windows=2, step_size=12, level=[80, 95]),
}.items():
    started = time.perf_counter()
    run()
    seconds[work] = time.perf_counter() - started
print(json.dumps(seconds))
"""
SERIES, DAYS, PLANT_ROWS, STEPS, MOVES, FILE_VALUES = 50, 500, 1_000, 2_000, 10, 50_000
SIZES = {
    "train": f"{SERIES} monthly series",
    "forecast": f"{SERIES} monthly series",
    "long forecast": "120 steps",
    "append": f"{SERIES} monthly series",
    "backtest": f"{SERIES} monthly series",
    "train shared forecasters": f"{SERIES} daily series",
    "forecast with them": f"{SERIES} daily series",
    "explain": f"{SERIES} daily series",
    "`sum_over`": f"{SERIES} daily series",
    "publish": f"{SERIES} monthly series",
    "undo": f"{SERIES} monthly series",
    "add series": f"{SERIES // 10} daily series",
    "forecast the new series": f"{SERIES // 10} daily series",
    "anomalies": f"{SERIES} daily series",
    "`by_series`": f"{SERIES} monthly series",
    "train with `hierarchy`": f"{SERIES} monthly series",
    "reconcile": f"{SERIES} monthly series",
    "train a plant": f"{PLANT_ROWS:,} rows",
    "simulate": f"{STEPS:,} steps",
    "control": f"{MOVES} moves",
    "control with `state`": f"{MOVES} moves",
    "trial": f"{MOVES} moves",
    "export ONNX": f"{PLANT_ROWS:,} rows",
    "export C": f"{MOVES} moves",
    "read a long file": f"{FILE_VALUES:,} values",
    "read a wide file": f"{FILE_VALUES:,} values",
    "read a historian's file": f"{FILE_VALUES:,} values",
}
BACKTEST = {"n_windows": 2, "step_size": 12}
DAILY = {"inputs": ["promo"], "static_inputs": ["kind"], "holidays": "DE"}


class Inputs:
    """Simulated data that nothing was tuned to, as frames and as files in the current folder."""

    def __init__(self, factor):
        self.factor, count = factor, SERIES * factor
        data = pd.DataFrame(monthly(count, 102, seed=11))
        newest = data.ds >= data.ds[96]
        self.shops, self.new = data[~newest], data[newest]
        self.regions = self.shops.assign(region=self.shops.unique_id.str[-1].radd("r"))
        past, ahead = catalogue(count + count // 10, DAYS, seed=11)
        self.daily, self.plan = past[past.unique_id < count], ahead[["unique_id", "ds", "promo"]]
        self.launched = past[past.unique_id >= count].groupby("unique_id").tail(30)
        self.launched_ids = self.launched.unique_id.unique().tolist()
        self.log = pd.DataFrame(REACTOR.log(PLANT_ROWS * factor, seed=11))
        self.future = {"feed": np.resize(self.log.feed, STEPS * factor).tolist()}
        self.history = self.log.tail(60).to_dict("list")
        self.newest = {name: cells[-1:] for name, cells in self.history.items()}
        self.history["feed"][-1] = self.newest["feed"][-1] = None
        for name in ("shops", "new", "regions", "daily", "plan", "launched", "log"):
            getattr(self, name).to_csv(f"{name}.csv", index=False)
        layouts = ("long", "wide", "historian's")
        self.files = dict(zip(layouts, list(cases(FILE_VALUES * factor))[-3:], strict=True))
        for name, case in self.files.items():
            case.frame.to_csv(f"{name}.csv", index=False)


def calls(inputs, fit, backtest, preview, models):
    """The library and the client share their names. Each action may use the ones before it."""
    moves, plans = MOVES * inputs.factor, []

    def control(history, **options):
        given = {"setpoint": {"product": 0.9}, "horizon": moves}
        return models["plant"].control(history, **given, **options)

    def train(name, table, horizon, **options):
        return lambda: models.update({name: fit(name, table, horizon, **options)})

    return {
        "train": train("shops", inputs.shops, 12),
        "forecast": lambda: models["shops"].forecast(),
        "long forecast": lambda: models["shops"].forecast(120 * inputs.factor, unique_id=["s0"]),
        "append": lambda: models.update(later=models["shops"].append(inputs.new)),
        "`by_series`": lambda: models["later"].live_report(),
        "backtest": lambda: backtest(inputs.shops, 12, **BACKTEST),
        "train shared forecasters": train("daily", inputs.daily, 28, **DAILY),
        "forecast with them": lambda: models["daily"].forecast(future=inputs.plan),
        "explain": lambda: models["daily"].forecast(future=inputs.plan, explain=True),
        "`sum_over`": lambda: models["daily"].forecast(future=inputs.plan, sum_over=7),
        "anomalies": lambda: models["daily"].anomalies(),
        "add series": lambda: models.update(grown=models["daily"].append(inputs.launched)),
        "forecast the new series": lambda: models["grown"].forecast(
            future=inputs.plan, unique_id=inputs.launched_ids
        ),
        "train with `hierarchy`": train("regions", inputs.regions, 12, hierarchy=[[], ["region"]]),
        "reconcile": lambda: models["regions"].forecast(),
        "train a plant": train("plant", inputs.log, 20, preset="fast", **REACTOR.roles),
        "simulate": lambda: models["plant"].simulate(inputs.future),
        "control": lambda: plans.append(control(inputs.history)),
        "control with `state`": lambda: control(inputs.newest, state=plans[0].state),
        "trial": lambda: models["plant"].trial(horizon=moves),
        "export ONNX": lambda: models["plant"].export("plant.onnx"),
        "export C": lambda: models["plant"].export("plant.c", horizon=moves),
    } | {
        f"read a {name} file": partial(preview, Path(f"{name}.csv"), case.options)
        for name, case in inputs.files.items()
    }


def through_library(inputs):
    actions = calls(
        inputs,
        lambda _, *given, **options: quorumcast.fit(*given, workers=1, **options),
        lambda *given, **options: quorumcast.backtest(*given, workers=1, **options),
        lambda path, options: preview_fit(quorumcast.read_table(path), ColumnOptions(**options)),
        {},
    )
    for work, action in actions.items():
        action()
        seconds = times(action, 1)[0]
        tracemalloc.start()
        action()
        yield work, seconds, tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()


def through_http(inputs, server):
    client, api, models = quorumcast.Client(server.url), server.client(), {}
    actions = calls(
        inputs,
        lambda name, *given, **options: client.fit(*given, name=name, **options),
        client.backtest,
        lambda path, options: api.call(
            "POST", "/v1/preview", data=options, files={"file": path.read_bytes()}
        ),
        models,
    )
    actions["publish"] = lambda: models["later"].forecast(publish=True)
    actions["undo"] = lambda: models["later"].undo(models["later"].changes()[0]["id"])
    for work, action in actions.items():
        yield work, times(action, 1)[0], max(map(peak_megabytes, server.family()))


def through_command_line(inputs, server):
    url, steps = f"--url {server.url}", 120 * inputs.factor
    plant = "--horizon 20 --preset fast --target product --controls feed"
    daily = "--horizon 28 --inputs promo --static-inputs kind --holidays DE"
    planned = f"forecast --model cli-daily --future plan.csv {url}"
    controller = f"--controller '{json.dumps({'horizon': MOVES * inputs.factor})}' {url}"
    commands = {
        "train": f"train shops.csv --name cli --horizon 12 {url}",
        "forecast": f"forecast --model cli {url}",
        "long forecast": f"forecast --model cli --horizon {steps} --unique-id s0 {url}",
        "append": f"append cli new.csv {url}",
        "`by_series`": f"accuracy cli {url}",
        "publish": f"forecast --model cli --publish {url}",
        "backtest": "backtest shops.csv --horizon 12 --n-windows 2 --step-size 12",
        "train shared forecasters": f"train daily.csv --name cli-daily {daily} {url}",
        "forecast with them": planned,
        "explain": f"{planned} --explain",
        "`sum_over`": f"{planned} --sum-over 7",
        "add series": f"append cli-daily launched.csv {url}",
        "forecast the new series": f"{planned} --unique-id "
        + ",".join(map(str, inputs.launched_ids)),
        "train with `hierarchy`": "train regions.csv --name cli-regions --horizon 12 "
        f"--hierarchy total,region {url}",
        "reconcile": f"forecast --model cli-regions {url}",
        "train a plant": f"train log.csv --name cli-plant {plant} {url}",
        "trial": f"trial cli-plant {controller}",
        "export ONNX": f"export cli-plant -o plant.onnx {url}",
        "export C": f"export cli-plant -o plant.c {controller}",
        "read a long file": "preview long.csv",
        "read a wide file": "preview wide.csv",
        "read a historian's file": 'preview "historian\'s.csv" --target TI101 --controls FV101 '
        "--inputs FI102,PI103",
    }
    for work, command in commands.items():
        started, quiet = time.perf_counter(), subprocess.DEVNULL
        # Through `time`, since a child's own high-water mark starts from its parent's.
        program = ["time", "-f%M", "-o", "kilobytes", sys.executable, "-m", "quorumcast_service"]
        subprocess.run([*program, *shlex.split(command)], stdout=quiet, stderr=quiet, check=True)
        yield work, time.perf_counter() - started, int(Path("kilobytes").read_text()) / 1e3


def measure(factor, peer):
    """{(operation, interface): (seconds, megabytes)}, and the peers' seconds by operation."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        inputs = Inputs(factor)
        found = {(work, "library"): rest for work, *rest in through_library(inputs)}
        with Quorumcast("serve", folder, workers=os.cpu_count()) as server:
            for name, run in (("HTTP", through_http), ("command", through_command_line)):
                found |= {(work, name): rest for work, *rest in run(inputs, server)}
        peers = {
            f"read a {name} file": times(partial(case.peer, f"{name}.csv", {}), 3).min()
            for name, case in inputs.files.items()
        }
        if peer and factor == 1:
            peers |= run_peer(peer, PEER, "shops.csv")
    return found, peers


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer")
    peer = parser.parse_args().peer
    (usual, peers), (large, _) = measure(1, peer), measure(10, peer)

    def cell(work, way):
        if (work, way) not in usual:
            return ""
        return " → ".join(f"{1e3 * size[work, way][0]:,.0f}" for size in (usual, large))

    rows = [
        [
            f"{work}, {size}",
            *(cell(work, way) for way in ("library", "HTTP", "command")),
            " → ".join(
                f"{s[work, 'library'][1]:.0f}" for s in (usual, large) if (work, "library") in s
            ),
            usual[work, "library"][0] / peers[work] if work in peers else "",
        ]
        for work, size in SIZES.items()
    ]
    header = ["Operation", "Library, ms", "HTTP, ms", "Command, ms", "Library, MB"]
    print_table([*header, "Library ÷ peer"], rows)
    for way in ("HTTP", "command"):
        most = max(memory for (_, own), (_, memory) in large.items() if own == way)
        print(f"The largest process, {way}: {most:.0f} MB")


if __name__ == "__main__":
    main()
