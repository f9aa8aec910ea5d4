"""Every operation through the library, HTTP and the command line, at two sizes.

    python benchmarks/interfaces.py [--peer PYTHON]

The large size is ten times the usual one. Memory is what the library allocates at its peak, the
high-water mark of the server's largest process, or the command's whole process. PYTHON has
statsforecast. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import quorumcast
from deployments import Quorumcast, monthly
from harness import print_table, run_peer, times
from plants import REACTOR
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
SERIES, PLANT_ROWS, STEPS, MOVES, FILE_SERIES = 50, 1_000, 2_000, 10, 500
SIZES = {
    "train": f"{SERIES} series",
    "forecast": f"{SERIES} series",
    "long forecast": "120 steps",
    "append": f"{SERIES} series",
    "backtest": f"{SERIES} series",
    "train a plant": f"{PLANT_ROWS:,} rows",
    "simulate": f"{STEPS:,} steps",
    "control": f"{MOVES} moves",
    "export": f"{PLANT_ROWS:,} rows",
    "read a file": f"{FILE_SERIES * 100:,} rows",
}
BACKTEST = {"n_windows": 2, "step_size": 12}


class Inputs:
    """Simulated data that nothing was tuned to, as frames and as files in the current folder."""

    def __init__(self, factor):
        self.factor = factor
        data = pd.DataFrame(monthly(SERIES * factor, 97, seed=11))
        newest = data.ds == data.ds.max()
        self.shops, self.new = data[~newest], data[newest]
        self.log = pd.DataFrame(REACTOR.log(PLANT_ROWS * factor, seed=11))
        self.future = {"feed": np.resize(self.log.feed, STEPS * factor).tolist()}
        self.history = self.log.tail(60).to_dict("list")
        self.history["feed"][-1] = None
        big = pd.DataFrame(monthly(FILE_SERIES * factor, 100, seed=12))
        for name, frame in {
            "shops": self.shops,
            "new": self.new,
            "log": self.log,
            "big": big,
        }.items():
            frame.to_csv(f"{name}.csv", index=False)


def calls(inputs, fit, backtest, preview):
    """The library and the client share their names. Each action may use the ones before it."""
    models = {}
    return {
        "train": lambda: models.update(shops=fit("shops", inputs.shops, 12)),
        "forecast": lambda: models["shops"].forecast(),
        "long forecast": lambda: models["shops"].forecast(120 * inputs.factor, unique_id=["s0"]),
        "append": lambda: models["shops"].append(inputs.new),
        "backtest": lambda: backtest(inputs.shops, 12, **BACKTEST),
        "train a plant": lambda: models.update(
            plant=fit("plant", inputs.log, 20, preset="fast", **REACTOR.roles)
        ),
        "simulate": lambda: models["plant"].simulate(inputs.future),
        "control": lambda: models["plant"].control(
            inputs.history, setpoint={"product": 0.9}, horizon=MOVES * inputs.factor
        ),
        "export": lambda: models["plant"].export("plant.onnx"),
        "read a file": lambda: preview(Path("big.csv")),
    }


def through_library(inputs):
    from quorumcast.data.options import ColumnOptions
    from quorumcast.data.preview import preview

    actions = calls(
        inputs,
        lambda _, *given, **options: quorumcast.fit(*given, workers=1, **options),
        lambda *given, **options: quorumcast.backtest(*given, workers=1, **options),
        lambda path: preview(quorumcast.read_table(path), ColumnOptions()),
    )
    for work, action in actions.items():
        action()
        seconds = times(action, 1)[0]
        tracemalloc.start()
        action()
        yield work, seconds, tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()


def through_http(inputs, server):
    client = quorumcast.Client(server.url)
    actions = calls(
        inputs,
        lambda name, *given, **options: client.fit(*given, name=name, **options),
        client.backtest,
        lambda path: server.client().call("POST", "/v1/preview", files={"file": path.read_bytes()}),
    )
    for work, action in actions.items():
        yield work, times(action, 1)[0], max(map(peak_megabytes, server.family()))


def through_command_line(inputs, server):
    url, plant = (
        f"--url {server.url}",
        "--horizon 20 --preset fast --target product --controls feed",
    )
    steps = 120 * inputs.factor
    commands = {
        "train": f"train shops.csv --name cli --horizon 12 {url}",
        "forecast": f"forecast --model cli {url}",
        "long forecast": f"forecast --model cli --horizon {steps} --unique-id s0 {url}",
        "append": f"append cli new.csv {url}",
        "backtest": "backtest shops.csv --horizon 12 --n-windows 2 --step-size 12",
        "train a plant": f"train log.csv --name cli-plant {plant} {url}",
        "export": f"export cli-plant -o plant.onnx {url}",
        "read a file": "preview big.csv",
    }
    for work, command in commands.items():
        started, quiet = time.perf_counter(), subprocess.DEVNULL
        # Through `time`, since a child's own high-water mark starts from its parent's.
        program = ["time", "-f%M", "-o", "kilobytes", sys.executable, "-m", "quorumcast_service"]
        subprocess.run([*program, *command.split()], stdout=quiet, stderr=quiet, check=True)
        yield work, time.perf_counter() - started, int(Path("kilobytes").read_text()) / 1e3


def measure(factor, peer):
    """{(operation, interface): (seconds, megabytes)}, and the peers' seconds by operation."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        inputs = Inputs(factor)
        found = {(work, "library"): rest for work, *rest in through_library(inputs)}
        with Quorumcast("serve", folder, workers=os.cpu_count()) as server:
            for name, run in (("HTTP", through_http), ("command", through_command_line)):
                found |= {(work, name): rest for work, *rest in run(inputs, server)}
        peers = {"read a file": times(lambda: pd.read_csv("big.csv", parse_dates=["ds"]), 3).min()}
        if peer and factor == 1:
            peers |= run_peer(peer, PEER, "shops.csv")
    return found, peers


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer")
    peer = parser.parse_args().peer
    (usual, peers), (large, _) = measure(1, peer), measure(10, peer)
    rows = []
    for work, way in sorted(usual, key=lambda key: list(SIZES).index(key[0])):
        (seconds, memory), (more_seconds, more_memory) = usual[work, way], large[work, way]
        beside = seconds / peers[work] if work in peers else ""
        cells = [1e3 * seconds, memory, 1e3 * more_seconds, more_memory, more_seconds / seconds]
        rows.append([f"{work}, {SIZES[work]}", way, *cells, beside])
    print_table(
        ["Operation", "Through", "ms", "MB", "ms at ×10", "MB at ×10", "Growth", "Time ÷ peer's"],
        rows,
    )


if __name__ == "__main__":
    main()
