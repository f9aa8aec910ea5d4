"""Many monthly series through `quorumcast serve`, from upload to downloaded forecasts.

    python benchmarks/scale.py [--series 10000] [--preset fast] [--peer PYTHON]

Shows how time and memory grow from a tenth of the series to all of them, what a second worker
gains, what a month's append and new forecasts cost, what the service adds to the library's own
fits and forecasts, and what the queue costs PostgreSQL, if that is installed. Linux only.
"""

import argparse
import json
import os
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from support.deployments import Postgres, Quorumcast, monthly
from threadpoolctl import threadpool_limits

import quorumcast

LENGTH, HORIZON, SAMPLE, PEER_SAMPLE = 120, 18, 2000, 100
PEER = """
import json, sys, time
import numpy as np
from statsforecast.models import AutoETS
series, horizon = np.array(json.load(sys.stdin)), int(sys.argv[1])
AutoETS(12).forecast(series[0], horizon, level=[80, 95])
started = time.process_time()
for y in series:
    AutoETS(12).forecast(y, horizon, level=[80, 95])
print((time.process_time() - started) / len(series))
"""


@dataclass
class Run:
    series: int
    workers: int
    upload: float
    training: float
    download: float
    nightly: float
    cpu: float
    api_megabytes: float
    worker_megabytes: float
    stored_megabytes: float

    @property
    def total(self):
        return self.upload + self.training + self.download


def peak_megabytes(process):
    return (
        int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1e3
    )


def cpu_seconds(server):
    return sum(sum(process.cpu_times()[:4]) for process in server.family())


def measure(n_series, workers, preset):
    request = {"name": "m", "data": monthly(n_series, LENGTH), "horizon": HORIZON, "preset": preset}
    body = json.dumps(request).encode()
    with (
        tempfile.TemporaryDirectory() as folder,
        Quorumcast("serve", folder, workers=workers) as server,
        server.client() as api,
    ):
        cpu, started = cpu_seconds(server), time.perf_counter()
        job = api.call("POST", "/v1/models", content=body)
        accepted = time.perf_counter()
        api.finish(job)
        trained = time.perf_counter()
        csv = api.post("/v1/models/m/forecast?format=csv").raise_for_status().content
        times = accepted - started, trained - accepted, time.perf_counter() - trained
        cpu = cpu_seconds(server) - cpu
        assert csv.count(b"\n") == 1 + n_series * HORIZON
        stored = stored_megabytes(server)
        nightly = append_and_forecast(api, n_series)
        in_workers = max(map(peak_megabytes, server.worker().children()))
        in_api = max(map(peak_megabytes, [server.family()[0], *server.helpers()]))
    return Run(n_series, workers, *times, nightly, cpu, in_api, in_workers, stored)


def stored_megabytes(server):
    """The database's file once its log is written back, with any pages that are free again."""
    with closing(sqlite3.connect(server.data_dir / "quorumcast.db")) as database:
        pages, size = (
            database.execute(f"PRAGMA page_{n}").fetchone()[0] for n in ("count", "size")
        )
    return pages * size / 1e6


def append_and_forecast(api, n_series):
    longer = monthly(n_series, LENGTH + 1)
    newest = {name: cells[LENGTH :: LENGTH + 1] for name, cells in longer.items()}
    started = time.perf_counter()
    api.append("m", newest)
    api.post("/v1/models/m/forecast?format=csv").raise_for_status()
    return time.perf_counter() - started


def library_seconds(preset):
    """Processor time for one series' fit and forecast, with no service."""
    with threadpool_limits(1):
        for count in (2, SAMPLE):
            data, started = monthly(count, LENGTH), time.process_time()
            quorumcast.fit(data, horizon=HORIZON, preset=preset).forecast()
    return (time.process_time() - started) / SAMPLE


def postgres_costs(n_jobs=200, idle_seconds=10):
    """PostgreSQL's own processor time for an idle worker, and for a job of one chunk."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Quorumcast("serve", folder, database_url=postgres.new_database(), workers=2) as server,
        server.client() as api,
    ):
        before = cpu_seconds(postgres)
        time.sleep(idle_seconds)
        idle = cpu_seconds(postgres)
        api.wait([api.submit(f"m{i}", monthly(1, 24)) for i in range(n_jobs)][-1])
        busy = cpu_seconds(postgres)
        connections = sum("127.0.0.1" in " ".join(p.cmdline()) for p in postgres.family()[1:])
    return {
        "PostgreSQL: percent of a core for each idle worker": 100 * (idle - before) / idle_seconds,
        "PostgreSQL: processor ms for a job of one chunk": 1e3 * (busy - idle) / n_jobs,
        "PostgreSQL: connections of an API and a worker of two processes": connections,
    }


def peer_seconds(python):
    y = monthly(PEER_SAMPLE, LENGTH)["y"]
    series = json.dumps([y[start : start + LENGTH] for start in range(0, len(y), LENGTH)])
    command, env = [python, "-c", PEER, str(HORIZON)], os.environ | {"OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output(command, input=series, text=True, env=env))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--peer", help="a Python interpreter that has statsforecast")
    args = parser.parse_args()
    sizes = (args.series // 10, 2), (args.series, 2), (args.series, 1)
    small, large, alone = runs = [measure(*size, args.preset) for size in sizes]
    print("| Series | Workers | Upload s | Training s | Download s | Total s ", end="")
    print("| API MB | Worker MB | Stored MB |\n" + "|---:" * 9 + "|")
    for run in runs:
        print(
            f"| {run.series:,} | {run.workers} | {run.upload:.2f} | {run.training:.2f} "
            f"| {run.download:.2f} | {run.total:.2f} | {run.api_megabytes:.0f} "
            f"| {run.worker_megabytes:.0f} | {run.stored_megabytes:.0f} |"
        )
    figures = {
        "Time, for ten times the series": large.total / small.total,
        "An append and every forecast, over the training": large.nightly / large.training,
        "API memory, for ten times the series": large.api_megabytes / small.api_megabytes,
        "Training speed, two workers over one": alone.training / large.training,
        "Upload-to-download speed, two workers over one": alone.total / large.total,
        "Processor ms a series, service": 1e3 * large.cpu / large.series,
        "Processor ms a series, library alone": 1e3 * library_seconds(args.preset),
    }
    if Postgres.is_installed():
        figures |= postgres_costs()
    if args.peer:
        on_two_cores = peer_seconds(args.peer) * large.series / 2
        figures["Speed over statsforecast AutoETS on two cores"] = on_two_cores / large.total
    print("\n| Figure | |\n|---|---:|")
    for name, value in figures.items():
        print(f"| {name} | {value:.3g} |")


if __name__ == "__main__":
    main()
