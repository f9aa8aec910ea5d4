"""How long the quick things take: one forecast, the start of a job, and one command.

    python benchmarks/latency.py --peer PYTHON [--forecasts 100000]

PYTHON has statsforecast. Linux only.
"""

import argparse
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from datetime import datetime

import numpy as np
import psutil
from support.deployments import Quorumcast, monthly, wait_until

import quorumcast
from harness import ONE_THREAD, print_table, run_peer, times
from quorumcast.samples import SUNSPOTS_CSV
from support import systems

# Smoothers alone forecast the first, and networks the second. Each comes with its season.
HISTORIES = {
    "monthly": ({"y": monthly(1, 120, seed=7)["y"]}, 12),
    "sunspots": ({"y": quorumcast.sunspots()["y"][:221]}, 1),
}
GOALS = {"monthly": 0.7, "sunspots": 1.5}  # Over the time of `AutoETS.forward`.
FORWARD = """
import json, sys, timeit
import numpy as np
from statsforecast.models import AutoETS
history, season = json.load(sys.stdin)
y = np.array(history["y"])
model = AutoETS(season).fit(y)
print(np.median(timeit.repeat(lambda: model.forward(y, 12, level=[80, 95]), number=1, repeat=2000)))
"""
SCRIPT = """
import sys
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoARIMA
data = pd.read_csv(sys.argv[1]).set_axis(["ds", "y"], axis=1).assign(unique_id=0)
print(StatsForecast([AutoARIMA()], freq=1).forecast(12, data, level=[80, 95]).to_csv())
"""


def light_client(server, path, body=None):
    """A function that sends one prepared request over a kept-alive socket and reads the reply."""
    address = server.url.removeprefix("http://")
    connection = socket.create_connection(("127.0.0.1", int(address.split(":")[1])))
    content = json.dumps(body) if body is not None else ""
    request = (
        f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\nHost: {address}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
    ).encode()

    def send():
        connection.sendall(request)
        reply = b""
        while b"\r\n\r\n" not in reply:
            reply += connection.recv(65_536)
        head, _, received = reply.partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), reply
        while len(received) < int(re.search(rb"content-length: (\d+)", head)[1]):
            received += connection.recv(65_536)

    return send


def in_library(peer, name):
    history = HISTORIES[name][0]
    model = quorumcast.fit(history, 12)
    ours = np.median(times(lambda: model.forecast(12, history=history), 2_000))
    theirs = run_peer(peer, FORWARD, HISTORIES[name])
    return (
        f"Forecast from a history, library, {name}",
        ours,
        "`AutoETS.forward`",
        theirs,
        GOALS[name],
    )


def through_http(server, api, name):
    history = HISTORIES[name][0]
    api.train(name, history, horizon=12, preset="default")
    forecast = light_client(server, f"/v1/models/{name}/forecast", {"history": history})
    health = light_client(server, "/healthz")
    rounds = [(times(forecast, 300), times(health, 300)) for _ in range(11)][1:]
    idle, healthy = np.concatenate(rounds, axis=1)
    yield f"The same through HTTP, {name}", np.median(idle), "`/healthz`", np.median(healthy), 4
    chaos = {"y": systems.mackey_glass(5_000, np.random.default_rng(0))["y"].tolist()}
    jobs = [api.submit(f"busy{core}", chaos, preset="best") for core in range(os.cpu_count())]
    for job in jobs:
        wait_until(lambda job=job: api.wait(job, 0)["status"] == "running", "training")
    busy = times(forecast, 3_000)
    yield (
        f"Its 99th percentile while every core trains, {name}",
        np.quantile(busy, 0.99),
        "when idle",
        np.quantile(idle, 0.99),
        5,
    )
    for job in jobs:
        api.call("POST", f"/v1/jobs/{job['id']}/cancel")
    time.sleep(2)  # until the workers have noticed


def until_training(api):
    waits, fits = [], []
    for _ in range(7):
        time.sleep(0.7)
        submitted = time.time()
        job = api.train("sunspots", quorumcast.sunspots(), preset="default")
        started, finished = (
            datetime.fromisoformat(job[f"{event}_at"]).timestamp()
            for event in ("started", "finished")
        )
        waits.append(started - submitted)
        fits.append(finished - started)
    return "Submit to start of training", np.median(waits), "a sunspot fit", np.median(fits), 0.1


def as_a_command(peer):
    def run(*command):
        options = {"check": True, "capture_output": True, "env": os.environ | ONE_THREAD}
        return np.median(times(lambda: subprocess.run(command, **options), 5))

    ours = run(
        sys.executable, "-m", "quorumcast_service", "forecast", SUNSPOTS_CSV, "--horizon", "12"
    )
    return (
        "`quorumcast forecast` on the sunspots",
        ours,
        "AutoARIMA script",
        run(peer, "-c", SCRIPT, SUNSPOTS_CSV),
        0.5,
    )


def memory_while_forecasting(folder, forecasts):
    """The API's memory in MB after each fifth of the forecasts. The cache holds some 50 models."""
    with Quorumcast("serve", folder, cache_bytes=4 << 20) as server, server.client() as api:
        for job in [api.submit(f"m{index}", monthly(seed=index)) for index in range(200)]:
            api.wait(job)
        clients = [
            light_client(server, f"/v1/models/m{index}/forecast", {}) for index in range(200)
        ]
        turns = itertools.cycle(clients)
        for _ in range(5):
            times(lambda: next(turns)(), forecasts // 5)
            yield round(psutil.Process(server.popen.pid).memory_info().rss / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", required=True)
    parser.add_argument("--forecasts", type=int, default=100_000)
    args = parser.parse_args()
    rows = [*(in_library(args.peer, name) for name in HISTORIES), as_a_command(args.peer)]
    with tempfile.TemporaryDirectory() as folder:
        with Quorumcast("serve", folder) as server, server.client() as api:
            rows += [until_training(api)]
            rows += [row for name in HISTORIES for row in through_http(server, api, name)]
        cells = [
            [work, 1e3 * ours, beside, 1e3 * theirs, ours / theirs, goal]
            for work, ours, beside, theirs, goal in rows
        ]
        print_table(["Median", "ms", "Beside", "ms", "Ratio", "Goal"], cells)
    if args.forecasts:
        with tempfile.TemporaryDirectory() as folder:
            sizes = list(memory_while_forecasting(folder, args.forecasts))
        print(f"API memory after each fifth of {args.forecasts:,} forecasts, MB: {sizes}")


if __name__ == "__main__":
    main()
